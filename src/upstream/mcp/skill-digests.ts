// A host refuses a skill's file that does not fit the digest in its entry. So where a plugin edits what a server sends,
// as by masking a secret, the gateway reads each file once, and gives the digest of what the host will get.

import { LRUCache } from "lru-cache";
import { nextSlice } from "../../lib/async.ts";
import { digest } from "../../protocol/digest.ts";
import { encodeHeader } from "../../protocol/headers.ts";
import { Json, quote } from "../../protocol/json.ts";
import type { BackendContext } from "../backend.ts";
import type { Connection } from "./connection.ts";

const READS_AT_ONCE = 8;
const MAX_KNOWN = 20_000;

/** The members of a file's entry that change. Most files have none. */
type Changes = Record<string, string>;

/** By config, as another may have other secrets. Callers' copies of a server share what one of them has read. */
const knownByConfig = new WeakMap<object, LRUCache<string, Changes>>();

const digestOf = (text: string): string => `sha256:${digest(text)}`;
const textOf = (result: Json): unknown => result.array("contents")[0]?.value.text;

/** Gives nothing if the server sends no file that fits the digest. The host must then find that out too. */
async function changesOf(file: Json, connection: Connection, context: BackendContext): Promise<Changes | undefined> {
  const { server, audience } = context.instance;
  const uri = String(file.value.uri);
  const headers = connection.era === "modern" ? { "mcp-name": encodeHeader(uri) } : undefined;
  const { kind, body } = await connection.request("resources/read", Json.of({ uri }), server.settings.timeout, headers);
  if (kind === "error") return undefined;
  const text = textOf(body);
  if (typeof text !== "string") return {};
  if (digestOf(text) !== file.value.digest) return undefined;
  const edits = server.hooks("message");
  const shown = String(textOf(edits.reduce((json, edit) => edit(json, server, audience.principal?.variables), body)));
  return shown === text ? {} : { digest: quote(digestOf(shown)), size: String(Buffer.byteLength(shown)) };
}

/** Gives the skills' entries with the digests of their edited files. It reads within one call's limits. */
export async function restated(skills: Json[], connection: Connection, context: BackendContext): Promise<Json[]> {
  const { server, audience } = context.instance;
  const known = knownByConfig.get(server.options) ?? new LRUCache({ max: MAX_KNOWN });
  knownByConfig.set(server.options, known);
  const owner = server.settings.callerVariables.length > 0 ? audience.id : "";
  const keyOf = (file: Json): string => digest(quote([server.name, owner, file.value.digest]));
  const end = performance.now() + server.settings.timeout;
  let room = context.limits().resultSize;

  async function restate(file: Json): Promise<void> {
    const key = keyOf(file);
    if (known.has(key) || performance.now() > end) return;
    room -= Number(file.value.size);
    const changes = room >= 0 && (await changesOf(file, connection, context).catch(() => undefined));
    if (changes) known.set(key, changes);
  }

  const edited: Json[] = [];
  for (const skill of skills) {
    const files = skill.array("resources").flatMap((file) => file ?? []);
    for (let at = 0; at < files.length; at += READS_AT_ONCE)
      await Promise.all(files.slice(at, at + READS_AT_ONCE).map(restate));
    edited.push(
      skill.map("resources", (file) => {
        const changes = known.get(keyOf(file));
        return changes?.digest ? file.with(changes) : file;
      }),
    );
    await nextSlice();
  }
  return edited;
}
