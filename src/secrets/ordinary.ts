// Tells a value that ordinary text could hold from one that can only be a secret. Masking the first kind wherever it
// stands would garble results, and tell the reader what the secret is.
import { SECRET_NAME } from "./patterns.ts";

/** A name that says that its value is a credential. `AUTH_MODE` and `MAX_TOKENS` only speak of one. */
const CREDENTIAL =
  /(key|token|secret|passw(or)?d|passphrase|credentials?|auth|authorization|bearer|cookie|signature|(^|[_.-])(pat|pass|pwd?|sig))[_\d]*$/i;
const DATA_KEY = /(project|space|issue|partition|sort|primary|foreign|range|row|cache|routing|object|s3)[_.-]?key$/i;
/** A name whose value identifies something. Results are full of it, and calls must send it back. */
const IDENTIFIER = /(?<!session)(^|[_.-])(id|name|user|username|email|host|region|bucket|project|tenant|model)$/i;

const WORD = /^(\p{Lu}?\p{Ll}{1,14}|\p{Lu}{1,14}|\p{Lo}{1,8})$/u;
const PERSON = /^\p{Lu}\p{Ll}+( \p{Lu}\p{Ll}+){1,2}$/u;
const SMALL_NUMBER = /^\d{1,8}$/;
/** A word of a name or path, such as `eu`, `west1`, `v2`, `2025` or `userName`. */
const PIECE = /^((\p{Lu}?\p{Ll}{1,15}(\p{Lu}\p{Ll}{2,12}){0,3}|\p{Lu}{1,15}|\p{Lo}+)\d{0,2}|\d{1,5}|\w{0,3})$/u;
/** A site with no password, or the start of a path. */
const PLACE = /^([a-z][a-z\d+]*:\/\/([a-z_]{1,15}@)?[\w.-]*(:\d+)?(?=\/|$)|[~.]{0,2}\/|\w:\\)/i;
const HOST = /^([a-z\d-]+\.)+[a-z]{2,8}(:\d+)?$/;

/** The protocol's words that are more than one plain word. No part of one is masked, whatever the config calls it. */
const PROTOCOL_WORDS = `input_required inputRequests requestState resultType structuredContent isError resource_link
  tool_use tool_result toolUseId mimeType inputSchema outputSchema requestedSchema additionalProperties progressToken
  elicitation/create elicitationId sampling/createMessage roots/list systemPrompt maxTokens modelPreferences
  includeContext stopSequences uriTemplate readOnlyHint destructiveHint idempotentHint openWorldHint cacheScope
  taskId statusMessage createdAt lastUpdatedAt pollIntervalMs lastModified hasMore application/json text/plain
  io.modelcontextprotocol/`;

const isWords = (text: string): boolean => text.split(/[\s._/\\:@,"'{}-]+/).every((piece) => PIECE.test(piece));

/**
 * The steps of a URL's path, and the values of its query, that are neither words nor small numbers. Each may be a token
 * or only an id, so it comes with what stands before it, with and without the host, as its names.
 */
export function opaquePartsOf(url: string): [part: string, names: string[]][] {
  const [, host = "", rest = ""] = /^(?:http|ws)s?:\/\/(?:[^/]*@)?([^/?]+)([^\s#]*)/.exec(url) ?? [];
  return [...rest.matchAll(/[^/?&=]{10,}/g)]
    .filter(([part]) => !isWords(part) && !part.includes("${"))
    .map(({ 0: part, index }) => {
      const before = rest.slice(0, index - 1);
      return [part, [host + before, before.slice(1)].filter(Boolean).map((name) => name.slice(-100))];
    });
}

export const namesCredential = (name: string): boolean => CREDENTIAL.test(name) && !DATA_KEY.test(name);

/** Whether ordinary text could hold this value, which the config has under these names. */
export function isOrdinary(value: string, names: string[]): boolean {
  if ([WORD, PERSON, SMALL_NUMBER].some((form) => form.test(value)) || PROTOCOL_WORDS.includes(value)) return true;
  if (PLACE.test(value)) return isWords(value.replace(PLACE, ""));
  // Under such a name, several words are a passphrase.
  if (names.some(namesCredential)) return false;
  if (value.includes("://") && value.includes("@")) return false;
  if (HOST.test(value)) return true;
  // A setting such as `AUTH_TYPE=api_key` speaks of secrets in both its name and its value.
  if (names.some((name) => SECRET_NAME.test(name))) return isWords(value);
  if (names.some((name) => IDENTIFIER.test(name))) return true;
  return isWords(value) && !(names.length > 0 && /secret|token|passw|\bkey\b/i.test(value));
}
