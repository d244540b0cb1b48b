// Shows a server's result or error, and text of any length. No member of a reply is trusted to have the shape that
// the protocol gives it.
import { announce, type Child, h } from "./dom.ts";
import { amount, isObject } from "./format.ts";
import { elements, indent, members, stringIn, syntaxError } from "./json.ts";

const BLOCKS_AT_ONCE = 50;

const words = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);

const button = (label: string, onclick: () => unknown): HTMLElement => h("button", { type: "button", onclick }, label);

const framed = (label: string, body: HTMLElement, ...actions: HTMLElement[]): HTMLElement =>
  h("div", "block", h("div", "bar", h("span", "quiet", label), ...actions), body);

/** By subtype, the extensions that are not the subtype itself. */
const EXTENSIONS = new Map([
  ["plain", "txt"],
  ["markdown", "md"],
  ["javascript", "js"],
  ["mpeg", "mp3"],
  ["gzip", "gz"],
  ["msword", "doc"],
  ["vnd.ms-excel", "xls"],
  ["vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"],
  ["vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"],
  ["vnd.openxmlformats-officedocument.presentationml.presentation", "pptx"],
]);

/** The resource's own name if it has an extension, and else one that fits its type. */
function fileName(uri = "", mimeType = ""): string | undefined {
  const own = /\/\/.*\/(\w[\w .-]*\.[a-z]\w{0,7})$/i.exec(
    uri
      .replace(/[?#].*/s, "")
      .slice(0, 2000)
      .replaceAll("%20", " "),
  );
  const subtype = /\/(?:x-)?([\w.-]+)/.exec(mimeType.toLowerCase())?.[1] ?? "";
  const extension = EXTENSIONS.get(subtype) ?? /^\w{2,7}$/.exec(subtype)?.[0];
  return own?.[1] ?? (extension && `result.${extension}`);
}

function binary(data: string, mimeType = "binary data", uri?: string): HTMLElement {
  const kind = /^(image|audio)\/[\w.+-]+(;[\w ;=.-]*)?$/.exec(mimeType.toLowerCase())?.[1];
  const src = `data:${mimeType};base64,${data}`;
  const bytes = (): BlobPart => Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));
  const save = (): void => download(bytes(), fileName(uri, mimeType) ?? "result.bin");
  const body =
    kind === "image"
      ? h("img", { src, alt: "The tool's image" })
      : kind === "audio"
        ? h("audio", { src, controls: true })
        : h("p", "quiet", `About ${amount(Math.floor(data.length * 0.75))} bytes`);
  const label = uri ? `${uri} · ${mimeType}` : mimeType;
  return framed(label, h("div", { className: "media", tabIndex: 0 }, body), button("Download", save));
}

/** A link stays text: following one is the reader's own decision. */
function link({ title, name, uri, description }: Record<string, unknown>): HTMLElement {
  const lines = [
    h("strong", "", words(title ?? name)),
    h("code", "", words(uri)),
    h("span", "quiet", words(description)),
  ];
  return framed("Link", h("div", "media link", ...lines));
}

function contentBlock(json: string): HTMLElement {
  const parsed: unknown = JSON.parse(json);
  const block = isObject(parsed) ? parsed : {};
  const { text, data, blob = data, mimeType, uri } = isObject(block.resource) ? block.resource : block;
  if (typeof text === "string")
    return textBlock(text, { label: words(uri), file: fileName(words(uri), words(mimeType)) });
  if (typeof blob === "string") return binary(blob, words(mimeType), words(uri));
  return block.type === "resource_link" ? link(block) : textBlock(json);
}

function blockList(blocks: string[]): HTMLElement {
  const list = h("div", "stack");
  const more = h("button", { type: "button", hidden: blocks.length <= BLOCKS_AT_ONCE, onclick: extend });
  function extend(): void {
    const from = list.childElementCount;
    list.append(...blocks.slice(from, from + BLOCKS_AT_ONCE).map(contentBlock));
    const left = blocks.length - list.childElementCount;
    more.textContent = left > 0 ? `Show more: ${amount(left)} blocks are left` : "All blocks are shown";
    more.ariaDisabled = String(left === 0);
  }
  extend();
  return h("div", "stack", list, blocks.length > BLOCKS_AT_ONCE && h("div", "", more));
}

