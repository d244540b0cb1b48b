// Makes an HTTP response into a tool's result.

import { isUtf8 } from "node:buffer";
import { STATUS_CODES } from "node:http";
import { isTooLargeQuoted } from "../../lib/quoted-size.ts";
import { MAX_MESSAGE_BYTES, TOO_HEAVY, textBytes } from "../../protocol/bounds.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { type Json, quote } from "../../protocol/json.ts";
import { remarkBlock, resultOf, textBlock } from "../../protocol/results.ts";
import { BYTES, baseType, isText } from "./api.ts";
import type { ApiResponse, FixedQuery } from "./client.ts";

/** Shown for a response to HEAD, which has no body. */
const HEAD_HEADERS = ["content-type", "content-length", "last-modified", "etag"];
const PAGES = ["next", "prev", "previous", "first", "last"];

const tooHeavy = (): GatewayError => new GatewayError("limit", `its reply ${TOO_HEAVY}`);

/** The body, if it is text. Bytes that its charset cannot hold are not text, and would be lost as such. */
function decodeText(body: Buffer, contentType: string): string | undefined {
  const [, charset] = /;\s*charset="?([\w-]+)/i.exec(contentType) ?? [];
  const isBinary = /^(image|audio|video|font)\/|\/(octet-stream|pdf)$/.test(baseType(contentType));
  if (!isText(contentType) && (isBinary || !isUtf8(body) || body.includes(0))) return undefined;
  try {
    return new TextDecoder(charset, { fatal: true }).decode(body);
  } catch {
    return undefined;
  }
}

function binaryBlock({ body, url }: ApiResponse, contentType: string): string {
  if ((body.length * 4) / 3 > MAX_MESSAGE_BYTES) throw tooHeavy();
  const [mimeType, data] = [baseType(contentType) || BYTES, body.toString("base64")];
  if (mimeType.startsWith("image/")) return quote({ type: "image", data, mimeType });
  return quote({ type: "resource", resource: { uri: url.origin + url.pathname, mimeType, blob: data } });
}

/** The links to other pages in a `Link` header. Each relation counts once, as each link may repeat the request's URL. */
function pageLinks(header: string): { relation: string; address: string }[] {
  const links = [...header.matchAll(/<([^<>]*)>([^<]*)/g)].flatMap(([, address = "", parameters = ""]) => {
    const [, quoted, bare = ""] = /;\s*rel\s*=\s*(?:"([^"]*)"|(\w+))/i.exec(parameters) ?? [];
    const relations = (quoted ?? bare).toLowerCase().split(" ");
    return relations.filter((relation) => PAGES.includes(relation)).map((relation) => ({ relation, address }));
  });
  return [...new Map(links.map((link) => [link.relation, link])).values()];
}

/** What the headers say that a model can act on. */
function headerRemarks({ headers, url }: ApiResponse, query: FixedQuery): string[] {
  const line = (label: string, address: string): string[] =>
    URL.canParse(address, url.href) ? [`${label}: ${query.show(new URL(address, url))}`] : [];
  const pages = pageLinks(String(headers.link ?? "")).flatMap(({ relation, address }) => line(relation, address));
  return [
    ...(pages.length > 0 ? ["Other pages (call again with their parameters):", ...pages] : []),
    ...(headers.location ? line("Location", headers.location) : []),
    ...(headers["retry-after"] ? [`Retry-After: ${headers["retry-after"]}`] : []),
  ];
}

export function toResult(method: string, response: ApiResponse, query: FixedQuery): Json {
  const { status, headers, body } = response;
  const contentType = headers["content-type"] ?? "";
  const statusLine = `HTTP ${status} ${STATUS_CODES[status] ?? ""}`.trim();
  const text = body.length === 0 ? "" : decodeText(body, contentType);
  if (text && isTooLargeQuoted(text, MAX_MESSAGE_BYTES)) throw tooHeavy();
  const blocks = text === undefined ? [binaryBlock(response, contentType)] : [];
  const notes = [...headerRemarks(response, query), ...(response.remark ? [response.remark] : [])];
  // A write does not follow a 307 or 308, and these mean that it was not carried out.
  const isError = status >= 400 || status === 307 || status === 308;
  if (isError) blocks.unshift(textBlock(text ? `${statusLine}\n${query.mask(text)}` : statusLine));
  else if (text) blocks.push(textBlock(status >= 300 ? query.mask(text) : text));
  if (!isError && (text === "" || status >= 300)) {
    const said = method === "HEAD" ? HEAD_HEADERS.filter((name) => headers[name]) : [];
    notes.unshift(statusLine, ...said.map((name) => `${name}: ${headers[name]}`));
  }
  const result = resultOf(notes.length > 0 ? [...blocks, remarkBlock(notes.join("\n"))] : blocks, isError);
  if (result.text.length * 2 > MAX_MESSAGE_BYTES && textBytes(result.text) > MAX_MESSAGE_BYTES) throw tooHeavy();
  return result;
}
