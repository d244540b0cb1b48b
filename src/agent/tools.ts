import { createHash } from "node:crypto";
import type { Client } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { JsonObject } from "./json.ts";
import { toParameters } from "./parameters.ts";

export interface Tool {
  /** The name that the gateway knows. */
  name: string;
  readOnly: boolean;
  inputSchema: JsonObject;
  /** The tool as the model sees it. */
  offer: { name: string; description: string; parameters: JsonObject };
}

/** The longest delay that a timer takes. The gateway has timeouts of its own, which the SDK's 60 s would undercut. */
export const NO_TIMEOUT = 2 ** 31 - 1;

const MAX_PAGES = 1000;

// The SDK's `listTools` rejects the whole list over one malformed tool. On a modern connection it does so regardless.
const toolSchema = z.object({
  name: z.string(),
  description: z.string().catch(""),
  inputSchema: z.record(z.string(), z.unknown()).catch({}),
  annotations: z.object({ readOnlyHint: z.boolean() }).catch({ readOnlyHint: false }),
  // MCP Apps: a tool may be for its app alone.
  _meta: z.object({ ui: z.object({ visibility: z.array(z.unknown()) }) }).catch({ ui: { visibility: ["model"] } }),
});
const pageSchema = z.object({ tools: z.array(toolSchema.nullable().catch(null)), nextCursor: z.string().nullish() });

/** The server's tools, by the name that the model calls them. */
export async function listTools(client: Client, signal: AbortSignal): Promise<Map<string, Tool>> {
  const tools = new Map<string, Tool>();
  let cursor: string | null | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const request = { method: "tools/list", params: cursor ? { cursor } : {} };
    const page = await client.request(request, pageSchema, { signal, timeout: NO_TIMEOUT });
    for (const tool of page.tools) {
      if (!tool?._meta.ui.visibility.includes("model")) continue;
      const { name, description, inputSchema, annotations } = tool;
      const offer = { name: functionName(name), description, parameters: toParameters(inputSchema) };
      tools.set(offer.name, { name, readOnly: annotations.readOnlyHint, inputSchema, offer });
    }
    cursor = page.nextCursor;
    if (!cursor) break;
  }
  return tools;
}

/** A name that both OpenAI and Gemini take. The hash keeps `a.b` apart from `a/b`. */
function functionName(name: string): string {
  if (/^[A-Za-z_][\w-]{0,63}$/.test(name)) return name;
  const legal = name.replace(/[^\w-]/g, "_").replace(/^(?=[\d-])/, "_");
  return `${legal.slice(0, 55)}_${createHash("sha256").update(name).digest("hex").slice(0, 8)}`;
}
