import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, test } from "vitest";
import { fileKv } from "../../src/store/files.ts";

const root = mkdtempSync(join(tmpdir(), "switchboard-files-"));
afterAll(() => rmSync(root, { recursive: true, force: true }));

test("of swaps that come together, one wins and is read at once", async () => {
  const folder = join(root, "swaps");
  const kv = fileKv(folder);
  const texts = ["a", "b", "c"];
  const outcomes = await Promise.all(texts.map((text) => kv.swap("key", undefined, text, 60_000)));
  expect(texts.filter((_, at) => outcomes[at])).toEqual([await kv.get("key")]);
  expect(readdirSync(folder)).toHaveLength(1);
});

test("a write does not wait for the disk on the event loop", async () => {
  const script = `
    const { fileKv, replaceFile } = await import(${JSON.stringify(new URL("../../dist/src/store/files.js", import.meta.url))});
    const kv = fileKv(process.argv[1]);
    await kv.set("first", "loads the lock's library", 60_000);
    await kv.set("key", "text", 60_000);
    console.error("the store has written", await kv.get("key"));
    replaceFile(process.argv[1] + "/plain", "text", { flush: true });`;
  const args = ["--trace-sync-io", "--input-type=module", "-e", script, join(root, "traced")];
  const { stderr } = await promisify(execFile)(process.execPath, args, { maxBuffer: 2 ** 26 });
  const [ofStore, ofPlainWrite] = stderr.split("the store has written text");
  expect(ofStore).not.toMatch(/fsyncSync|renameSync/);
  expect(ofPlainWrite).toContain("fsyncSync");
});
