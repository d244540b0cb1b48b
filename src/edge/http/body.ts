import type { IncomingMessage } from "node:http";
import type { Limits } from "../../config/schema.ts";
import { formatSize } from "../../config/units.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Message } from "../../protocol/messages.ts";
import { readMessage } from "../exchange.ts";

/** Reads the JSON-RPC in a POST. One that is too large is refused as soon as that is known. */
export function readPosted(request: IncomingMessage, { requestSize, nesting }: Limits): Promise<Message | Message[]> {
  return new Promise((resolve, reject) => {
    const { "content-type": type = "", "content-length": declared } = request.headers;
    // A page can post other types without asking the gateway's leave first.
    if (!/^application\/json\s*(;|$)/i.test(type))
      throw new GatewayError("media_type", "Content-Type must be application/json");
    const tooLarge = (): void =>
      reject(
        new GatewayError("too_large", `The request is larger than limits.requestSize (${formatSize(requestSize)})`),
      );
    if (Number(declared) > requestSize) return tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= requestSize) chunks.push(chunk);
      else if (size - chunk.length <= requestSize) tooLarge();
    });
    request.on("end", () => {
      if (size <= requestSize)
        resolve(readMessage((chunks.length === 1 ? chunks[0] : Buffer.concat(chunks))?.toString() ?? "", nesting));
    });
    request.on("error", (cause) => reject(new GatewayError("invalid_request", "The request was cut short", { cause })));
  });
}
