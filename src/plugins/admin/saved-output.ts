// Keeps the end of what each server has printed in the state folder, so that `logs` works after its host has closed.

import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { isFolder, stateFolder } from "../../lib/paths.ts";
import type { Services } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { jsonFile } from "../../store/files.ts";

const MAX_LINE = 2000;
const MAX_FILES = 200;
const KEEP_MS = 7 * 86_400_000;
/** Sets this gateway's files apart. A process id may be used again. */
const GATEWAY_ID = randomBytes(6).toString("hex");

const outputSchema = z.object({
  config: z.string(),
  server: z.string(),
  project: z.optional(z.string()),
  savedAt: z.number(),
  lines: z.array(z.string()),
});
const format = jsonFile(outputSchema, 1);

/** Newest first. */
function filesIn(state: string): { file: string; changedAt: number }[] {
  const folder = join(state, "output");
  return (isFolder(folder) ? readdirSync(folder) : [])
    .filter((name) => name.endsWith(".json"))
    .map((name) => join(folder, name))
    .map((file) => ({ file, changedAt: statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0 }))
    .sort((a, b) => b.changedAt - a.changedAt);
}

/** Newest first. */
export const readSavedOutput = (state: string): z.output<typeof outputSchema>[] =>
  filesIn(state).flatMap(({ file }) => format.read(file) ?? []);

let hasPruned = false;

export function saveOutput({ config, secrets, origin, log }: Services, server: string, printed: string[]): void {
  const state = stateFolder(config.env);
  // Masked before it is cut, so that no cut leaves half a secret.
  const lines = printed.map((line) => secrets.mask(line).slice(0, MAX_LINE));
  const project = origin ? undefined : config.workspace;
  try {
    mkdirSync(join(state, "output"), { recursive: true, mode: 0o700 });
    const file = join(state, "output", `${GATEWAY_ID}-${digest(server).slice(0, 12)}.json`);
    format.write(file, { config: config.file, server, project, savedAt: Date.now(), lines }, { flush: false });
    if (hasPruned) return;
    hasPruned = true;
    for (const [at, { file, changedAt }] of filesIn(state).entries())
      if (at >= MAX_FILES || Date.now() - changedAt > KEEP_MS) rmSync(file, { force: true });
  } catch (err) {
    log.debug({ err }, "cannot save a server's output");
  }
}
