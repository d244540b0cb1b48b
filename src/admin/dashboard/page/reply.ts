// A tool's reply. No member of it is trusted to have the shape that the protocol gives it.
import type { ReplyReport } from "../../reports.ts";
import { cacheBadge } from "./calls.ts";
import { h } from "./dom.ts";
import { amount, duration, isObject, parseExactly, pretty } from "./format.ts";

/** Laying out megabytes of text would freeze the page. */
const SHOWN_CHARACTERS = 100_000;

function textBlock(text: string): HTMLElement {
  const block = h("pre", { tabIndex: 0 }, text.slice(0, SHOWN_CHARACTERS));
  if (text.length <= SHOWN_CHARACTERS) return block;
  const showAll = (): void => {
    block.textContent = text;
    more.remove();
  };
  const more = h("button", { onclick: showAll }, `Show all ${amount(text.length)} characters`);
  return h("div", "stack", block, h("div", "", more));
}

/** Text under a heading, made when it is first opened. */
export function folded(title: string, text: () => string): HTMLElement {
  const details = h("details", "folded", h("summary", "", title));
  details.addEventListener("toggle", () => details.append(textBlock(text())), { once: true });
  return details;
}

/** Many tools answer with JSON on one line. */
function readable(text: string): string {
  try {
    return /^[[{].*$/.test(text) ? pretty(parseExactly(text)) : text;
  } catch {
    return text;
  }
}

/** Links stay text too: following one is the reader's own decision. */
function contentBlock(block: unknown): HTMLElement {
  const { type, text, data, mimeType, resource } = isObject(block) ? block : {};
  if (typeof text === "string") return textBlock(readable(text));
  if (typeof data === "string" && typeof mimeType === "string" && /^(image|audio)\/[\w.+-]+$/.test(mimeType)) {
    const src = `data:${mimeType};base64,${data}`;
    return type === "audio" ? h("audio", { src, controls: true }) : h("img", { src, alt: "The tool's image" });
  }
  if (isObject(resource) && typeof resource.text === "string") {
    return h("div", "stack", h("code", "quiet", pretty(resource.uri)), textBlock(resource.text));
  }
  return textBlock(pretty(block));
}

export function replyView({ kind, text, ms, cache }: ReplyReport): HTMLElement[] {
  const body = parseExactly(text);
  const { content, structuredContent, isError } = isObject(body) ? body : {};
  const failure = kind === "error" ? "Error" : isError === true && "Tool error";
  const state = h("span", `state ${failure ? "failed" : "ready"}`, failure || "Result");
  const blocks = Array.isArray(content) ? content.map(contentBlock) : [];
  return [
    h("div", "actions", state, h("span", "quiet", duration(ms)), cacheBadge(cache)),
    ...(blocks.length > 0 ? blocks : [textBlock(pretty(structuredContent ?? body))]),
    folded("Whole reply as JSON", () => pretty(body)),
  ];
}
