// The process that holds a shared server. It is a gateway with that one server and no policy, and the user's gateways are
// its hosts. So request ids, progress, cancellation, questions and subscriptions are kept apart as between any hosts.
// It lasts as long as the server's process does: after a crash the gateways start another, and know that its state is lost.

import { once } from "node:events";
import { createServer, Socket } from "node:net";
import { PassThrough } from "node:stream";
import { waitFor } from "../../lib/async.ts";
import { trimWhenIdle } from "../../lib/trim.ts";
import type { Cli, Instance, ServerSettings } from "../../plugin.ts";
import { addressFor, listenAt } from "./address.ts";
import { firstMessage, type Join, listen, type News, ORDERS_DESCRIPTOR, type Orders, tell } from "./messages.ts";

const DAY_MS = 24 * 3_600_000;
/** How long the gateway that started the holder may take to join it. */
const FIRST_JOIN_MS = 5000;
/** The end begins this much of `idleTimeout` after the last gateway has left, so that it is over in time. */
const IDLE_PART = 0.9;
/** A gateway that reads nothing, as when it is suspended, misses the server's output beyond this. */
const MAX_UNREAD_BYTES = 2 ** 20;

/** The settings that say how the process starts. The last two are the sandbox's. */
const STARTING =
  /^(name|launch|roots|era|startTimeout|isolation|fingerprint|callerVariables|templates|sandbox|confinement)$/;

/** Each gateway applies its own names, filters, pins, cache and timeouts, so the holder must apply none. */
function asGiven(settings: ServerSettings): ServerSettings {
  const starting = Object.fromEntries(Object.entries(settings).filter(([key]) => STARTING.test(key)));
  // All that this leaves out is optional.
  return { ...starting, prefix: "", keepsNames: true, tools: {}, timeout: DAY_MS, catalogKey: "" } as ServerSettings;
}

export async function hold(cli: Cli): Promise<number> {
  const starter = new Socket({ fd: ORDERS_DESCRIPTOR }).on("error", () => {});
  const orders = await firstMessage<Orders>(starter);
  if (!orders) return 1;
  const address = addressFor(orders);
  const startedAt = Date.now();
  const members = new Set<Socket>();
  const broadcast = (news: News): void => {
    for (const member of members) if (member.writableLength < MAX_UNREAD_BYTES) tell(member, news);
  };
  let instance: Instance | undefined;
  let refused: string[] | undefined;
  const gateway = await cli.startRelay(asGiven(orders.settings), orders.config, (line) => {
    const { stream, msg } = JSON.parse(line);
    if (stream === "output") broadcast({ kind: "output", line: msg });
    if (instance?.refusedHosts === refused) return;
    refused = instance?.refusedHosts;
    broadcast({ kind: "refused", hosts: refused ?? [] });
  });
  instance = gateway.servers[0]?.shared;
  if (!instance) throw new Error("the server cannot be shared");

  const listener = createServer((socket) => void admit(socket.on("error", () => {})));
  let isCalled = false;
  let hasJoined = (): void => {};
  let end = (): void => {};
  const ended = new Promise<void>((resolve) => {
    end = () => {
      // This removes the socket at once, so the next gateway starts a new holder.
      listener.close();
      resolve();
    };
  });
  let idleTimer = setTimeout(end, FIRST_JOIN_MS);
  const failed = (): News => ({ kind: "failed", message: "it was stopped", ...instance.bareProblem });
  const outcome = instance.launch().then(async (): Promise<News> => {
    instance.nextReset?.onCancel(() => {
      // The instance notes why only after this, and must then not start again.
      queueMicrotask(() => {
        if (instance.state !== "stopped") broadcast(failed());
        instance.stop();
      });
      end();
    });
    if (instance.state === "ready") return { kind: "ready", startedAt, pid: process.pid, startMs: instance.startMs };
    instance.stop();
    Promise.race([joined, ended]).then(() => setImmediate(end));
    return failed();
  });
  const joined = new Promise<void>((resolve) => (hasJoined = resolve));

  async function admit(socket: Socket): Promise<void> {
    const join = await firstMessage<Join>(socket);
    if (!join || join.token !== address.token) return void socket.destroy();
    if (join.kind === "news" && join.notBefore > startedAt) end();
    if (!listener.listening) return void socket.destroy();
    if (join.kind === "mcp") {
      // A gateway that has gone wants no answers, so its calls are cancelled at once.
      socket.on("end", () => socket.destroy(new Error("the gateway has gone")));
      // This keeps what comes before the gateway reads.
      const input = socket.pipe(new PassThrough());
      socket.on("close", () => input.end());
      gateway.serveStreams(input, socket);
      return void socket.write("{}\n");
    }
    clearTimeout(idleTimer);
    members.add(socket);
    if (isCalled) tell(socket, { kind: "called" });
    if (refused) tell(socket, { kind: "refused", hosts: refused });
    listen<News>(socket, () => {
      isCalled = true;
      broadcast({ kind: "called" });
    });
    socket.on("close", () => {
      members.delete(socket);
      // A server that was never called has nothing to remember.
      const isUsed = instance?.usedAt !== 0 || instance.isBusy;
      if (members.size === 0) idleTimer = setTimeout(end, isUsed ? join.idleTimeout * IDLE_PART : 0);
    });
    if (instance?.state !== "ready")
      for (const line of instance?.output.recent ?? []) tell(socket, { kind: "output", line });
    outcome.then((news) => tell(socket, news));
    hasJoined();
  }

  try {
    process.on("SIGTERM", end).on("SIGINT", end);
    await listenAt(listener, address, orders);
    starter.end("{}\n");
    trimWhenIdle();
    await ended;
  } finally {
    if (members.size === 0) gateway.abortDrain();
    await gateway.close();
    await waitFor(Promise.all([...members].map((member) => once(member.end(), "finish"))), 1000);
  }
  return 0;
}