function errorView(error: Map<string, string>): Child[] {
  const data = error.get("data");
  return [
    h("p", "notice failed", stringIn(error.get("message")), h("code", "quiet", ` (code ${error.get("code")})`)),
    data !== undefined && textBlock(stringIn(data) ?? data, { label: "Data" }),
  ];
}

export function replyView(json: string, isError: boolean): HTMLElement {
  const body = members(json);
  const blocks = elements(body.get("content") ?? body.get("contents"));
  const structured = body.get("structuredContent");
  const shown = isError
    ? errorView(body)
    : blocks.length > 0
      ? [blockList(blocks), structured !== undefined && folded("Structured content", structured)]
      : [textBlock(structured ?? json)];
  return h("div", "stack", ...shown, folded("Whole reply as JSON", json));
}

const FIRST_CHARACTERS = 20_000;
const PIECE_CHARACTERS = 10_000;

/** The browser lays out only the pieces in view. Megabytes in one piece would freeze the page. */
function pieces(text: string): HTMLElement[] {
  if (text.length <= FIRST_CHARACTERS) return [h("span", "", text)];
  const all: HTMLElement[] = [];
  for (let start = 0; start < text.length; ) {
    const longest = text.slice(start, start + PIECE_CHARACTERS).replace(/[\ud800-\udbff]$/, "") || text.slice(start);
    const isLast = start + longest.length === text.length;
    const piece = (!isLast && longest.slice(0, longest.lastIndexOf("\n") + 1)) || longest;
    all.push(h("span", "piece", piece));
    start += piece.length;
  }
  return all;
}

export async function copy(text: string, shownIn: Element, what: string): Promise<void> {
  try {
    await navigator.clipboard.writeText(text);
    announce(`Copied ${what}`);
  } catch {
    // Browsers offer the clipboard only on loopback and over HTTPS.
    getSelection()?.selectAllChildren(shownIn);
    announce("Selected what is shown: press Ctrl+C or ⌘+C to copy it");
  }
}

function download(content: BlobPart, name: string): void {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

interface BlockOptions {
  label?: string;
  /** The name that it is downloaded under. */
  file?: string;
  /** Keeps the escapes in JSON's strings, in place of showing their lines. */
  isExact?: boolean;
}

/** Arguments that history had to cut are a string with their beginning. */
export const argumentsBlock = (json: string): HTMLElement =>
  textBlock(stringIn(json) ?? json.replaceAll("\n", " "), { label: "Arguments", file: "arguments.json" });

/** JSON on one line is shown indented. What is copied or downloaded is always the text as it came. */
export function textBlock(text: string, { label, file, isExact }: BlockOptions = {}): HTMLElement {
  const isJson = /^\s*[[{]/.test(text) && syntaxError(text) === undefined;
  const shown = isJson && !text.trim().includes("\n") ? indent(text, isExact ? "editing" : "reading") : text;
  const pre = h("pre", { tabIndex: 0 }, shown.slice(0, FIRST_CHARACTERS));
  const showAll = `Show all ${amount(text.length)} characters`;
  // One button both shows and hides, so that it keeps the focus.
  const more = h("button", { type: "button", hidden: shown.length <= FIRST_CHARACTERS }, showAll);
  more.addEventListener("click", () => {
    const isShort = more.textContent === showAll;
    pre.replaceChildren(...pieces(isShort ? shown : shown.slice(0, FIRST_CHARACTERS)));
    more.textContent = isShort ? "Show less" : showAll;
  });
  const copyIt = button("Copy", () => copy(text, pre, "the text"));
  const saveIt = button("Download", () => download(text, file ?? (isJson ? "result.json" : "result.txt")));
  return framed(label ?? (isJson ? "JSON" : "Text"), pre, more, copyIt, saveIt);
}

/** Text under a heading, made when it is first opened. */
export function folded(title: string, text: string): HTMLElement {
  const details = h("details", "folded", h("summary", "", title));
  details.addEventListener("toggle", () => details.append(textBlock(text, { isExact: true })), { once: true });
  return details;
}
