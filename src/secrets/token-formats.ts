import { MASK, type Span } from "./secrets.ts";

export const KEY_HEADER = /-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----/;
/** A header, all up to the next dashes, and the footer if they begin one. */
const KEY_BLOCK = new RegExp(`(${KEY_HEADER.source})((?:(?!-----).){0,20000})(-{5,6}END [A-Z\\d ]{0,40}-----)?`, "gs");
/** In order: an escaped line break, a field above the key, a line of the key, and a short word. */
const KEY_PART =
  /\\[rnt]|(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\]{0,100}|((?:[A-Za-z\d+/=]|\\\/){32,})|([A-Za-z\d+/=]+)/g;

/**
 * Replaces each private key, also one that was cut short or whose lines are numbered or quoted. It ends where prose
 * begins, so a header that no base64 follows hides nothing.
 */
const replaceKeys = (text: string, replacement: string): string =>
  text.replace(KEY_BLOCK, (block, header: string, body: string, footer?: string) => {
    let [end, words] = [0, 0];
    for (const { 1: line, 2: word = "", index } of body.matchAll(KEY_PART)) {
      if (line && words === 0) end = index + line.length;
      // A key's last line is short, and PGP adds a checksum.
      else if ((line || /[A-Za-z]/.test(word)) && ++words > 2) break;
    }
    if (end === 0) return block;
    const length = footer && words <= 2 ? block.length : header.length + end;
    return replacement + block.slice(length);
  });

/**
 * Credentials that their issuers mark with a prefix, so that they can be found with few false alarms.
 * A rule on entropy would also flag every commit hash and id.
 */
const FORMATS = [
  // GitHub, GitLab and Slack
  /gh[opsur]_[A-Za-z0-9]{36,}/,
  /github_pat_\w{22,}/,
  /glpat-[\w-]{20,}/,
  /xox[abeoprs]-\d[A-Za-z0-9-]{9,}/,
  /xapp-\d-[A-Za-z0-9-]{10,}/,
  /hooks\.slack\.com\/services\/[\w/]{20,}/,
  // AWS and Google
  /A[KS]IA[A-Z2-7]{16}\b/,
  // Not deep in base64, where these four letters turn up by chance. The letter of an escape such as `\n` is no base64
  /AIza(?<!(?<!\\)[A-Za-z0-9+/]{44})[\w-]{35}/,
  /ya29\.[\w-]{30,}/,
  // Anthropic, OpenAI and Hugging Face. After a vowel, `sk` ends a word, as in `task-` and a commit's hash
  /sk-(?<![aeiou]sk-)(?:ant|proj|svcacct|admin)-[\w-]{20,}/,
  /sk-(?<![aeiou]sk-)[A-Za-z0-9]{40,}/,
  /hf_[A-Za-z]{34}/,
  // Stripe, npm, PyPI and SendGrid
  /[sr]k_(?<![aeiou].k_)(?:live|test)_[A-Za-z0-9]{16,}/,
  /npm_[A-Za-z0-9]{36}/,
  /pypi-AgE[\w-]{50,}/,
  /SG\.[\w-]{22}\.[\w-]{43}/,
];

const TOKENS = new RegExp(FORMATS.map(({ source }) => source).join("|"), "g");

/** Each format's prefix, found by its rarest character. That takes a third of the time, and most text has none. */
const PREFIXES =
  /[_.\-I](?<=gh[opsur]_|github_|glpat-|xox[abeoprs]-|xapp-|hooks\.|A[KS]?I|ya29\.|sk-|hf_|[sr]k_|npm_|pypi-|SG\.|-----)/;

export const maskTokens = (text: string, replacement = MASK): string =>
  PREFIXES.test(text) ? replaceKeys(text, replacement).replace(TOKENS, replacement) : text;

/** Where JSON may hold a token. Only decoding shows where a private key ends, so with one that is all of the text. */
export function findTokens(json: string): Span[] {
  if (!PREFIXES.test(json)) return [];
  if (KEY_HEADER.test(json)) return [[0, json.length]];
  return Array.from(json.matchAll(TOKENS), ({ 0: token, index }) => [index, index + token.length]);
}

/** The commonest tokens, by their start alone. A value that a user typed can bear more false alarms than a result. */
const KNOWN_TOKEN =
  /\b(?:gh[opsu]_|github_pat_|glpat-|xox[abp]-|[sr]k[-_](?:live|test|proj|ant)?[-_]?(?=\w{20}))[\w-]{16,}/g;

/** The tokens in a value of a config, which give themselves away under any name. */
export function tokensIn(text: string): string[] {
  const tokens: string[] = [KNOWN_TOKEN, TOKENS].flatMap((format) => text.match(format) ?? []);
  return [...tokens, ...(text.match(KEY_BLOCK) ?? []).filter((block) => replaceKeys(block, "") !== block)];
}
