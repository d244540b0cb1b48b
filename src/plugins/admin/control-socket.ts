// How commands find and reach running gateways. Each gateway listens on a socket that only its user may open, and
// leaves a record in the state folder which says where that socket is.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmdirSync, rmSync, statSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { lazy } from "../../lib/lazy.ts";
import { stateFolder } from "../../lib/paths.ts";
import { isOwnProcess } from "../../lib/programs.ts";
import { replaceFile } from "../../store/files.ts";
import type { Admin } from "./setup.ts";

const FORMAT_VERSION = 1;
/** Begins the name of a folder that was made for one socket. */
const SOCKET_FOLDER_PREFIX = "switchboard-control-";
/** macOS's limit, which is below Linux's. Node cuts a longer path short without an error. */
const MAX_SOCKET_PATH = 103;
/** Some hosts always end a gateway with SIGKILL, which leaves its record behind. The next one removes it. */
const SWEEP_AFTER_MS = 3000;

const recordSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  pid: z.number(),
  startedAt: z.number(),
  config: z.string(),
  /** Its MCP endpoint, under `serve`. */
  url: z.string().optional(),
  socket: z.string(),
  /** Windows lets other users connect to a named pipe, but not read this file. */
  token: z.string(),
});

export type RunningGateway = z.output<typeof recordSchema> & { file: string };

function readRecord(file: string): RunningGateway[] {
  try {
    if (process.getuid && statSync(file).uid !== process.getuid()) return [];
    return [{ ...recordSchema.parse(JSON.parse(readFileSync(file, "utf8"))), file }];
  } catch {
    // Its gateway has just ended, or is of a later version.
    return [];
  }
}

function removeRecord({ file, socket }: Pick<RunningGateway, "file" | "socket">): void {
  try {
    rmSync(file, { force: true });
    if (statSync(socket, { throwIfNoEntry: false })?.isSocket()) rmSync(socket);
    if (basename(dirname(socket)).startsWith(SOCKET_FOLDER_PREFIX)) rmdirSync(dirname(socket));
  } catch {
    // Another command was quicker, or the disk is read-only.
  }
}

/** Tries the socket. The process id proves nothing, as it may have been used again, or be of another container. */
function isStale({ socket }: RunningGateway): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = connect(socket, () => {
      probe.destroy();
      resolve(false);
    });
    probe.on("error", ({ code }: NodeJS.ErrnoException) => resolve(code === "ECONNREFUSED" || code === "ENOENT"));
  });
}

/** This user's running gateways, oldest first. Removes what those that were killed have left. */
export async function runningGateways(state: string): Promise<RunningGateway[]> {
  const folder = join(state, "running");
  const names = statSync(folder, { throwIfNoEntry: false }) ? readdirSync(folder) : [];
  const records = names.filter((name) => name.endsWith(".json")).flatMap((name) => readRecord(join(folder, name)));
  const live: RunningGateway[] = [];
  for (const record of records) {
    if (await isStale(record)) removeRecord(record);
    else if (process.platform !== "win32" || isOwnProcess(record.pid)) live.push(record);
  }
  return live.sort((a, b) => a.startedAt - b.startedAt);
}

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
