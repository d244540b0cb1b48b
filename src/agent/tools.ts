// The agent's side of MCP: lists the tools for a model, runs its calls, and turns their results into text.

import type { CallToolResult, Client, ContentBlock } from "@modelcontextprotocol/client";
import { z } from "zod";
import { digest } from "../protocol/digest.ts";
import { messageOf } from "../protocol/errors.ts";
import type { JsonObject } from "../protocol/json.ts";
import { toParameters } from "./parameters.ts";
import { parseObject, type ToolCall } from "./reply.ts";

export interface Tool {
  /** The name that the gateway knows. */
  name: string;
  readOnly: boolean;
  inputSchema: JsonObject;
  /** The tool as the model sees it. */
  offer: { name: string; description: string; parameters: JsonObject };
}

/** The longest delay that a timer takes. The gateway has timeouts of its own, which the SDK's 60 s would undercut. */
const NO_TIMEOUT = 2 ** 31 - 1;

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
  return `${legal.slice(0, 55)}_${digest(name).slice(0, 8)}`;
}

export interface Call {
  name: string;
  /** The model's own text, if that was no JSON object. */
  arguments: JsonObject | string;
}

export interface CallOutcome {
  status: "ok" | "failed" | "declined" | "cancelled";
  /** What the model is told. */
  result: string;
  durationMs: number;
}

export interface CallListener {
  /** Asked about each call to a tool that is not read-only, one at a time. */
  approve(call: Call): Promise<boolean>;
  /** Told as a call starts; returns whom to tell of its end. */
  onCall(call: Call): (outcome: CallOutcome) => void;
  onNotice(sentence: string): void;
}

interface Round {
  client: Client;
  tools: Map<string, Tool>;
  maxResultLength: number;
  listener: CallListener;
  signal: AbortSignal;
}

type Verdict = Omit<CallOutcome, "durationMs">;

/** Runs the calls of one reply side by side. Each gets a result however it ends, as the APIs demand. */
export async function runCalls(requests: ToolCall[], round: Round): Promise<{ id: string; result: string }[]> {
  const { tools, listener, signal, maxResultLength } = round;
  const planned = [];
  // Every question comes before any call, so that no call's report lands in the middle of one.
  for (const { id, function: asked } of requests) {
    const tool = tools.get(asked.name);
    const parsed = parseObject(asked.arguments.trim() || "{}");
    const call: Call = { name: tool?.name ?? asked.name, arguments: parsed ?? asked.arguments };
    const allowed = tool && parsed && !signal.aborted && (tool.readOnly || (await listener.approve(call)));
    planned.push({ id, call, tool, allowed: Boolean(allowed) });
  }
  return Promise.all(
    planned.map(async ({ id, call, tool, allowed }) => {
      const onEnd = listener.onCall(call);
      const start = performance.now();
      const { status, result: whole } = await attempt(call, tool, allowed, round);
      const result = cut(whole, maxResultLength);
      onEnd({ status, result, durationMs: Math.round(performance.now() - start) });
      if (whole.length > maxResultLength) {
        listener.onNotice(
          `The result of ${call.name} was cut from ${whole.length} to ${maxResultLength} characters (agent.maxResultLength).`,
        );
      }
      return { id, result };
    }),
  );
}

async function attempt(call: Call, tool: Tool | undefined, allowed: boolean, round: Round): Promise<Verdict> {
  const { client, signal } = round;
  if (signal.aborted) return { status: "cancelled", result: "The user cancelled this call before it ran." };
  if (!tool) return failed(`there is no tool named ${JSON.stringify(call.name)}.`);
  if (typeof call.arguments === "string") {
    return failed(`the arguments are not a valid JSON object, so the tool did not run. They were: ${call.arguments}`);
  }
  if (!allowed) return { status: "declined", result: "The user declined this call, so it did not run. Do not retry." };
  try {
    // With no output schema in the definition, the SDK does not throw away a result that strays from it.
    const toolDefinition = { name: tool.name, inputSchema: { ...tool.inputSchema, type: "object" as const } };
    const result = await client.callTool(
      { name: tool.name, arguments: call.arguments },
      { signal, timeout: NO_TIMEOUT, toolDefinition },
    );
    return result.isError ? failed(resultText(result)) : { status: "ok", result: resultText(result) };
  } catch (error) {
    if (signal.aborted) return { status: "cancelled", result: "The user cancelled this call; it may have had effect." };
    return failed(messageOf(error));
  }
}

const failed = (reason: string): Verdict => ({ status: "failed", result: `Error: ${reason}` });

/** A tool's result as text, which is all that a tool message can hold. */
export function resultText({ content, structuredContent }: CallToolResult): string {
  const text = content.map(blockText).join("\n");
  const complete = structuredContent === undefined || isRepeatedIn(text, structuredContent);
  return (complete ? text : `${text}\n${JSON.stringify(structuredContent)}`.trimStart()) || "(no output)";
}

export function cut(text: string, limit: number): string {
  // APIs reject half a surrogate pair, be it of this cut or of a tool's own.
  const shown = text.slice(0, limit).toWellFormed();
  return text.length <= limit
    ? shown
    : `${shown}\n[Cut: only the first ${limit} of ${text.length} characters are shown.]`;
}

function blockText(block: ContentBlock): string {
  switch (block.type) {
    case "text":
      return block.text;
    case "resource_link":
      return `[Link to ${block.name}: ${block.uri}]`;
    case "resource":
      return "text" in block.resource
        ? `[${block.resource.uri}]\n${block.resource.text}`
        : `[Binary resource ${block.resource.uri}, not shown]`;
    default:
      return `[${block.type} (${block.mimeType}), not shown]`;
  }
}

/** Most servers repeat their structured result as text, and sending both would double its cost. Some only summarise. */
function isRepeatedIn(text: string, value: unknown): boolean {
  // The search is quadratic at worst, so a long text is taken to be no summary.
  if (text.length > 50_000) return true;
  if (typeof value === "object" && value !== null) {
    return text !== "" && Object.values(value).every((member) => isRepeatedIn(text, member));
  }
  return text.includes(String(value)) || text.includes(JSON.stringify(value));
}
