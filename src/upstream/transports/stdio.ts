// A server as a child process: its pipes, and the end of it and of all that it started.

import { type ChildProcess, execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { promisify } from "node:util";
import type { ProcessLaunch } from "../../config/servers.ts";
import { waitFor } from "../../lib/async.ts";
import { mergeEnv } from "../../lib/env.ts";
import { Reservation } from "../../lib/limiter.ts";
import { buffers } from "../../lib/memory.ts";
import { Outbox } from "../../lib/outbox.ts";
import { spawnTree, USES_GROUPS } from "../../lib/process-tree.ts";
import { taskkill } from "../../lib/programs.ts";
import { watch } from "../../lib/watchdog.ts";
import { MAX_MESSAGE_BYTES, NO_ROOM, replyDropped } from "../../protocol/bounds.ts";
import { GatewayError, type Reason } from "../../protocol/errors.ts";
import { LineWriter, splitLines } from "../../protocol/lines.ts";
import type { Transport, TransportEvents, TransportOptions } from "./transport.ts";

const MAX_STDERR_LINE = 16_384;
/** How long the last output of a child that has exited may take to arrive. */
const FLUSH_MS = 200;

// These two add up to less than the 2 s that hosts built on the SDK leave the gateway between their own SIGTERM and SIGKILL.
const GRACE_AFTER_EOF_MS = 700;
const GRACE_AFTER_SIGTERM_MS = 1000;
/** A stop goes on without `ps` or `taskkill` after this long. */
const TOOL_MS = 1000;

function spawnFailure({ command, cwd }: ProcessLaunch, cause: NodeJS.ErrnoException): GatewayError {
  const failure = (why: string, reason?: Reason): GatewayError =>
    new GatewayError("unavailable", why, { reason, cause, delivery: "unsent" });
  if (!existsSync(cwd)) return failure(`its working directory ${cwd} does not exist`, "no_working_directory");
  if (cause.code === "ENOENT") return failure(`command not found: ${command}`, "command_not_found");
  return failure(
    `cannot run ${command}: ${cause.code ?? cause.message}`,
    cause.code === "EACCES" ? "not_executable" : undefined,
  );
}

/** Runs a server as a child process, with one message on each line of its stdin and stdout. */
export function stdioTransport(launch: ProcessLaunch, options: TransportOptions, events: TransportEvents): Transport {
  const child = spawnTree({ ...launch, env: mergeEnv(options.env, launch.env) });
  const group = USES_GROUPS && child.pid !== undefined ? [-child.pid] : [];
  const exited = new Promise((resolve) => child.once("exit", resolve).once("error", resolve));
  const flushed = new Promise((resolve) => child.once("close", resolve));
  const isRunning = (): boolean => child.exitCode === null && child.signalCode === null;
  /** Requests that came between the child's exit and the end of its output. */
  const unsent: number[] = [];
  let ending: Promise<void> | undefined;

  options.spawned?.(child.pid);
  readMessages(child.stdout, options, events);
  const readStderr = splitLines(() => MAX_STDERR_LINE, {
    line: options.output,
    overflow: (head) => options.output(head),
  });
  child.stdout.on("end", async () => {
    await waitFor(exited, FLUSH_MS);
    if (isRunning()) events.lost(new GatewayError("unavailable", "it closed its output", { delivery: "unknown" }));
  });
  child.stderr.on("end", () => readStderr(Buffer.from("\n")));
  child.stderr.on("data", (chunk) => {
    readStderr(chunk);
    // One chunk in each turn of the event loop, so that a flood delays nobody else.
    child.stderr.pause();
    setImmediate(() => child.stderr.resume());
  });
  // A pipe fails when the child has gone, which `exit` reports better.
  for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.on("error", () => {});
  child.on("error", (error) => events.lost(spawnFailure(launch, error)));
  child.on("exit", async (code, signal) => {
    // A child that exits by itself may leave others in its group.
    if (!ending) signalAll(group, "SIGKILL");
    ending ??= Promise.resolve();
    await waitFor(flushed, FLUSH_MS);
    const why = `its process ${signal ? `was ended by ${signal}` : `exited with code ${code}`}`;
    // This is the code of Windows's shell, and of its stand-in for a Python that is not installed.
    if (code === 9009) events.lost(spawnFailure(launch, Object.assign(new Error(why), { code: "ENOENT" })));
    for (const id of unsent)
      events.failed(id, new GatewayError("unavailable", why, { reason: "exited", delivery: "unsent" }));
    events.lost(new GatewayError("unavailable", why, { reason: "exited", delivery: "unknown" }));
  });
  // The watchdog ends the group if the gateway dies first.
  // This listener comes after the one above, so that the group is watched until it has been ended.
  if (group.length > 0) child.once("exit", watch(group));
  const input = serverInput(child.stdin, "lines", options, events);

  return {
    streamPerRequest: false,
    send(message) {
      if (message.id !== undefined && !isRunning()) unsent.push(message.id);
      else input.send(message);
    },
    abandon: input.abandon,
    async close() {
      ending ??= endTree(child, exited);
      await ending;
      await waitFor(flushed, FLUSH_MS);
      for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
    },
  };
}

/** Reads what a server writes, with one message on each line. */
export function readMessages(stream: Readable, options: TransportOptions, events: TransportEvents): void {
  const reservation = new Reservation(buffers.fromServers, randomUUID());
  const read = splitLines(
    () => Math.min(options.limits().resultSize, MAX_MESSAGE_BYTES),
    {
      line: events.message,
      longLine: events.message,
      overflow: (head, tail, size) => events.dropped(head, tail, replyDropped(size, options.limits().resultSize)),
    },
    reservation,
  );
  stream.on("data", read).on("close", () => reservation.release());
}

const notReading = (): GatewayError =>
  new GatewayError("limit", "it is not reading its input, and more than limits.requestSize is waiting");

/**
 * Writes to a server that reads all its messages from one stream. If it stalls, the requests that wait beyond
 * `limits.requestSize` fail. Answers and notifications are never dropped, as nobody could be told.
 */
export function serverInput(
  stream: Writable,
  framing: "lines" | "frames",
  options: TransportOptions,
  events: TransportEvents,
): Required<Pick<Transport, "send" | "abandon">> {
  const outbox: Outbox = new Outbox(stream, {
    owner: randomUUID(),
    isFramed: framing === "frames",
    stalled() {
      const { requestSize } = options.limits();
      for (const id of outbox.withdraw((_, ahead) => ahead > requestSize)) events.failed(id, notReading());
    },
  });
  const writer = framing === "lines" ? new LineWriter(outbox) : outbox;
  return {
    send({ text, id }) {
      const isHopeless = outbox.isStalled && outbox.size > options.limits().requestSize;
      if (id !== undefined && isHopeless) events.failed(id, notReading());
      else if (writer.offer(text, id)) return;
      else if (id !== undefined)
        events.failed(id, new GatewayError("limit", `it is behind with reading, and the request ${NO_ROOM}`));
      // Losing the connection fails the calls that would wait for this message for ever.
      else events.lost(new GatewayError("unavailable", `a message to it ${NO_ROOM}`, { delivery: "unknown" }));
    },
    abandon: (id) => void outbox.withdraw((queued) => queued === id),
  };
}

/** Signals the processes, or groups if negative, and returns those that still exist. */
function signalAll(targets: number[], name: NodeJS.Signals | 0): number[] {
  return targets.filter((target) => {
    try {
      return process.kill(target, name);
    } catch {
      return false;
    }
  });
}

/** Gives a program's output, or none if it is missing, fails or hangs. */
export async function outputOf(program: string, args: string[]): Promise<string> {
  let output = "";
  const running = promisify(execFile)(program, args, { timeout: TOOL_MS, killSignal: "SIGKILL", maxBuffer: 2 ** 26 });
  // The wait has its own limit, as a process that is stuck in the kernel outlives even SIGKILL.
  await waitFor(
    running.then(({ stdout }) => (output = stdout)),
    TOOL_MS,
  );
  return output;
}

async function readChildren(): Promise<Map<number, number[]>> {
  const children = new Map<number, number[]>();
  for (const row of (await outputOf("ps", ["-A", "-o", "pid=", "-o", "ppid="])).split("\n")) {
    const [pid, parent] = row.trim().split(/\s+/).map(Number);
    if (pid && parent) children.set(parent, [...(children.get(parent) ?? []), pid]);
  }
  return children;
}

/** Servers that stop together share one run of `ps`. */
let reading: Promise<Map<number, number[]>> | undefined;

/** Also finds processes that left the group, as a browser under a server does. It finds none without `ps`. */
export async function descendants(root: number): Promise<number[]> {
  reading ??= readChildren().finally(() => {
    reading = undefined;
  });
  const children = await reading;
  const family = new Set([root]);
  for (const parent of family) for (const pid of children.get(parent) ?? []) family.add(pid);
  return [...family].slice(1);
}

/** Ends a running child and all under it: first by closing its input, as the specification asks, then by force. */
async function endTree(child: ChildProcess, exited: Promise<unknown>): Promise<void> {
  const { pid } = child;
  if (pid === undefined) return;
  const tree = USES_GROUPS ? [-pid, ...(await descendants(pid))] : [];
  // A host may kill the gateway in the middle of this.
  const unwatch = watch(tree);
  child.stdin?.end();
  await waitFor(exited, GRACE_AFTER_EOF_MS);
  if (!USES_GROUPS && child.exitCode === null) {
    await outputOf(...taskkill(pid));
    // Should that have been too slow, a keeper ends its own tree when it is let go.
    if (child.connected) child.disconnect();
    else child.kill();
  }
  let living = signalAll(tree, "SIGTERM");
  const deadline = performance.now() + GRACE_AFTER_SIGTERM_MS;
  while (living.length > 0 && performance.now() < deadline) {
    await new Promise((resolve) => setTimeout(resolve, 25));
    living = signalAll(living, 0);
  }
  signalAll(living, "SIGKILL");
  unwatch();
  await waitFor(exited, GRACE_AFTER_SIGTERM_MS);
}
