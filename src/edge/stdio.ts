// Serves one host, of either era, on a pair of streams that carry one message on each line.

import type { Readable, Writable } from "node:stream";
import type { Caller, Host } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { WaitGroup, waitFor } from "../lib/async.ts";
import { Reservation } from "../lib/limiter.ts";
import { buffers } from "../lib/memory.ts";
import { Outbox, type Sendable } from "../lib/outbox.ts";
import { dig, type Json, type JsonData } from "../protocol/json.ts";
import { LineWriter, splitLines } from "../protocol/lines.ts";
import type { Answer, Id, Request } from "../protocol/messages.ts";
import { ANONYMOUS, errorAnswer, guessId, isExpendable, responseData, responseText } from "../protocol/messages.ts";
import { LegacySession } from "./legacy/session.ts";
import { hasModernMeta, serveModern } from "./modern.ts";
import type { Admitted, Outlet } from "./requests.ts";
import { admit, isListen, maxRequestBytes, OpenRequests, requestDropped, requestOf, unsentReply } from "./requests.ts";

/** The host at the other end of the streams. It exists before it has sent anything, so that servers can start for it. */
export class StdioHost implements Host {
  readonly id: string;
  readonly lifetime = "connection";
  #session: LegacySession | undefined;
  #open: () => void = () => {};
  #opened = new Promise<void>((resolve) => {
    this.#open = resolve;
  });

  constructor(id = "stdio") {
    this.id = id;
  }

  /** Called once the host's era is known: with its session if it is legacy. Servers' questions wait until then. */
  open(session?: LegacySession): void {
    this.#session ??= session;
    this.#open();
  }

  notify(method: string, params: Json): void {
    this.#session?.notify(method, params);
  }

  async ask(method: string, params: Json): Promise<Answer | undefined> {
    await this.#opened;
    return this.#session?.ask(method, params);
  }
}

/** Empty if the host gives no name, so that its later requests are not searched for one. */
function hostNameIn({ method, params: { value } }: Request): string | undefined {
  const name = dig(value.clientInfo ?? dig(value._meta, "io.modelcontextprotocol/clientInfo"), "name");
  if (typeof name === "string") return structuredClone(name.slice(0, 100));
  return method === "server/discover" || method === "ping" ? undefined : "";
}

/** Resolves when the host has gone and has had its answers. */
export async function serveStreams(
  gateway: Gateway,
  { input, output }: { input: Readable; output: Writable },
  host: StdioHost,
  chosen: Pick<Caller, "profile" | "mode">,
): Promise<void> {
  const caller: Caller = { principal: ANONYMOUS, host, ...chosen };
  const owner = ANONYMOUS.id;
  const session = new LegacySession(gateway, host.id, caller);
  const modernCalls = new OpenRequests();
  const unanswered = new WaitGroup();
  /** Large messages that wait for memory. Later messages overtake them, so their cancellations are kept for them. */
  const waiting = new WaitGroup();
  const cancelledEarly = new Set<Id | undefined>();
  let isLegacy = false;

  const outbox = new Outbox(output, { owner, progressed: () => isFull() || input.resume() });
  const writer = new LineWriter(outbox);
  const isFull = (): boolean => outbox.isOverdrawn || outbox.size > gateway.config.limits.resultSize;

  /** Only progress and logs are dropped, and only for a host that has stalled or when memory is short. */
  const send: Outlet = (text) =>
    !((outbox.isOverdrawn || (outbox.isStalled && isFull())) && isExpendable(text)) && writer.offer(text);

  function answer(response: Sendable): void {
    if (!writer.offer(response)) writer.forceWrite(unsentReply(response));
    // A host that is far behind is not read from until it catches up, so that its replies cannot pile up.
    if (isFull()) input.pause();
  }

  async function answerModern(request: Request): Promise<Sendable | undefined> {
    const [cancellation, serial] = modernCalls.begin(request.id);
    // A legacy host may probe with `server/discover` first.
    if (request.method !== "server/discover" && !isLegacy) host.open();
    const reply = await serveModern(gateway, request, { caller, send, cancellation });
    modernCalls.end(serial);
    return cancellation.cancelled ? undefined : responseData(request.id, reply);
  }

  function receive({ message, reservation }: Admitted): void {
    const request = requestOf(message);
    const isModern = request && (hasModernMeta(request) || request.method === "server/discover");
    if (request && !isModern) isLegacy = true;
    if (request && gateway.hostName === undefined) gateway.hostName = hostNameIn(request);
    if (!Array.isArray(message) && message.kind === "notification") {
      if (message.method === "notifications/initialized") host.open(session);
      if (message.method === "notifications/cancelled") {
        const id = message.params.members.get("requestId");
        modernCalls.cancel(id);
        // The id is a slice of the message, and would keep all of it alive.
        if (waiting.size > 0) cancelledEarly.add(structuredClone(id));
      }
    }
    const answered = isModern ? answerModern(request) : session.respond(message, send);
    if (!(isModern && isListen(request))) unanswered.track(answered);
    answered.then((response) => {
      reservation?.release();
      if (response !== undefined) answer(response);
    });
  }

  function receiveLater(admitted: Admitted): void {
    const request = requestOf(admitted.message);
    if (request && cancelledEarly.delete(request.id)) admitted.reservation?.release();
    else receive(admitted);
  }

  function take(message: JsonData): void {
    const admitted = admit(message, owner, gateway.config.limits);
    if (!(admitted instanceof Promise)) return void receive(admitted);
    if (waiting.size === 0) cancelledEarly.clear();
    waiting.track(admitted.then(receiveLater));
  }

  const line = (text: string): void => (text.trim() === "" ? undefined : take(text.trimStart()));
  const longLine = (bytes: Buffer): void => (bytes.indexOf("{") === 0 ? take(bytes) : line(bytes.toString()));

  const overflow = (head: string, tail: string, size: number): void =>
    answer(responseText(guessId(head, tail) ?? "null", errorAnswer(requestDropped(size, gateway.config.limits))));

  async function flush(): Promise<void> {
    await unanswered.idle();
    // An answer is written a few microtasks after its call has ended.
    await new Promise(setImmediate);
    writer.flush();
    await new Promise<void>((resolve) => outbox.whenEmpty(resolve));
  }

  session.attach(send);
  const maxBytes = (): number => maxRequestBytes(gateway.config.limits);
  const feed = splitLines(maxBytes, { line, longLine, overflow }, new Reservation(buffers.fromHosts, owner));
  const broken = new Promise((resolve) => output.on("error", resolve));
  const ended = new Promise((resolve) =>
    input.on("data", feed).once("end", resolve).once("close", resolve).once("error", resolve),
  );
  if (!input.destroyed) await Promise.race([ended, broken]);
  feed(Buffer.from("\n"));
  await waiting.idle();
  session.questions.abandon();
  await waitFor(Promise.race([flush(), broken]), gateway.config.limits.drainTimeout);
  modernCalls.cancelAll();
  session.close();
  host.open();
}
