import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lazy } from "../../async/lazy.ts";
import { dig } from "../../protocol/json.ts";

/** The lock of a process that was killed is taken over after this long. */
const STALE_MS = 10_000;
const WAIT_MS = 60_000;
const RETRY_MS = 100;
const DISK_FULL: unknown[] = ["ENOSPC", "EDQUOT"];

const loadLockfile = lazy(async () => {
  const lockfile = await import("proper-lockfile");
  // Node ignores this signal and fails the write. The library's exit hook would make it end the process.
  if (process.platform !== "win32") process.on("SIGXFSZ", () => {});
  return lockfile;
});

export type Release = () => Promise<void>;

/** Waits until no other process may change this file. Gives nothing if the disk has no room for a lock. */
export async function lockLogin(file: string): Promise<Release | undefined> {
  const { lock } = await loadLockfile();
  const deadline = performance.now() + WAIT_MS;
  for (;;) {
    try {
      await mkdir(dirname(file), { recursive: true, mode: 0o700 });
      // A lock lost while the machine slept must not end the gateway, and what was fetched under it is still worth saving.
      const release = await lock(file, { realpath: false, stale: STALE_MS, onCompromised() {} });
      return () => release().catch(() => {});
    } catch (error) {
      const code = dig(error, "code");
      if (DISK_FULL.includes(code)) return undefined;
      if (code !== "ELOCKED" || performance.now() > deadline) throw error;
    }
    await sleep(RETRY_MS);
  }
}
