import type OpenAI from "openai";
import { Stream } from "openai/streaming";

/** Enough to hold the closing line, with any blank ones after it. */
const TAIL_BYTES = 64;

/** A streamed reply. The package hides the closing `[DONE]`, which is all that some providers end one with. */
export class ChatStream {
  readonly chunks: AsyncIterable<OpenAI.ChatCompletionChunk>;
  #tail = Buffer.alloc(0);

  constructor(response: Response, api: OpenAI) {
    const watch = new TransformStream<Uint8Array, Uint8Array>({
      transform: (bytes, onward) => {
        this.#tail = Buffer.concat([this.#tail, bytes.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
        onward.enqueue(bytes);
      },
    });
    this.chunks = Stream.fromSSEResponse(new Response(response.body?.pipeThrough(watch)), new AbortController(), api);
  }

  /** Whether the provider closed the stream on purpose. Read it after the last chunk. */
  get isDone(): boolean {
    return /^data: ?\[DONE\]/m.test(this.#tail.toString());
  }
}
