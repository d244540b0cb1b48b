import { randomUUID } from "node:crypto";
import type { ChatCompletionChunk, ChatCompletionMessageFunctionToolCall } from "openai/resources/chat/completions";
import { isObject, parseObject } from "./json.ts";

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

/** Puts a streamed reply together. The `openai` package's own helper throws on what Gemini and Ollama send. */
export async function readReply(
  chunks: AsyncIterable<Partial<ChatCompletionChunk>>,
  onText: (text: string) => void,
): Promise<Reply> {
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
