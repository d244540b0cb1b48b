// The tool `read_result`: pages, searches or queries a kept result. Offsets count bytes of UTF-8.

import { nextSlice } from "../../lib/async.ts";
import type { Call, Reply } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { type Json, quote } from "../../protocol/json.ts";
import { resultReply } from "../../protocol/messages.ts";
import { remarkBlock, resultOf, textBlock } from "../../protocol/results.ts";
import type { Scripts } from "../code/scripts.ts";
import type { KeptResults } from "./kept.ts";

/** The key in `_meta` under which a result gives its id and size. */
export const RESULT_META = "switchboard/result";

/** Any profile with a `maxResult` lists this, whatever its mode. */
export const READ_RESULT = {
  name: "read_result",
  description:
    "Reads a result that was too large to show, by its id. Give one of query, find and offset. A query is the cheapest: result.rows.filter((row) => row.open).length",
  inputSchema: {
    type: "object",
    properties: {
      id: { type: "string" },
      query: { type: "string", description: "A JavaScript expression over `result`, which is parsed if it is JSON." },
      find: { type: "string", description: "Text to look for." },
      offset: { type: "integer", minimum: 0, description: "The byte to read on from." },
    },
    required: ["id"],
  },
  annotations: { readOnlyHint: true, openWorldHint: false },
};

/** The room that a reply keeps for the sentence that says how to go on. */
const REMARK_BYTES = 128;
/** A page stays a little under the limit, so that it passes whole through a host that cuts 20KB at 20,000. */
const FULLEST_PAGE = 0.95;
const SURROUNDING_BYTES = 120;
const MAX_PLACES = 20;
const MAX_FIND = 400;
/** Other calls are served between pieces of this size. */
const SEARCHED_AT_ONCE = 2 ** 18;

interface Reading {
  id: string;
  bytes: Buffer;
  offset: number;
  limit: number;
}

const refused = (why: string): GatewayError => new GatewayError("refused", why);

/** The start of the character that holds the byte at `offset`. */
function characterStart(bytes: Buffer, offset: number): number {
  let start = Math.min(Math.max(offset, 0), bytes.length);
  while (start > 0 && ((bytes[start] ?? 0) & 0xc0) === 0x80) start--;
  return start;
}

export const textBetween = (bytes: Buffer, start: number, end: number): string =>
  bytes.toString("utf8", characterStart(bytes, start), characterStart(bytes, end));

function reply({ id, bytes }: Reading, text: string, remark: string, next?: number): Json {
  const meta = { [RESULT_META]: { id, size: bytes.length, next } };
  return resultOf([textBlock(text), remarkBlock(remark)]).plus("_meta", quote(meta));
}

function page(reading: Reading): Json {
  const { bytes, offset, limit } = reading;
  const start = characterStart(bytes, offset);
  const end = characterStart(bytes, start + Math.floor(limit * FULLEST_PAGE) - REMARK_BYTES);
  const next = end < bytes.length ? end : undefined;
  const remark = `Bytes ${start} to ${end} of ${bytes.length}. ${next ? `Go on with offset ${next}.` : "That is the end."}`;
  return reply(reading, bytes.toString("utf8", start, end), remark, next);
}

async function indexOf(bytes: Buffer, needle: Buffer, offset: number): Promise<number> {
  for (let start = offset; start < bytes.length; start += SEARCHED_AT_ONCE) {
    const at = bytes.subarray(start, start + SEARCHED_AT_ONCE + needle.length).indexOf(needle);
    if (at >= 0) return start + at;
    await nextSlice();
  }
  return -1;
}

async function find(reading: Reading, wanted: string): Promise<Json> {
  const { bytes, offset, limit } = reading;
  const needle = Buffer.from(wanted);
  if (needle.length > MAX_FIND) throw refused(`find takes at most ${MAX_FIND} bytes`);
  const places: string[] = [];
  let room = limit - REMARK_BYTES;
  let at = await indexOf(bytes, needle, offset);
  for (; at >= 0 && places.length < MAX_PLACES; at = await indexOf(bytes, needle, at + needle.length)) {
    const place = `At ${at}: ${textBetween(bytes, at - SURROUNDING_BYTES, at + needle.length + SURROUNDING_BYTES)}`;
    room -= Buffer.byteLength(place) + 2;
    if (room < 0) break;
    places.push(place);
  }
  if (places.length === 0) {
    const where = offset > 0 ? ` from offset ${offset} on` : "";
    return reply(reading, `That text does not occur${where}.`, "Letter case counts. Try a shorter text, or a query.");
  }
  const text = places.join("\n\n");
  if (at < 0) return reply(reading, text, "There are no more places.");
  return reply(reading, text, `There are more: go on with offset ${at}, or count them with a query.`, at);
}

/** Some models fill in every argument, with `null` or an empty text for those that they do not mean. */
function optionalText({ value }: Json, key: string): string | undefined {
  const text = value[key] ?? "";
  if (typeof text !== "string" && typeof text !== "number") throw refused(`${key} must be text`);
  return String(text) || undefined;
}

/** `limit` is the most bytes that the reply may have. */
export async function readResult(
  call: Call,
  input: Json,
  kept: KeptResults,
  scripts: Scripts,
  limit: number,
): Promise<Reply> {
  const [id, query, wanted] = ["id", "query", "find"].map((key) => optionalText(input, key));
  if (!id) throw refused("id must be the id that a large result gave");
  const bytes = await kept.get(call.caller, id);
  if (!bytes) throw refused("No result is kept under this id; it may have expired. Make the call again.");
  if (query && wanted) throw refused("Give query or find, not both.");
  if (query) return scripts.run(call, { code: query, result: { id, bytes } });
  const offset = Number(input.value.offset ?? 0);
  if (!Number.isInteger(offset) || offset < 0 || offset > bytes.length)
    throw refused(`offset must be a whole number from 0 to ${bytes.length}`);
  const reading = { id, bytes, offset, limit };
  return resultReply(wanted ? await find(reading, wanted) : page(reading));
}
