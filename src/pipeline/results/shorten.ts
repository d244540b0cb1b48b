// Makes a large result fit in `maxResult`.
import { dig, Json, quote } from "../../protocol/json.ts";
import { canonical, elements, nestsDeeperThan, oneLine } from "../../protocol/raw-json.ts";
import { blocksOf, isRemark, remarkBlock, saidIn, textBlock, textOf } from "../../protocol/results.ts";
import { isTooHeavy } from "../../protocol/weight.ts";
import { cut } from "./bytes.ts";
import { outline } from "./outline.ts";

export const RESULT_META = "switchboard/result";
/** The model pays for a preview in every later request, so it is short however high the limit. */
const LONGEST_PREVIEW = 4096;

/** `canonical` recurses, and nothing has bounded how deep a result nests. */
const DEEPEST_COMPARED = 256;

const bytesOf = (text = ""): number => Buffer.byteLength(text);

function parsed(text: string): unknown {
  try {
    return /^\s*[[{]/.test(text) && !isTooHeavy(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

const structuredIn = (result: Json): string | undefined =>
  result.value.structuredContent === undefined ? undefined : result.members.get("structuredContent");

const isEqual = (a: string, b: string): boolean =>
  ![a, b].some((json) => nestsDeeperThan(json, DEEPEST_COMPARED)) && canonical(a) === canonical(b);

/** Whether `structuredContent` says what the text does. SDKs wrap what is no object under `result` or `content`. */
function repeats(result: Json, text: string, isJson: boolean): boolean {
  const wrapper = result.object("structuredContent")?.members;
  const wrapped = wrapper?.size === 1 ? (wrapper.get("result") ?? wrapper.get("content")) : undefined;
  return [structuredIn(result), wrapped].some(
    (json) =>
      json !== undefined &&
      (json === text || (json[0] === '"' ? JSON.parse(json) === text : isJson && isEqual(json, text))),
  );
}

/** The text to keep, its value if it is JSON, and else that of a `structuredContent` on its last line. */
function contentOf(result: Json): { text: string; value?: unknown; lastLine?: unknown } {
  const [said, structured] = [saidIn(result), structuredIn(result)];
  const value = parsed(said);
  if (structured === undefined || repeats(result, said, value !== undefined)) return { text: said, value };
  if (said === "") return { text: structured, value: result.value.structuredContent };
  return { text: `${said}\n${oneLine(structured)}`, lastLine: result.value.structuredContent };
}

function preview({ text, value, lastLine }: ReturnType<typeof contentOf>, room: number): string {
  if (bytesOf(text) <= room - 12) return `All of it:\n${text}`;
  const whole = outline(value, room - 32);
  if (whole) return `It is JSON. Its outline:\n${whole}`;
  const last = outline(lastLine, room / 2);
  if (!last) return cut(`It begins:\n${text}`, room);
  const end = `\nIts last line is JSON, which a query reads as JSON.parse(result.split("\\n").at(-1)). Its outline:\n${last}`;
  return cut(cut(`It begins:\n${text.slice(0, text.lastIndexOf("\n"))}`, room - bytesOf(end)) + end, room);
}

const remarksIn = (result: Json): string[] => blocksOf(result).flatMap((one) => (isRemark(one) && textOf(one)) || []);

/** A result's blocks with its remarks cut to `room`, and its text replaced if there is a `text`. */
function rebuilt(result: Json, room: number, text?: string): Json {
  const values = blocksOf(result);
  const first = values.findIndex((block) => textOf(block) !== undefined && !isRemark(block));
  const share = Math.floor(room / remarksIn(result).length) - 1;
  const blocks = (values.length > 0 ? elements(result.members.get("content") ?? "[]") : []).flatMap((block, at) => {
    const own = textOf(values[at]);
    if (own !== undefined && isRemark(values[at])) return cut(own, share) ? remarkBlock(cut(own, share)) : [];
    if (own === undefined || text === undefined) return block;
    return at === first ? textBlock(text) : [];
  });
  if (text !== undefined && first < 0) blocks.unshift(textBlock(text));
  return result.with({ content: `[${blocks.join(",")}]` });
}

/** The text of an embedded resource, which a model reads like any other. An app's page is for the host alone. */
function embeddedText(block: unknown): string {
  const [uri, text] = [dig(block, "resource", "uri"), dig(block, "resource", "text")];
  return typeof text === "string" && !String(uri).startsWith("ui:") ? text : "";
}

/** Makes text blocks of a result's embedded texts, so that they can be kept. */
function unembedded(result: Json): Json {
  const values = blocksOf(result);
  const blocks = elements(result.members.get("content") ?? "[]").flatMap((block, at) => {
    const text = embeddedText(values[at]);
    return text
      ? [textBlock(text), remarkBlock(`It includes the text of ${dig(values[at], "resource", "uri")}`)]
      : block;
  });
  return result.with({ content: `[${blocks.join(",")}]` });
}

/** Gives a result within `limit` bytes. `keep` takes what does not fit, and gives its id if there is room for it. */
export async function shorten(
  result: Json,
  limit: number,
  keep: (bytes: Buffer) => Promise<string | undefined>,
): Promise<Json> {
  const embeddedSize = blocksOf(result).reduce((sum: number, block) => sum + bytesOf(embeddedText(block)), 0);
  const dataSize = bytesOf(saidIn(result)) + bytesOf(structuredIn(result)) + embeddedSize;
  const remarksSize = remarksIn(result).reduce((sum, remark) => sum + bytesOf(remark) + 1, 0);
  if (dataSize + remarksSize <= limit) return result;
  // A script's log is cut before its answer is.
  if (dataSize <= limit) return rebuilt(result, limit - dataSize);
  // Small embedded texts stay where they are.
  if (embeddedSize > limit / 4) return shorten(unembedded(result), limit, keep);

  const content = contentOf(result);
  // Not from Node's pool, whose slabs a small result would keep alive.
  const bytes = Buffer.alloc(bytesOf(content.text), content.text);
  const id = await keep(bytes);
  const notice = id
    ? `This result has ${bytes.length} bytes, too many to show. It is kept for an hour: call read_result with id "${id}" and a query, find or offset.\n`
    : `This result has ${bytes.length} bytes, too many to show or to keep (limits.keptSize). Ask the tool for less.\n`;
  const remarksRoom = Math.min(remarksSize, Math.floor(limit / 4));
  const room = limit - embeddedSize - remarksRoom - bytesOf(notice);
  const text = notice + preview(content, Math.min(room, LONGEST_PREVIEW));
  const meta = result.object("_meta") ?? Json.empty;
  return rebuilt(result, remarksRoom, text).with({
    structuredContent: undefined,
    _meta: meta.with({ [RESULT_META]: quote({ id, size: bytes.length }) }).text,
  });
}
