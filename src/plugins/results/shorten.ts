// Makes a large result fit in `maxResult`: its text is kept, and the host gets a preview.

import { isTooHeavy } from "../../protocol/bounds.ts";
import { canonical, dig, elements, Json, nestsDeeperThan, oneLine, quote, tryParse } from "../../protocol/json.ts";
import { blocksOf, isRemark, remarkBlock, saidIn, textBlock, textOf } from "../../protocol/results.ts";
import { outline } from "./outline.ts";
import { RESULT_META, textBetween } from "./read.ts";

/** The text that is kept of a large result. */
interface Content {
  text: string;
  /** The text's value, if all of it is JSON. */
  value?: unknown;
  /** The value of `structuredContent`, if that follows other text as the last line. */
  lastLine?: unknown;
}

interface Block {
  json: string;
  value?: unknown;
}

/** The model pays for a preview in every later request, so it is short however high the limit. */
const MAX_PREVIEW = 4096;
const JSON_HEADING = "It is JSON. Its outline:\n";
const LAST_LINE_HEADING =
  '\nIts last line is JSON, which a query reads as JSON.parse(result.split("\\n").at(-1)). Its outline:\n';

const bytesOf = (text = ""): number => Buffer.byteLength(text);

/** As much of `text` as fits in `room` bytes, with a mark if that is not all. */
function cut(text: string, room: number): string {
  if (Buffer.byteLength(text) <= room) return text;
  return room < 4 ? "" : `${textBetween(Buffer.from(text.slice(0, room)), 0, room - 3)}…`;
}

/** `canonical` recurses, and nothing has bounded how deep a result nests. */
const MAX_COMPARED_DEPTH = 256;

const structuredIn = (result: Json): string | undefined =>
  result.value.structuredContent === undefined ? undefined : result.members.get("structuredContent");

