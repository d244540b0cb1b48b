import { type OwnTools, ownTools } from "../../catalog/own-tools.ts";
import { type Call, isComplete, type Reply, resultReply } from "../../protocol/call.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Json } from "../../protocol/json.ts";
import { routeOf, type StageCall } from "../context.ts";
import type { Services, Stage } from "../stage.ts";
import { READ_RESULT } from "./definition.ts";
import { KeptResults } from "./kept.ts";
import { find, page } from "./read.ts";
import { shorten } from "./shorten.ts";

/** Runs a query over a kept result. */
export type RunScript = (call: Call, script: { code: string; result: Buffer }) => Promise<Reply>;

export interface Results {
  /** Holds what hosts get to their profile's `maxResult`. A script gets its calls' results whole. */
  stage: Stage;
  tools: OwnTools;
  close(): void;
}

const refusal = (why: string): GatewayError => new GatewayError("refused", why);

/** Some models fill in every argument, with `null` or an empty text for those that they do not mean. */
function optionalText({ value }: Json, key: string): string | undefined {
  const text = value[key] ?? "";
  if (typeof text !== "string" && typeof text !== "number") throw refusal(`${key} must be text`);
  return String(text) || undefined;
}

export function results(services: Services, runScript: RunScript): Results {
  const kept = new KeptResults(services);

  async function fit({ method, caller }: StageCall, reply: Reply, limit: number): Promise<Reply> {
    // No character takes more than three bytes for each of its units.
    if (reply.body.text.length * 3 <= limit || !isComplete(reply)) return reply;
    const result = method === "tasks/get" ? reply.body.object("result") : reply.body;
    const short = result && (await shorten(result, limit, (bytes) => kept.add(caller.principal.id, bytes)));
    if (!short || short === result) return reply;
    return { ...reply, body: result === reply.body ? short : reply.body.with({ result: short.text }) };
  }

  const stage: Stage = (next) => (call) => {
    const limit = routeOf(call).view.maxResult;
    const hasResult = call.method === "tools/call" || call.method === "tasks/get";
    if (limit === undefined || call.context.isInner || !hasResult) return next(call);
    return next(call).then((reply) => fit(call, reply, limit));
  };

  async function read(call: Call, input: Json): Promise<Reply> {
    const [id, query, wanted] = ["id", "query", "find"].map((key) => optionalText(input, key));
    if (!id) throw refusal("id must be the id that a large result gave");
    const bytes = await kept.get(call.caller.principal.id, id);
    if (!bytes) throw refusal("No result is kept under this id; it may have expired. Make the call again.");
    if (query && wanted) throw refusal("Give query or find, not both.");
    if (query) return runScript(call, { code: query, result: bytes });
    const offset = Number(input.value.offset ?? 0);
    if (!Number.isInteger(offset) || offset < 0 || offset > bytes.length)
      throw refusal(`offset must be a whole number from 0 to ${bytes.length}`);
    const reading = { id, bytes, offset, limit: services.views.for(call.caller).maxResult ?? bytes.length };
    return resultReply(wanted ? find(reading, wanted) : page(reading));
  }

  return { stage, tools: ownTools([{ definition: READ_RESULT, run: read }], services.log), close: () => kept.close() };
}
