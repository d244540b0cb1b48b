import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf } from "../../protocol/errors.ts";
import { Json } from "../../protocol/json.ts";
import { type Definition, define } from "../lists/definitions.ts";
import type { Api } from "./api.ts";

/** Other calls are served between so many tools. */
const TOOLS_PER_TURN = 100;
const MOST_REPORTED = 100;

/** An API's tools, checked as any server's are, and why the other operations were left out. */
export async function defineTools(api: Api, nesting: number): Promise<{ tools: Definition[]; skipped: string[] }> {
  const tools: Definition[] = [];
  const skipped = [...api.skipped];
  for (const [at, { name, definition, returns }] of api.tools.entries()) {
    if (at % TOOLS_PER_TURN === 0) await nextTurn();
    try {
      const tool = define("tools", new Json(definition), { isLegacy: false, needsHeaders: false, nesting });
      tools.push({ ...tool, returns });
    } catch (error) {
      skipped.push(`${name}: ${messageOf(error)}`);
    }
  }
  const more = skipped.length - MOST_REPORTED;
  return { tools, skipped: more > 0 ? [...skipped.slice(0, MOST_REPORTED), `${more} more operations`] : skipped };
}
