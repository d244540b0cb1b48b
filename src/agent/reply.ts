// Reads a model's streamed reply, as each provider sends it.

import { randomUUID } from "node:crypto";
import type OpenAI from "openai";
import type { ChatCompletionChunk, ChatCompletionMessageFunctionToolCall } from "openai/resources/chat/completions";
import { Stream } from "openai/streaming";
import { isObject, type JsonObject, tryParse } from "../protocol/json.ts";

export type ToolCall = ChatCompletionMessageFunctionToolCall;

export interface Reply {
  text: string;
  /** With any fields of the provider's own: Gemini wants its `extra_content` back. */
  calls: ToolCall[];
  /** DeepSeek and Kimi refuse a conversation that does not give it back. */
  reasoning?: string;
  finishReason?: string;
}

interface PartialCall {
  index: number | undefined;
  call: ToolCall;
}

/** Enough to hold the stream's closing line, with any blank ones after it. */
const TAIL_BYTES = 64;
/** How OpenRouter, Mistral and DeepSeek end a reply that they could not finish. */
const GAVE_UP = ["error", "insufficient_system_resource"];

/** Puts a streamed reply together. The `openai` package's own helper throws on what Gemini and Ollama send. */
export async function readReply(response: Response, api: OpenAI, onText: (text: string) => void): Promise<Reply> {
  // The package hides the closing `[DONE]`, which is all that some providers end a reply with.
  let tail = Buffer.alloc(0);
  const keepTail = new TransformStream<Uint8Array, Uint8Array>({
    transform(bytes, onward) {
      tail = Buffer.concat([tail, bytes.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
      onward.enqueue(bytes);
    },
  });
  const watched = new Response(response.body?.pipeThrough(keepTail));
  const chunks = Stream.fromSSEResponse<Partial<ChatCompletionChunk>>(watched, new AbortController(), api);
  const reply: Reply = { text: "", calls: [] };
  const partials: PartialCall[] = [];
  for await (const chunk of chunks) {
    const choice = chunk.choices?.[0];
    const delta: unknown = choice?.delta;
    if (isObject(delta) && typeof delta.reasoning_content === "string")
      reply.reasoning = (reply.reasoning ?? "") + delta.reasoning_content;
    const text = textOf(choice?.delta?.content) || choice?.delta?.refusal;
    if (text) {
      reply.text += text;
      onText(text);
    }
    for (const piece of choice?.delta?.tool_calls ?? []) addPiece(partials, piece);
    if (choice?.finish_reason) reply.finishReason = choice.finish_reason;
  }
  const hasBegun = reply.text !== "" || partials.length > 0 || reply.reasoning !== undefined;
  const isDone = /^data: ?\[DONE\]/m.test(tail.toString());
  if (hasBegun && !reply.finishReason && !isDone) throw new Error("the stream ended in mid-reply");
  if (GAVE_UP.includes(reply.finishReason ?? "")) throw new Error(`it ended with ${reply.finishReason}`);
  reply.calls = partials.map(({ call }) => ({ ...call, id: call.id || `call_${randomUUID().slice(0, 8)}` }));
  return reply;
}

/** Mistral and Databricks send a list of parts, among which the model's thinking is no part of the answer. */
function textOf(content: unknown): string {
  if (typeof content === "string") return content;
  if (Array.isArray(content)) return content.map(textOf).join("");
  return isObject(content) && content.type === "text" ? textOf(content.text) : "";
}

function addPiece(partials: PartialCall[], piece: ChatCompletionChunk.Choice.Delta.ToolCall): void {
  const { index, id, type, function: part, ...extra } = piece;
  // A new id starts a new call: Gemini omits `index`, and Ollama has sent 0 for all.
  let call = partials.findLast((open) => (id ? open.call.id === id : index == null || open.index === index))?.call;
  // Where ids are missing or all alike, a name and more arguments after complete ones do so too.
  if (!call || (part?.name && part.arguments && parseObject(call.function.arguments))) {
    const isTaken = call !== undefined;
    call = { id: isTaken ? "" : (id ?? ""), type: "function", function: { name: "", arguments: "" } };
    partials.push({ index, call });
  }
  Object.assign(call, extra);
  call.function.name ||= part?.name ?? "";
  call.function.arguments += part?.arguments ?? "";
}

/** The object that the text holds, if it holds one. */
export function parseObject(text: string): JsonObject | undefined {
  const value = tryParse(text);
  return isObject(value) ? value : undefined;
}
