import { StringDecoder } from "node:string_decoder";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { Limits } from "../../config/schema.ts";
import type { BodyReader } from "./http-client.ts";
import { resultTooLarge } from "./transport.ts";

export const isEventStream = (contentType: string | undefined): boolean =>
  contentType?.startsWith("text/event-stream") ?? false;

export function readText(limits: Limits, done: (text: string) => void): BodyReader {
  const chunks: Buffer[] = [];
  let size = 0;
  return {
    data(chunk) {
      size += chunk.length;
      if (size > limits.resultSize) throw resultTooLarge(limits);
      chunks.push(chunk);
    },
    end: () => done(Buffer.concat(chunks).toString()),
  };
}

interface EventHandlers {
  event(event: EventSourceMessage): void;
  retry?(ms: number): void;
  end(): void;
}

export function readEvents(limits: Limits, handlers: EventHandlers): BodyReader {
  const decoder = new StringDecoder();
  let sinceEvent = 0;
  const parser = createParser({
    onEvent(event) {
      sinceEvent = 0;
      handlers.event(event);
    },
    onRetry: handlers.retry,
  });
  return {
    data(chunk) {
      sinceEvent += chunk.length;
      if (sinceEvent > limits.resultSize) throw resultTooLarge(limits);
      parser.feed(decoder.write(chunk));
    },
    end: handlers.end,
  };
}
