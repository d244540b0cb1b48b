import type { Readable, Writable } from "node:stream";
import { CallMap } from "../async/call-map.ts";
import { Cancellation, waitFor } from "../async/cancellation.ts";
import { WaitGroup } from "../async/wait-group.ts";
import { formatSize } from "../config/units.ts";
import { ANONYMOUS, type Caller, type Host } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Json } from "../protocol/json.ts";
import { batchLines, splitLines } from "../protocol/lines.ts";
import {
  type Answer,
  errorAnswer,
  guessId,
  type Id,
  type Message,
  type Request,
  responseText,
} from "../protocol/messages.ts";
import type { Core } from "./core.ts";
import { type Outlet, readMessage } from "./exchange.ts";
import { serveMessages } from "./legacy/batch.ts";
import { LegacySession } from "./legacy/session.ts";
import { hasModernMeta, serveModern } from "./modern/request.ts";

/** The host at the other end of a pair of streams. It exists before it has spoken, so that servers can be its own. */
export class StdioHost implements Host {
  readonly id: string;
  #session: LegacySession | undefined;
  #open: () => void = () => {};
  #opened = new Promise<void>((resolve) => {
    this.#open = resolve;
  });

  constructor(id = "stdio") {
    this.id = id;
  }

  /** The host has finished opening: as a legacy one with this session, or else as a modern one. */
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

interface Streams {
  input: Readable;
  output: Writable;
}

/** Serves one host, of either era, with one message on each line. Resolves when it has gone and has had its answers. */
export async function serveStreams(
  core: Core,
  { input, output }: Streams,
  host: StdioHost,
  profile?: string,
): Promise<void> {
  const caller: Caller = { principal: ANONYMOUS, host, profile };
  const modernCalls = new CallMap<Id, Cancellation>();
  const unanswered = new WaitGroup();
  const session = new LegacySession(core, host.id, caller);
  let isLegacy = false;

  // A host that does not read is not read from either, so that its replies cannot pile up.
  const write = batchLines(
    (text) => output.write(text) || output.writableLength < core.config.limits.resultSize || input.pause(),
  );
  output.on("drain", () => input.resume());
  const send: Outlet = (text) => {
    const hasRoom = output.writableLength < core.config.limits.resultSize;
    if (hasRoom) write(text);
    return hasRoom;
  };
  session.attach(send);

  const modern = async (request: Request): Promise<string | undefined> => {
    const cancellation = new Cancellation();
    modernCalls.set(request.id, cancellation);
    // A legacy host may probe with `server/discover` first.
    if (request.method !== "server/discover" && !isLegacy) host.open();
    const reply = await serveModern(core, request, { caller, send, cancellation });
    if (modernCalls.get(request.id) === cancellation) modernCalls.delete(request.id);
    return cancellation.cancelled ? undefined : responseText(request.id, reply);
  };

  const receive = (message: Message | Message[]): void => {
    const single = Array.isArray(message) ? undefined : message;
    const isModern = single?.kind === "request" && (hasModernMeta(single) || single.method === "server/discover");
    if (single?.kind === "request" && !isModern) isLegacy = true;
    if (single?.kind === "notification") {
      if (single.method === "notifications/initialized") host.open(session);
      if (single.method === "notifications/cancelled")
        modernCalls.get(single.params.members.get("requestId") ?? "")?.cancel();
    }
    const isStanding = isModern && single.method === "subscriptions/listen";
    if (!isStanding) unanswered.begin();
    (isModern ? modern(single) : serveMessages(session, message, send)).then((text) => {
      if (text !== undefined) write(text);
      if (!isStanding) unanswered.end();
    });
  };

  const feed = splitLines(() => core.config.limits.requestSize, {
    line: (text) => text.trim() !== "" && receive(readMessage(text.trimStart(), core.config.limits.nesting)),
    overflow(head, tail) {
      const size = formatSize(core.config.limits.requestSize);
      const error = new GatewayError("too_large", `The message is larger than limits.requestSize (${size})`);
      write(responseText(guessId(head, tail) ?? "null", errorAnswer(error)));
    },
  });

  const outputFailed = new Promise((resolve) => output.on("error", resolve));
  const inputEnded = new Promise((resolve) =>
    input.on("data", feed).once("end", resolve).once("close", resolve).once("error", resolve),
  );
  await Promise.race([inputEnded, outputFailed]);
  feed(Buffer.from("\n"));
  session.questions.abandon();
  await waitFor(Promise.race([unanswered.idle(), outputFailed]), core.config.limits.drainTimeout);
  for (const cancellation of modernCalls.values()) cancellation.cancel();
  session.close();
  host.open();
}
