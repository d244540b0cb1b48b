// Masks the gateway's own secrets and well-known token formats in JSON. The JSON is searched as it is written, and only
// the text around each find is decoded, masked and written again.
import { elements, Json, type JsonData, members, quoteKey } from "../protocol/json.ts";
import { MASK, type Secrets, type Span } from "./secrets.ts";
import { findTokens, maskTokens } from "./token-formats.ts";

/** `\u` and `\/` can spell a secret in ways that `Secrets` does not list. After just two backslashes, they are text. */
const HIDING_ESCAPE = /\\[u/](?<!(?<!\\)\\\\.)/;
/** How much text on each side of a find is decoded with it. The name before a value fits, even if it is all escapes. */
const CONTEXT = 512;

/** What to hide from one reader. */
export interface Masker {
  /** `label` is the key that the text stands under. */
  mask(text: string, label?: string): string;
  /** Where JSON may hold a secret, however that is spelt. Of bytes, the places are right only if all are ASCII. */
  find(json: JsonData): Span[];
}

/** Masks what a server sends a host. `own` has the values that this host may see. */
export function resultMasker(secrets: Secrets, withTokens: boolean, own?: readonly string[]): Masker {
  return {
    mask(text, label) {
      const masked = secrets.maskResult(text, label, own);
      return withTokens ? maskTokens(masked) : masked;
    },
    find(json) {
      // Reading bytes as Latin-1 only copies them.
      const text = typeof json === "string" ? json : json.toString(secrets.areAscii ? "latin1" : "utf8");
      if (HIDING_ESCAPE.test(text)) return [[0, text.length]];
      return secrets.findIn(text, CONTEXT).concat(withTokens ? findTokens(text) : []);
    },
  };
}

/** Masks arguments or a result for history. They get the full mask, as a call can be run again from there. */
export const recordMasker = (secrets: Secrets): Masker => ({
  ...resultMasker(secrets, true),
  mask: (text) => maskTokens(secrets.mask(text, MASK)),
});

/** The protocol gives these keys their meaning, even if a variable has the same name. */
const PROTOCOL_KEYS = new Set(["type", "resultType", "role", "method", "mode", "status", "action", "level", "format"]);

/** The members that a host sends back to the server, which must get them as it wrote them. */
const HANDLES = ["requestState", "taskId", "elicitationId"];
const MAY_BE_KEPT = new Set(["data", "blob", ...HANDLES]);

/** A string can be cut after these, as no token, escape or surrogate pair goes on there. */
const DELIMITERS = new Set<string | undefined>(' ",');

/** Widens each span by its context, up to a delimiter. They are given in order, and those that meet as one. */
function withContext(json: string, found: Span[]): Span[] {
  const spans: Span[] = [];
  for (const [start, end] of found.sort(([a], [b]) => a - b)) {
    const last = spans.at(-1);
    const floor = last?.[1] ?? 0;
    let [from, to] = [Math.max(start - CONTEXT, floor), Math.max(end + CONTEXT, floor)];
    while (from > floor && !DELIMITERS.has(json[from - 1])) from--;
    while (to < json.length && !DELIMITERS.has(json[to - 1])) to++;
    if (last && from === floor) last[1] = to;
    else spans.push([from, to]);
  }
  return spans;
}

/** A stretch of a string. It is bounded, as the engine keeps a record of each escape that it has passed. */
const IN_STRING = /[^"\\]*(?:\\.[^"\\]*){0,4096}/sy;

/** JSON as text has a quote every few characters, and a pattern passes those twice as fast as `indexOf` does. */
function closingQuote(json: string, start: number): number {
  const first = json.indexOf('"', start);
  if (json[first - 1] !== "\\") return first < 0 ? json.length : first;
  let at = start;
  for (let from = -1; at > from; at = IN_STRING.lastIndex) {
    from = IN_STRING.lastIndex = at;
    IN_STRING.test(json);
  }
  return at;
}

const decode = (written: string): string => (written.includes("\\") ? JSON.parse(`"${written}"`) : written);
const BEFORE_COLON = /\s*:/y;

/** The name of a value under `key`. In `{ "name": "PASSWORD", "value": "…" }`, that is the string before the key. */
function labelOf(key: string, beforeKey: string): string {
  if (PROTOCOL_KEYS.has(key)) return "";
  return /^value$/i.test(key) ? decode(beforeKey).slice(-100) : key;
}

/**
 * Masks inside each string and key that a find touches. Masking the text as a whole could cut across quotes, and change
 * its structure. `mayHaveLost` is set if it has masked something that `restoreKept` may have to put back.
 */
