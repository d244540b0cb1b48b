// How commands find and reach running gateways. Each gateway listens on a socket that only its user may open, and
// leaves a record in the state folder which says where that socket is.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { lazy } from "../../lib/lazy.ts";
import { stateFolder } from "../../lib/paths.ts";
import { replaceFile } from "../../store/files.ts";
import { FORMAT_VERSION, removeRecord, runningGateways, SOCKET_FOLDER_PREFIX } from "./running-gateways.ts";
import type { Admin } from "./setup.ts";

/** macOS's limit, which is below Linux's. Node cuts a longer path short without an error. */
const MAX_SOCKET_PATH = 103;
/** Some hosts always end a gateway with SIGKILL, which leaves its record behind. The next one removes it. */
const SWEEP_AFTER_MS = 3000;

function socketPath(folder: string, id: string): string {
  if (process.platform === "win32") return `\\\\.\\pipe\\switchboard-${id}`;
  const name = `${id}.sock`;
  const fits = (...parts: string[]): boolean => Buffer.byteLength(join(...parts, name)) <= MAX_SOCKET_PATH;
  if (fits(folder)) return join(folder, name);
  const temporary = fits(tmpdir(), `${SOCKET_FOLDER_PREFIX}XXXXXX`) ? tmpdir() : "/tmp";
  return join(mkdtempSync(join(temporary, SOCKET_FOLDER_PREFIX)), name);
}

/** Serves the admin API to this user's commands until the process ends. */
export async function openControlSocket(admin: Admin, url: string | undefined): Promise<void> {
  const { config, log } = admin.services;
  const state = stateFolder(config.env);
  const folder = join(state, "running");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  chmodSync(folder, 0o700);
  const id = randomBytes(8).toString("hex");
  const [file, socket] = [join(folder, `${id}.json`), socketPath(folder, id)];
  process.on("exit", () => removeRecord({ file, socket }));

  const loadServer = lazy(async () => (await import("./routes.ts")).controlServer(admin, url));
  const listener = createServer((connection) => {
    connection.on("error", () => {});
    // A probe for staleness sends nothing, and must not make the gateway load HTTP and hono.
    connection.once("data", (first) => {
      connection.pause().unshift(first);
      loadServer().then(
        (server) => {
          server.emit("connection", connection);
          connection.resume();
        },
        () => connection.destroy(),
      );
    });
  });
  await once(listener.listen(socket).unref(), "listening");
  listener.on("error", (error) => log.error(`cannot accept a command's connection: ${error.message}`));
  if (process.platform !== "win32") chmodSync(socket, 0o600);
  const { pid } = process;
  const record = { version: FORMAT_VERSION, pid, startedAt: Date.now(), config: config.file, url, socket };
  replaceFile(file, JSON.stringify({ ...record, token: admin.token }), { flush: false });
  setTimeout(() => runningGateways(state).catch(() => {}), SWEEP_AFTER_MS).unref();
}
