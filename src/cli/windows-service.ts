// Windows has no manager for a user's services. So the gateway that the start-up folder runs listens on a named pipe,
// by which `service install` and `uninstall` stop it. Windows lets no other user but an administrator write to it.

import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../lib/async.ts";
import { digest } from "../protocol/digest.ts";

/** More than a usual `limits.drainTimeout`. */
const STOP_MS = 120_000;
/** A command of `variables` may wait a minute for a password. */
const START_MS = 75_000;

/** The pipe of the service that this start-up file runs. Its gateway gets it in SWITCHBOARD_SERVICE. */
export const servicePipe = (file: string): string =>
  `\\\\.\\pipe\\switchboard-service-${digest(file.toLowerCase()).slice(0, 24)}`;

/** The gateway's side. A connection stays open until the process has ended. */
export async function listenForStop(pipe: string, stop: () => void): Promise<void> {
  const server = createServer((socket) => socket.on("error", () => {}).once("data", stop));
  await once(server.listen(pipe).unref(), "listening");
}

const reach = (pipe: string): Promise<Socket | undefined> =>
  new Promise((resolve) => {
    const socket = connect(pipe, () => resolve(socket)).on("error", () => resolve(undefined));
  });

/** Stops the service's gateway, if it runs, once its calls have ended. */
export async function stopService(pipe: string): Promise<void> {
  const socket = await reach(pipe);
  if (!socket) return;
  socket.resume().write("stop\n");
  await waitFor(new Promise((resolve) => socket.once("close", resolve)), STOP_MS);
  if (!socket.destroyed) throw new Error("The service's gateway does not stop; close its window, and try again.");
}

/** The new gateway's window would close before anyone could read that its port is taken. */
export async function expectFreePort({ host, port }: { host: string; port: number }): Promise<void> {
  const server = createServer();
  await once(server.listen(port, host), "listening").catch((cause) => {
    const advice = "`switchboard status` shows whether a gateway has it. Close that one's window, and install again.";
    throw new Error(`It is not started, as port ${port} cannot be used (${cause.code}). ${advice}`, { cause });
  });
  await once(server.close(), "close");
}

export async function untilServing(pipe: string): Promise<void> {
  for (const deadline = performance.now() + START_MS; performance.now() < deadline; await sleep(200))
    if ((await reach(pipe))?.destroy()) return;
  throw new Error("The service's gateway has not started; `switchboard serve` with the same config shows why.");
}
