// Pages and searches a kept result. Offsets count bytes.
import { GatewayError } from "../../protocol/errors.ts";
import { type Json, quote } from "../../protocol/json.ts";
import { remarkBlock, resultOf, textBlock } from "../../protocol/results.ts";
import { characterStart, textBetween } from "./bytes.ts";
import { RESULT_META } from "./shorten.ts";

/** What a reply needs for the sentence that says how to go on. */
const REMARK_BYTES = 128;
/** Hosts cut at round numbers of their own, as the agent does at 20,000, and a page must reach the model whole. */
const FULLEST_PAGE = 0.95;
const SURROUNDING_BYTES = 120;
const MOST_PLACES = 20;
const LONGEST_FIND = 400;

export interface Reading {
  id: string;
  bytes: Buffer;
  offset: number;
  limit: number;
}

function reply({ id, bytes }: Reading, text: string, remark: string, next?: number): Json {
  const meta = { [RESULT_META]: { id, size: bytes.length, next } };
  return resultOf([textBlock(text), remarkBlock(remark)]).plus("_meta", quote(meta));
}

export function page(reading: Reading): Json {
  const { bytes, offset, limit } = reading;
  const start = characterStart(bytes, offset);
  const end = characterStart(bytes, start + Math.floor(limit * FULLEST_PAGE) - REMARK_BYTES);
  const next = end < bytes.length ? end : undefined;
  const remark = `Bytes ${start} to ${end} of ${bytes.length}. ${next ? `Go on with offset ${next}.` : "That is the end."}`;
  return reply(reading, bytes.toString("utf8", start, end), remark, next);
}

export function find(reading: Reading, wanted: string): Json {
  const { bytes, offset, limit } = reading;
  const needle = Buffer.from(wanted);
  if (needle.length > LONGEST_FIND) throw new GatewayError("refused", `find takes at most ${LONGEST_FIND} bytes`);
  const places: string[] = [];
  let room = limit - REMARK_BYTES;
  let at = bytes.indexOf(needle, offset);
  for (; at >= 0 && places.length < MOST_PLACES; at = bytes.indexOf(needle, at + needle.length)) {
    const place = `At ${at}: ${textBetween(bytes, at - SURROUNDING_BYTES, at + needle.length + SURROUNDING_BYTES)}`;
    room -= Buffer.byteLength(place) + 2;
    if (room < 0) break;
    places.push(place);
  }
  if (places.length === 0)
    return reply(reading, "That text does not occur.", "Letter case counts. Try a shorter text, or a query.");
  if (at < 0) return reply(reading, places.join("\n\n"), "There are no more places.");
  return reply(
    reading,
    places.join("\n\n"),
    `There are more: go on with offset ${at}, or count them with a query.`,
    at,
  );
}
