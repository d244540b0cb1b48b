// A gateway's side of a shared server: finds its holder, or starts one, and speaks MCP to it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { join as joinPath } from "node:path";
import { type Cancellation, waitFor } from "../../lib/async.ts";
import { formatDuration } from "../../lib/format.ts";
import { stateFolder } from "../../lib/paths.ts";
import { PACKAGE_ROOT, PRODUCT } from "../../lib/product.ts";
import { nodeProgram } from "../../lib/programs.ts";
import type { Backend, BackendContext, Config, OpenBackend } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { cancelledError, GatewayError } from "../../protocol/errors.ts";
import { lockFile } from "../../store/files.ts";
import { holderAt, meetingPlace } from "./address.ts";
import { type Address, firstMessage, listen, type News, ORDERS_DESCRIPTOR, type Orders, tell } from "./messages.ts";

const DEFAULT_IDLE_MS = 60_000;
/** A holder may be ending just as a gateway comes. */
const ATTEMPTS = 3;

const unavailable = (why: string): GatewayError => new GatewayError("unavailable", why, { delivery: "unsent" });

interface Reached {
  socket: Socket;
  token: string;
}

/** Gives nothing if no holder listens there. */
async function reach(place: Address): Promise<Reached | undefined> {
  const address = holderAt(place);
  if (!address) return undefined;
  return new Promise((resolve, reject) => {
    const socket = connect(address.socket, () => resolve({ socket, token: address.token }));
    socket.on("error", (error: NodeJS.ErrnoException) =>
      /^(ENOENT|ECONNREFUSED|ECONNRESET)$/.test(error.code ?? "") ? resolve(undefined) : reject(error),
    );
  });
}

/** Windows's shell passes on no extra descriptor, so there a Node does what `&` does. */
const LEAVE_RUNNING = `require("child_process").spawn(process.argv[1], process.argv.slice(2),
  { stdio: ["ignore", "ignore", "ignore", ${ORDERS_DESCRIPTOR}], detached: true, windowsHide: true }).unref()`;
const [STARTER, STARTER_ARGS] =
  process.platform === "win32" ? [process.execPath, ["-e", LEAVE_RUNNING]] : ["/bin/sh", ["-c", '"$@" &', "sh"]];

/** Resolves once a holder listens, whichever gateway has started it. */
async function startHolder(orders: Orders, env: Record<string, string>): Promise<Reached | undefined> {
  const release = await lockFile(orders.socket);
  try {
    const running = await reach(orders);
    if (running) return running;
    rmSync(orders.socket, { force: true });
    // The shell ends at once. The holder is then nobody's descendant, and outlives a host that kills the gateway's tree.
    const command = [nodeProgram(), joinPath(PACKAGE_ROOT, "dist", "bin", "switchboard.js"), "hold"];
    const shell = spawn(STARTER, [...STARTER_ARGS, ...command], {
      cwd: "/",
      env,
      stdio: ["ignore", "ignore", "ignore", "overlapped"],
      detached: true,
      windowsHide: true,
    });
    await once(shell, "spawn");
    // An extra pipe is a socket.
    const holder = (shell.stdio[ORDERS_DESCRIPTOR] as Socket).on("error", () => {});
    tell(holder, orders);
    await firstMessage(holder);
    holder.destroy();
    return await reach(orders);
  } finally {
    await release?.();
  }
}

export async function join(
  { file, env, listen: address, secrets }: Config,
  context: BackendContext,
  cancellation: Cancellation,
  openMcp: OpenBackend,
): Promise<Backend> {
  const [{ instance }, settings] = [context, context.settings()];
  // Gateways meet if they would start the server alike.
  const state = stateFolder(env);
  const place = meetingPlace(
    state,
    digest(JSON.stringify([PRODUCT.version, state, settings.fingerprint, context.env])),
  );
  const orders = { ...place, settings, config: { file, env, listen: address, secrets } };
  const sockets: Socket[] = [];
  let hasLeft = false;
  const leave = (): void => {
    hasLeft = true;
    for (const socket of sockets) socket.destroy();
  };
  const kept = (reached: Reached | undefined): Reached | undefined => {
    if (reached) sockets.push(reached.socket);
    if (!hasLeft) return reached;
    leave();
    throw cancelledError();
  };
  /** Why the server's process has ended, which says more than that the holder's connection has. */
  let failure: GatewayError | undefined;

  /** Whether any gateway has called the process. What it lists may then hold only for as long as it runs. */
  let isCalled = false;
  let holder: Socket | undefined;

  /** The holder runs the sandbox, and nobody reads its log. `check` shows these warnings. */
  function noteRefused(hosts: string[]): void {
    for (const host of hosts)
      if (!instance.refusedHosts?.includes(host)) context.log.warn(`the sandbox refused ${host}`);
    instance.refusedHosts = hosts;
  }

  /** Says whether the server is ready. If not, the holder has gone or `failure` is set. */
  function hearNews({ socket, token }: Reached): Promise<boolean> {
    [holder, isCalled] = [socket, false];
    tell(socket, {
      token,
      kind: "news",
      idleTimeout: settings.idleTimeout ?? DEFAULT_IDLE_MS,
      notBefore: instance.restartedAt,
    });
    return new Promise((resolve) => {
      socket.once("close", () => resolve(false));
      listen<News>(socket, (news) => {
        if (news.kind === "output") return context.output(news.line);
        if (news.kind === "refused") return noteRefused(news.hosts);
        if (news.kind === "called") {
          isCalled = true;
          return;
        }
        if (news.kind === "ready") {
          [instance.pid, instance.startMs] = [news.pid, news.startMs];
          if (!hasLeft) instance.server.noteStart(news.startedAt);
        } else failure = new GatewayError("unavailable", news.message, { reason: news.reason });
        resolve(news.kind === "ready");
      });
    });
  }

  async function openStream(): Promise<Socket> {
    const reached = kept(await reach(place));
    if (reached) tell(reached.socket, { token: reached.token, kind: "mcp" });
    if (reached && (await firstMessage(reached.socket))) return reached.socket;
    throw failure ?? unavailable("the process that holds it has ended");
  }

  async function meetHolder(): Promise<void> {
    for (let attempt = 0; attempt < ATTEMPTS && !failure; attempt++) {
      const reached = kept((await reach(place)) ?? (await startHolder(orders, context.env)));
      if (reached && (await hearNews(reached))) return;
    }
    throw failure ?? unavailable("the process that should hold it does not start");
  }

  try {
    const late = `it did not answer within startTimeout (${formatDuration(settings.startTimeout)})`;
    let error: unknown = new GatewayError("timeout", late, { reason: "start_timeout" });
    const meeting = meetHolder().catch((thrown) => thrown);
    await waitFor(
      meeting.then((thrown) => (error = thrown)),
      settings.startTimeout,
      cancellation,
    );
    if (cancellation.cancelled) throw cancelledError();
    if (error) throw error;
    const backend = await openMcp(
      {
        ...context,
        openStream,
        publish: (listing) => context.publish(listing, isCalled),
        lost: (why) => context.lost(failure ?? why),
      },
      cancellation,
    );
    const [close, send] = [backend.close.bind(backend), backend.call.bind(backend)];
    const call: Backend["call"] = (...given) => {
      if (!isCalled && holder) tell(holder, { kind: "called" });
      return send(...given);
    };
    return Object.assign(backend, { call, close: () => close().finally(leave) });
  } catch (error) {
    leave();
    throw error;
  }
}
