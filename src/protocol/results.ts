import { type Json, quote } from "./json.ts";
import { elements } from "./raw-json.ts";

/** A tool's result with a word from the gateway to the model, after all that the server said. */
export function withRemark(result: Json, text: string): Json {
  const blocks = Array.isArray(result.value.content) ? elements(result.members.get("content") ?? "[]") : [];
  return result.with({ content: `[${[...blocks, quote({ type: "text", text })].join(",")}]` });
}
