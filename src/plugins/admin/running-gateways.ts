// Finds this user's running gateways by their records in the state folder.

import { readdirSync, readFileSync, rmdirSync, rmSync, statSync } from "node:fs";
import { connect } from "node:net";
import { basename, dirname, join } from "node:path";
import * as z from "zod/mini";
import { isOwnProcess } from "../../lib/programs.ts";
import type { Services } from "../../plugin.ts";

export const FORMAT_VERSION = 1;
/** Begins the name of a folder that was made for one socket. */
export const SOCKET_FOLDER_PREFIX = "switchboard-control-";

const recordSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  pid: z.number(),
  startedAt: z.number(),
  config: z.string(),
  /** Its MCP endpoint, under `serve`. */
  url: z.optional(z.string()),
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

export function removeRecord({ file, socket }: Pick<RunningGateway, "file" | "socket">): void {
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

/** Under `stdio`: what the host calls itself, and the folder that is open there. */
export const sessionOf = ({ secrets, hostName, origin, config }: Services): { host?: string; project?: string } => ({
  host: secrets.mask(hostName ?? "") || undefined,
  project: origin ? undefined : config.workspace,
});
