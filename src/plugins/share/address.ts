// Where a holder listens. On POSIX that is the gateways' meeting place itself, a socket in a private folder.
// On Windows any user could take a pipe whose name is known, so it is random, and the meeting place is a file that has it.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, lstatSync, mkdirSync } from "node:fs";
import type { Server } from "node:net";
import { join } from "node:path";
import { z } from "zod";
import { isOwnProcess } from "../../lib/programs.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { jsonFile } from "../../store/files.ts";
import type { Address } from "./messages.ts";

const IS_WINDOWS = process.platform === "win32";
/** macOS's limit, which is below Linux's. */
const MAX_SOCKET_PATH = 103;

const format = jsonFile(z.object({ socket: z.string(), token: z.string(), pid: z.number() }), 1);

/** Gateways with the same `key` meet at this path. Only this user can enter its folder. */
export function meetingPlace(state: string, key: string): Address {
  const [name, token] = [`${key.slice(0, 24)}.${IS_WINDOWS ? "json" : "sock"}`, key.slice(24)];
  if (IS_WINDOWS) return { socket: join(state, "shared", name), token };
  const fits = Buffer.byteLength(join(state, "shared", name)) <= MAX_SOCKET_PATH;
  const folder = fits ? join(state, "shared") : `/tmp/switchboard-${process.getuid?.()}`;
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const stats = lstatSync(folder);
  if (!stats.isDirectory() || stats.uid !== process.getuid?.() || (stats.mode & 0o077) !== 0) {
    const why = `it cannot be shared, since ${folder} is not a folder that only you can enter`;
    throw new GatewayError("unavailable", why, { delivery: "unsent" });
  }
  return { socket: join(folder, name), token };
}

/** Gives nothing if it is plain that no holder is there. */
export function holderAt(place: Address): Address | undefined {
  if (!IS_WINDOWS) return place;
  const record = format.read(place.socket);
  return record && isOwnProcess(record.pid) ? record : undefined;
}

/** The address of a new holder. */
export const addressFor = (place: Address): Address =>
  IS_WINDOWS ? { socket: `\\\\.\\pipe\\switchboard-${randomUUID()}`, token: randomUUID() } : place;

export async function listenAt(listener: Server, address: Address, place: Address): Promise<void> {
  await once(listener.listen(address.socket), "listening");
  if (IS_WINDOWS) format.write(place.socket, { ...address, pid: process.pid }, { flush: false });
  else chmodSync(address.socket, 0o600);
}
