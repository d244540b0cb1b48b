// A lazy server's lists on disk, so that they can be shown without starting it.
import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { digest } from "../protocol/digest.ts";
import { Json } from "../protocol/json.ts";
import { LIST_KINDS } from "../protocol/lists.ts";
import { define } from "./definitions.ts";
import { createListing, type Listing, NO_LISTS } from "./listing.ts";

const FORMAT_VERSION = 1;

const savedSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  fingerprint: z.string(),
  greeting: z.object({
    era: z.enum(["legacy", "modern"]),
    capabilities: z.record(z.string(), z.unknown()),
    instructions: z.string().optional(),
  }),
  /** Each entry as JSON text, so that it stays as its server wrote it. */
  lists: z.record(z.enum(LIST_KINDS), z.array(z.string())),
});

export const catalogFile = (stateFolder: string, configFile: string, server: string): string =>
  join(stateFolder, "catalogs", `${digest(`${configFile}\n${server}`).slice(0, 32)}.json`);

/** Gives nothing for a file that is missing, damaged, or from other settings: the server is then asked again. */
export function readCatalog(file: string, fingerprint: string, nesting: number): Listing | undefined {
  try {
    const saved = savedSchema.parse(JSON.parse(readFileSync(file, "utf8")));
    if (saved.fingerprint !== fingerprint) return undefined;
    const origin = { isLegacy: saved.greeting.era === "legacy", needsHeaders: false, nesting };
    const lists = { ...NO_LISTS };
    for (const kind of LIST_KINDS) {
      lists[kind] = saved.lists[kind].map((text) => define(kind, new Json(text, JSON.parse(text)), origin));
    }
    return createListing(saved.greeting, lists);
  } catch {
    return undefined;
  }
}

export async function writeCatalog(file: string, fingerprint: string, { greeting, lists }: Listing): Promise<void> {
  const { default: writeFileAtomic } = await import("write-file-atomic");
  const texts = Object.fromEntries(LIST_KINDS.map((kind) => [kind, lists[kind].map(({ json }) => json.text)]));
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  await writeFileAtomic(file, JSON.stringify({ version: FORMAT_VERSION, fingerprint, greeting, lists: texts }), {
    mode: 0o600,
  });
}
