import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { Responder } from "../../src/edge/http/responder.ts";
import { Reservation } from "../../src/lib/limiter.ts";
import { buffers } from "../../src/lib/memory.ts";

/** Gives the body that a host reads from a response. */
async function bodyOf(respond: (responder: Responder) => unknown): Promise<string> {
  const server = createServer((request, response) => respond(new Responder(request, response)));
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const response = await fetch(`http://127.0.0.1:${server.address().port}`);
  return response.text();
}

const event = (text: string): string => `event: message\ndata: ${text}\n\n`;

test("a large reply arrives whole on a stream that is already open", async () => {
  const parts = ['"', "a".repeat(300_000), '"'];
  const body = await bodyOf(async (responder) => {
    responder.send("1");
    await new Promise(setImmediate);
    responder.finish(
      200,
      parts.map((part) => Buffer.from(part)),
    );
  });
  expect(body === event("1") + event(parts.join(""))).toBe(true);
});

test("queued events wait in the outbox, where they count, until the socket has room", async () => {
  const text = "a".repeat(10_000);
  let mostBuffered = 0;
  const body = await bodyOf((responder) => {
    const { response } = responder;
    for (let count = 0; count < 2000; count++) responder.send(text);
    response.on("drain", () => (mostBuffered = Math.max(mostBuffered, response.writableLength)));
    responder.finish(200);
  });
  expect(body.length).toBe(2000 * event(text).length);
  expect(mostBuffered).toBeLessThan(200_000);
});

test("a small reply in parts, as a batch's is, passes when the memory for buffers is spent", async () => {
  const hoard = new Reservation(buffers.unread, "other");
  onTestFinished(() => hoard.release());
  hoard.overdraw(buffers.unread.free);
  const parts = ["[", '{"jsonrpc":"2.0","id":1,"result":{}}', "]"];
  const reply = parts.map((part) => Buffer.from(part));
  expect(await bodyOf((responder) => responder.finish(200, reply))).toBe(parts.join(""));
});