/** The object or array that the text holds, if it is one and there is memory to parse it. */
const parsed = (text: string): unknown => (/^\s*[[{]/.test(text) && !isTooHeavy(text) ? tryParse(text) : undefined);

const isSameJson = (a: string, b: string): boolean =>
  ![a, b].some((json) => nestsDeeperThan(json, MAX_COMPARED_DEPTH)) && canonical(a) === canonical(b);

/** Whether `structuredContent` says the same as the text. */
function repeatsText(result: Json, text: string, isJson: boolean): boolean {
  const isSame = (json: string | undefined): boolean => {
    if (json === undefined) return false;
    if (json === text) return true;
    return json[0] === '"' ? JSON.parse(json) === text : isJson && isSameJson(json, text);
  };
  // SDKs wrap a value that is not an object under `result` or `content`.
  const wrapper = result.object("structuredContent")?.members;
  const wrapped = wrapper?.size === 1 ? (wrapper.get("result") ?? wrapper.get("content")) : undefined;
  return isSame(structuredIn(result)) || isSame(wrapped);
}

/** A result's text blocks, and then its `structuredContent` unless that repeats them. */
function contentOf(result: Json): Content {
  const text = saidIn(result);
  const value = parsed(text);
  const structured = structuredIn(result);
  if (structured === undefined || repeatsText(result, text, value !== undefined)) return { text, value };
  if (text === "") return { text: structured, value: result.value.structuredContent };
  return { text: `${text}\n${oneLine(structured)}`, lastLine: result.value.structuredContent };
}

/** The most useful view of the content that fits in `room` bytes. */
function preview({ text, value, lastLine }: Content, room: number): string {
  const all = `All of it:\n${text}`;
  if (bytesOf(all) <= room) return all;
  const ofValue = outline(value, room - JSON_HEADING.length);
  if (ofValue) return JSON_HEADING + ofValue;
  const ofLastLine = outline(lastLine, room / 2);
  if (!ofLastLine) return cut(`It begins:\n${text}`, room);
  const end = LAST_LINE_HEADING + ofLastLine;
  const beginning = cut(`It begins:\n${text.slice(0, text.lastIndexOf("\n"))}`, room - bytesOf(end));
  return cut(beginning + end, room);
}

const remarkIn = (block: unknown): string | undefined => (isRemark(block) ? textOf(block) : undefined);

/** A result's blocks, each also as its JSON text, so that one which stays is passed on exactly. */
function blocksWithJson(result: Json): Block[] {
  const values = blocksOf(result);
  if (values.length === 0) return [];
  return elements(result.members.get("content") ?? "[]").map((json, at) => ({ json, value: values[at] }));
}

const withBlocks = (result: Json, blocks: string[]): Json => result.with({ content: `[${blocks.join(",")}]` });

/** The JSON of these blocks, with the gateway's remarks cut to equal shares of `room`. */
function cutRemarks(blocks: Block[], room: number): string[] {
  const share = Math.floor(room / blocks.filter(({ value }) => remarkIn(value)).length) - 1;
  return blocks.flatMap(({ json, value }) => {
    const remark = remarkIn(value);
    if (remark === undefined) return json;
    const shortened = cut(remark, share);
    return shortened ? remarkBlock(shortened) : [];
  });
}

/** Puts `text` in place of the server's first text block, or first if there is none, and drops its other ones. */
function replaceText(blocks: Block[], text: string): Block[] {
  const isServerText = ({ value }: Block): boolean => textOf(value) !== undefined && !isRemark(value);
  const place = Math.max(blocks.findIndex(isServerText), 0);
  return blocks.filter((block) => !isServerText(block)).toSpliced(place, 0, { json: textBlock(text) });
}

/** The text of an embedded resource, which a model reads like any other. An app's page is for the host alone. */
function embeddedText(block: unknown): string {
  const [uri, text] = [dig(block, "resource", "uri"), dig(block, "resource", "text")];
  return typeof text === "string" && !String(uri).startsWith("ui:") ? text : "";
}

/** Makes text blocks of a result's embedded texts, so that they can be kept. */
function unembedded(result: Json): Json {
  const blocks = blocksWithJson(result).flatMap(({ json, value }) => {
    const text = embeddedText(value);
    return text ? [textBlock(text), remarkBlock(`It includes the text of ${dig(value, "resource", "uri")}`)] : json;
  });
  return withBlocks(result, blocks);
}

export interface Fit {
  /** Set if the body is a task that holds the result. */
  isTask: boolean;
  /** The most bytes that the result may have. */
  limit: number;
  /** The id under which the whole text is to be kept. Without one, the host is told that there is no room for it. */
  id: string | undefined;
}

export interface Shortened {
  /** The new body, as JSON text. */
  text: string;
  /** What the body says is kept under the `id`. */
  toKeep?: Uint8Array;
}

/** Gives nothing if the reply's body fits as it is. */
export function shortenBody(body: Json, fit: Fit): Shortened | undefined {
  const result = fit.isTask ? body.object("result") : body;
  const short = result && shorten(result, fit);
  return short && fit.isTask ? { ...short, text: body.with({ result: short.text }).text } : short;
}

function shorten(result: Json, fit: Fit): Shortened | undefined {
  const { limit, id } = fit;
  const embeddedSize = blocksOf(result).reduce((sum: number, block) => sum + bytesOf(embeddedText(block)), 0);
  const dataSize = bytesOf(saidIn(result)) + bytesOf(structuredIn(result)) + embeddedSize;
  const remarks = blocksOf(result).flatMap((block) => remarkIn(block) || []);
  const remarksSize = remarks.reduce((sum, remark) => sum + bytesOf(remark) + 1, 0);
  if (dataSize + remarksSize <= limit) return undefined;
  // Remarks, such as a script's log, are cut before the data is.
  if (dataSize <= limit) return { text: withBlocks(result, cutRemarks(blocksWithJson(result), limit - dataSize)).text };
  // Embedded texts are kept with the rest, unless they are small enough to stay in the result.
  if (embeddedSize > limit / 4) return shorten(unembedded(result), fit);

  const content = contentOf(result);
  const size = bytesOf(content.text);
  const notice = id
    ? `This result has ${size} bytes, too many to show. It is kept for an hour: call read_result with id "${id}" and a query, find or offset.\n`
    : `This result has ${size} bytes, too many to show or to keep (limits.keptSize). Ask the tool for less.\n`;
  const remarksRoom = Math.min(remarksSize, Math.floor(limit / 4));
  const room = limit - embeddedSize - remarksRoom - bytesOf(notice);
  const text = notice + preview(content, Math.min(room, MAX_PREVIEW));
  const meta = result.object("_meta") ?? Json.empty;
  const blocks = cutRemarks(replaceText(blocksWithJson(result), text), remarksRoom);
  const short = withBlocks(result, blocks).with({
    structuredContent: undefined,
    _meta: meta.with({ [RESULT_META]: quote({ id, size }) }).text,
  });
  // `Buffer.from` would put a small result in Node's shared pool, and keep all of that slab alive for an hour.
  return { text: short.text, toKeep: id ? Buffer.alloc(size, content.text) : undefined };
}