function maskStrings({ mask }: Masker, json: string, found: Span[]): { text: string; mayHaveLost: boolean } {
  const keys = new Map<string, string>();
  function maskKey(key: string): string {
    const masked = mask(key);
    // Two keys must not become one.
    if (masked !== key && !keys.has(key)) keys.set(key, keys.size === 0 ? masked : `${masked} (${keys.size + 1})`);
    return keys.get(key) ?? key;
  }

  let [out, copied, mayHaveLost] = ["", 0, false];
  // These are as they are written. `key` is empty unless it is the string just before this one.
  let [previous, key, beforeKey] = ["", "", ""];
  function maskParts(parts: Span[], isKey: boolean): void {
    const name = decode(key);
    const label = labelOf(name, beforeKey);
    for (const [from, to] of parts) {
      const text = decode(json.slice(from, to));
      const masked = isKey ? maskKey(text) : mask(text, label);
      if (masked === text) continue;
      [out, copied] = [out + json.slice(copied, from) + JSON.stringify(masked).slice(1, -1), to];
      mayHaveLost ||= isKey || MAY_BE_KEPT.has(name);
    }
  }

  const spans = withContext(json, found).values();
  let span = spans.next().value;
  for (let start = json.indexOf('"') + 1, end = 0; span && start > 0; start = json.indexOf('"', end + 1) + 1) {
    end = closingQuote(json, start);
    BEFORE_COLON.lastIndex = end + 1;
    const isKey = BEFORE_COLON.test(json);
    const parts: Span[] = [];
    for (; span && span[0] < end; span = spans.next().value) {
      if (span[1] > start) parts.push([Math.max(span[0], start), Math.min(span[1], end)]);
      // The rest of this span is for the strings that follow.
      if (span[1] > end) break;
    }
    // A key is masked whole, so that its number can follow it.
    if (parts.length > 0) maskParts(isKey ? [[start, end]] : parts, isKey);
    [beforeKey, previous] = [previous, json.slice(start, end)];
    key = isKey ? previous : "";
  }
  return { text: out + json.slice(copied), mayHaveLost };
}

export const maskJson = (masker: Masker, json: string): string => maskStrings(masker, json, masker.find(json)).text;

/** The members that hold the protocol's own objects. Anywhere else, `data` and `blob` are ordinary text. */
const NESTED = ["content", "contents", "messages", "resource", "result", "params"];

function isKept({ value }: Json, key: string, isTop: boolean): boolean {
  if (typeof value[key] !== "string") return false;
  if (key === "data") return value.type === "image" || value.type === "audio";
  return key === "blob" ? "uri" in value : isTop && HANDLES.includes(key);
}

/** Puts back into `masked` the handles and binary data of `given`, which has the same structure. */
function restoreKept(given: Json, masked: Json, isTop: boolean): Json {
  let restored = masked;
  for (const [key, text] of given.members) {
    const hidden = masked.members.get(key);
    if (hidden === undefined || hidden === text) continue;
    if (isKept(given, key, isTop)) restored = restored.with({ [key]: text });
    else if (NESTED.includes(key)) restored = restored.with({ [key]: restoreIn(text, hidden, key === "params") });
    else if (isTop && key === "inputRequests" && given.object(key)) {
      const questions = [...members(hidden).values()];
      const asked = [...members(text)].map(
        ([id, one], at) => `${quoteKey(id)}:${restoreIn(one, questions[at] ?? "null", false)}`,
      );
      restored = restored.with({ [key]: `{${asked}}` });
    }
  }
  return restored;
}

function restoreIn(given: string, masked: string, isTop: boolean): string {
  if (given === masked || given[0] !== masked[0]) return masked;
  if (given[0] === "{") return restoreKept(new Json(given), new Json(masked), isTop).text;
  if (given[0] !== "[") return masked;
  const items = elements(given);
  // The protocol has no list of lists.
  return `[${elements(masked).map((item, at) => (item[0] === "{" ? restoreIn(items[at] ?? "", item, false) : item))}]`;
}

/**
 * Masks a result, an error, or the `params` of a notification or question, but not its handles or binary data.
 * A message with no secret is given back as it is, so a large one stays bytes.
 */
export function maskMessage(masker: Masker, message: Json): Json {
  const data = message.toData();
  const found = masker.find(data);
  if (found.length === 0) return message;
  // `message.text` would keep the decoded copy for as long as the message lives.
  const given = data.toString();
  const { text, mayHaveLost } = maskStrings(masker, given, given.length === data.length ? found : masker.find(given));
  if (text === given) return message;
  // Walking the structure costs several passes more.
  return mayHaveLost ? restoreKept(new Json(given), new Json(text), true) : new Json(text);
}
