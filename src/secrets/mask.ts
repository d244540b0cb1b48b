// Masks the gateway's own secrets and well-known token formats, in text and in JSON.
import { elements, Json, type JsonData, mapStrings, members, quoteKey } from "../protocol/json.ts";
import { MASK, type Secrets } from "./secrets.ts";
import { maskTokens, mayHoldToken } from "./token-formats.ts";

/** Escapes under which a secret can be spelt in ways that `Secrets` does not list. */
const HIDING_ESCAPE = /\\[u/\\]/;

/** For logs and records: masks every secret and token, wherever it stands. */
export const maskText = (secrets: Secrets, text: string): string => maskTokens(secrets.mask(text), "***");

/** This much text after a cut is masked too, so that the cut leaves no part of a secret. */
const SECRET_MARGIN = 8 * 1024;

/** At most the first `maxLength` characters, masked. */
export function maskStart(secrets: Secrets, text: string, maxLength: number): string {
  if (text.length <= maxLength) return maskText(secrets, text).slice(0, maxLength);
  const start = maskText(secrets, text.slice(0, maxLength + SECRET_MARGIN));
  const safe = text.length > maxLength + SECRET_MARGIN ? start.slice(0, -SECRET_MARGIN) : start;
  // A slice alone would keep the whole text alive, and that can be megabytes long.
  return structuredClone(safe.slice(0, maxLength));
}

/** What to hide from one reader. */
export interface Masker {
  /** `label` is the key that the text stands under. */
  mask(text: string, label?: string): string;
  /** One quick pass over JSON as it came. It shows that most messages hold no secret, however that is spelt. */
  isClean(json: JsonData): boolean;
}

/** Masks what a server sends a host. `own` has the values that this host may see. */
export function resultMasker(secrets: Secrets, withTokens: boolean, own?: readonly string[]): Masker {
  return {
    mask(text, label) {
      const masked = secrets.maskResult(text, label, own);
      return withTokens ? maskTokens(masked) : masked;
    },
    isClean(json) {
      // Reading bytes as Latin-1 only copies them.
      const text = typeof json === "string" ? json : json.toString(secrets.areAscii ? "latin1" : "utf8");
      return !HIDING_ESCAPE.test(text) && !secrets.isIn(text) && !(withTokens && mayHoldToken(text));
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

/** Masks inside each string and key. Masking the text as a whole could cut across quotes, and change its structure. */
function maskStrings({ mask }: Masker, json: string): string {
  const keys = new Map<string, string>();
  let [label, previous] = ["", ""];
  return mapStrings(json, (text, isKey) => {
    const masked = mask(text, isKey ? "" : label);
    // In `{ "name": "PASSWORD", "value": "…" }`, the name is the string before the key.
    label = !isKey || PROTOCOL_KEYS.has(text) ? "" : /^value$/i.test(text) ? previous : text;
    previous = text.slice(-100);
    if (!isKey || masked === text) return masked;
    // Two keys must not become one.
    if (!keys.has(text)) keys.set(text, keys.size === 0 ? masked : `${masked} (${keys.size + 1})`);
    return keys.get(text) ?? masked;
  });
}

export const maskJson = (masker: Masker, json: string): string =>
  masker.isClean(json) ? json : maskStrings(masker, json);

/** The members that a host sends back to the server, which must get them as it wrote them. */
const HANDLES = ["requestState", "taskId", "elicitationId"];
const MAY_KEEP = new RegExp(`"(?:data|blob|inputRequests|${HANDLES.join("|")})"`);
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
  const data = message.between("", "");
  if (masker.isClean(data)) return message;
  // `message.text` would keep the decoded copy for as long as the message lives.
  const text = data.toString();
  const masked = maskStrings(masker, text);
  if (masked === text) return message;
  // Walking the structure costs several passes more, and matters only where something must be kept.
  return MAY_KEEP.test(text) ? restoreKept(new Json(text), new Json(masked), true) : new Json(masked);
}
