// State on disk, which outlasts a restart and which all gateway processes of a user share.
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { mkdir, readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { eachInSlices } from "../lib/async.ts";
import { lazy } from "../lib/lazy.ts";
import { digest } from "../protocol/digest.ts";
import { dig } from "../protocol/json.ts";
import { type KvEntry, localKv } from "./memory.ts";
import type { Kv } from "./store.ts";

/** The lock of a process that was killed is taken over after this long. */
const STALE_LOCK_MS = 10_000;
const LOCK_RETRY_MS = 100;
const DISK_FULL: unknown[] = ["ENOSPC", "EDQUOT"];
const SWEEP_MS = 24 * 3_600_000;

/** How long Windows may refuse a file that another program has open, as a virus scanner does after each write. */
const BUSY_MS = 2000;

const isBusy = (error: unknown): boolean =>
  process.platform === "win32" && /^(EPERM|EBUSY|EACCES)$/.test(String(dig(error, "code")));

/** Replaces `file`, and tries again while Windows refuses that because it is open. */
export function retryWhileOpen(file: string, replace: () => void): void {
  const deadline = performance.now() + BUSY_MS;
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, 100)) {
    try {
      replace();
      return;
    } catch (cause) {
      if (!isBusy(cause)) throw cause;
      if (performance.now() > deadline)
        throw new Error(`${file} cannot be replaced: another program has it open, or it is read-only`, { cause });
    }
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pauseMs);
  }
}

/**
 * Replaces a private file with the whole text, or throws and leaves it as it was. With `flush`, it survives a power cut.
 * write-file-atomic does not notice a short write, so on a nearly full disk it would put half a file in its place.
 */
export function replaceFile(file: string, text: string, { flush }: { flush: boolean }): void {
  const draft = `${file}.${crypto.randomUUID()}`;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  try {
    writeFileSync(draft, text, { mode: 0o600, flush });
    retryWhileOpen(file, () => renameSync(draft, file));
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Like `replaceFile` with `flush`, but calls go on while the disk works. */
async function replaceInBackground(file: string, text: string): Promise<void> {
  const draft = `${file}.${crypto.randomUUID()}`;
  try {
    await writeFile(draft, text, { mode: 0o600, flush: true });
    await rename(draft, file).catch(() => retryWhileOpen(file, () => renameSync(draft, file)));
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

const loadLockfile = lazy(async () => {
  const lockfile = await import("proper-lockfile");
  // Node ignores this signal and fails the write. The library's exit hook would make it end the process.
  if (process.platform !== "win32") process.on("SIGXFSZ", () => {});
  return lockfile;
});

export type Release = () => Promise<void>;

/** Waits until no other process may change this file. Gives nothing if the disk has no room for a lock. */
export async function lockFile(file: string, waitMs = 60_000): Promise<Release | undefined> {
  const { lock } = await loadLockfile();
  const startedAt = performance.now();
  let refusedAt: number | undefined;
  for (;;) {
    try {
      await mkdir(dirname(file), { recursive: true, mode: 0o700 });
      // A lock lost while the machine slept must not end the gateway, and what was fetched under it is still worth saving.
      const release = await lock(file, { realpath: false, stale: STALE_LOCK_MS, onCompromised() {} });
      return () => release().catch(() => {});
    } catch (error) {
      const code = dig(error, "code");
      if (DISK_FULL.includes(code)) return undefined;
      // Windows refuses to make a lock while the last one is being deleted.
      const patienceMs = code === "ELOCKED" ? waitMs : isBusy(error) ? BUSY_MS : -1;
      refusedAt = code === "ELOCKED" ? undefined : (refusedAt ?? performance.now());
      if (performance.now() - (refusedAt ?? startedAt) > patienceMs) throw error;
    }
    await sleep(LOCK_RETRY_MS);
  }
}

export interface JsonFile<Value> {
  /** Gives nothing if the file is missing or damaged. Throws if it cannot be read, or if a newer release wrote it. */
  read(file: string): Value | undefined;
  /** Writes all of it or throws, as `replaceFile` does. */
  write(file: string, value: Value, options: { flush: boolean; indent?: number }): void;
}

/** A format of files that hold one JSON object. The `version` member is added and checked here, not by the schema. */
export function jsonFile<Value extends object>(schema: z.core.$ZodType<Value>, version: number): JsonFile<Value> {
  return {
    read(file) {
      let saved: unknown;
      try {
        saved = JSON.parse(readFileSync(file, "utf8"));
      } catch (error) {
        if (!(error instanceof SyntaxError) && dig(error, "code") !== "ENOENT") throw error;
      }
      if (Number(dig(saved, "version")) > version) throw new Error(`${file} was written by a newer Switchboard`);
      return z.safeParse(schema, saved).data;
    },
    write: (file, value, { flush, indent }) =>
      replaceFile(file, `${JSON.stringify({ version, ...value }, null, indent)}\n`, { flush }),
  };
}

/** A durable `Kv` with a file for each key. */
export function fileKv(folder: string): Kv {
  const version = 1;
  const format = jsonFile(z.object({ value: z.string(), expiresAt: z.number() }), version);
  const fileOf = (key: string): string => join(folder, `${digest(key).slice(0, 32)}.json`);
  let sweptAt = -Infinity;

  function read(file: string): KvEntry | undefined {
    const entry = format.read(file);
    return entry && entry.expiresAt > Date.now() ? entry : undefined;
  }

  async function whileLocked<Result>(file: string, change: () => Promise<Result>): Promise<Result> {
    const release = await lockFile(file);
    try {
      return await change();
    } finally {
      await release?.();
    }
  }

  async function removeExpired(): Promise<void> {
    const files = (await readdir(folder)).filter((name) => name.endsWith(".json")).map((name) => join(folder, name));
    const expired: string[] = [];
    // A host is waiting, so only the files that have expired are locked.
    await eachInSlices(files, (file) => read(file) ?? expired.push(file));
    for (const file of expired) await whileLocked(file, async () => read(file) ?? rm(file, { force: true }));
  }

  return localKv({
    now: () => Date.now(),
    read: (key) => read(fileOf(key)),
    write: (key, entry) =>
      entry
        ? replaceInBackground(fileOf(key), `${JSON.stringify({ version, ...entry })}\n`)
        : rm(fileOf(key), { force: true }),
    async lock(key, change) {
      if (performance.now() - sweptAt > SWEEP_MS) {
        sweptAt = performance.now();
        // A file that cannot be removed does no harm, and the next sweep tries again.
        await removeExpired().catch(() => {});
      }
      return whileLocked(fileOf(key), change);
    },
  });
}
