// The secrets that the gateway knows of, and the search that finds them in text.

/** The part of the mask that survives URL encoding and Markdown. It is in pieces so that a model can edit this file. */
export const MASK_WORD = ["SWITCHBOARD", "MASKED"].join("-");
/** Stands for a secret in text that may be sent back. Logs and the gateway's errors have a plain `***`. */
export const MASK = `***${MASK_WORD}***`;

/** A shorter value is a secret only if it has a credential's name. */
export const MIN_LENGTH = 6;
/** How many secrets are kept for one login: its client's secret, and the tokens of its last several refreshes. */
const MAX_RECENT = 16;

const unicodeEscape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);

/**
 * A secret as programs print it: plain, in a URL or form, and in the JSON of JavaScript, Go, Python and PHP. Each is
 * also given as it stands in a message, so that a message can be searched without being decoded.
 */
function spellingsOf(secret: string): string[] {
  const json = inJson(secret);
  const form = new URLSearchParams({ "": secret }).toString().slice(1);
  return [
    secret,
    form,
    form.replaceAll("+", "%20"),
    // The buffer replaces a lone surrogate, on which `encodeURIComponent` would throw.
    encodeURIComponent(Buffer.from(secret).toString()),
    json,
    json.replace(/[&<>]/g, unicodeEscape),
    json.replace(/[\u0080-\uffff]/g, unicodeEscape),
    json.replaceAll("/", "\\/"),
  ].flatMap((spelling) => (spelling.includes("\\") ? [spelling, inJson(spelling)] : spelling));
}

/** The secrets that ordinary text could hold, each with the names that it has in the config. */
export type OrdinarySecrets = ReadonlyMap<string, readonly string[]>;

/** How far before a value its name is looked for. */
const NAME_REACH = 160;
/** What stands between a name and its value: `=`, `": "`, ` is `, `: Bearer ` or `", "value": "`. */
const AFTER_NAME = /^(?:[^\p{L}\p{N}]{1,40}(?:value|is|bearer|token))?[^\p{L}\p{N}]{1,40}$/u;

/** Whether the text from `start` to `end` is a whole value that follows one of `names`, or is a URL's password. */
function isNamed(names: readonly string[], text: string, start: number, end: number, label: string): boolean {
  if (/[\p{L}\p{N}]/u.test(text[end] ?? "")) return false;
  const near = start < NAME_REACH ? `${label}:${text.slice(0, start)}` : text.slice(start - NAME_REACH, start);
  if (text[end] === "@" && /:\\*\/\\*\/[^\s/:]*:$/.test(near)) return true;
  // The text may be JSON, where a line break is spelt with a letter.
  const before = near.replace(/\\[nrt]/g, " ").toLowerCase();
  return names.some((name) => {
    const at = before.lastIndexOf(name.toLowerCase());
    return at >= 0 && !/[a-z\d]/.test(before[at - 1] ?? "") && AFTER_NAME.test(before.slice(at + name.length));
  });
}

/** Whether a word or number is only a part of a longer one, as `test` is of `latest`. An escape or flag may precede it. */
function isFragment(text: string, start: number, end: number): boolean {
  const before = text.slice(Math.max(start - 6, 0), start);
  const previous = /(\\[a-z]|\\u\w{4}|%\w\w|\[[\d;]*m|(^|\s)-\w)$/.test(before) ? "" : before.slice(-1);
  const own = text.slice(start, end);
  return [previous + own, own + (text[end] ?? "")].some((run) => run !== own && /^(\p{Lu}?\p{Ll}+|\d+)$/u.test(run));
}

export type Span = [start: number, end: number];

interface Index {
  spellings: StringSet;
  /** The names of each spelling that ordinary text could hold. */
  names: OrdinarySecrets;
  isAscii: boolean;
}

/** Hides the secrets that it has been told of, at a cost that does not depend on their number. */
export class Secrets {
  /** Each has its names if ordinary text could hold it. */
  #lasting = new Map<string, readonly string[] | undefined>();
  /** By owner, the oldest first. */
  #recent = new Map<string, Set<string>>();
  /** Built at the first use after a change. */
  #built: Index | undefined;
  /** How many displaced secrets the index still has. */
  #displaced = 0;

  /** These stay hidden for good, as a draining server may still print those of an earlier config. */
  add(secrets: Iterable<string>, ordinary?: OrdinarySecrets): void {
    for (const secret of secrets) {
      const names = ordinary?.get(secret);
      if (names || !this.#lasting.has(secret) || this.#lasting.get(secret)) this.#built = undefined;
      this.#lasting.set(secret, names);
    }
  }

  /** Adds secrets that are often replaced, such as tokens. Only newer ones of the same owner displace them. */
  rotate(owner: string, secrets: string[]): void {
    const known = this.#recent.get(owner) ?? new Set();
    const all = [...[...known].filter((secret) => !secrets.includes(secret)), ...secrets];
    this.#recent.set(owner, new Set(all.slice(-MAX_RECENT)));
    // With thousands of logins, building the index anew for each token would hold up calls and fill the heap.
    this.#displaced += Math.max(all.length - MAX_RECENT, 0);
    const fresh = secrets.filter((secret) => !known.has(secret));
    if (this.#displaced >= this.#recent.size || !fresh.every((secret) => this.#extend(secret))) this.#built = undefined;
  }

  /** Adds a secret to the index that is built. Says false if it must be built anew for that. */
  #extend(secret: string): boolean {
    const index = this.#built;
    if (!index || secret.length < MIN_LENGTH || Buffer.byteLength(secret) !== secret.length) return false;
    return spellingsOf(secret).every((spelling) => !index.names.has(spelling) && index.spellings.add(spelling));
  }

  /** For logs, history and errors: masks each secret wherever it stands, but a very short one not inside a longer word. */
  mask(text: string, replacement = "***"): string {
    const isSecret = (start: number, end: number): boolean =>
      end - start >= MIN_LENGTH || !isFragment(text, start, end);
    return this.#index.spellings.replaceIn(text, replacement, isSecret);
  }

  /**
   * For what a model or an approver reads: a secret that ordinary text could hold is masked only after its name or as
   * a URL's password. `label` is the key that the text stands under, and `own` has values that the reader may see.
   */
  maskResult(text: string, label = "", own: readonly string[] = []): string {
    const { spellings, names } = this.#index;
    let spared: string[] | undefined;
    return spellings.replaceIn(text, MASK, (start, end) => {
      const found = text.slice(start, end);
      const ownNames = names.get(found);
      if (ownNames && !isNamed(ownNames, text, start, end, label)) return false;
      spared ??= own.flatMap(spellingsOf);
      return !spared.some((value) => value.includes(found));
    });
  }

  /** Where a secret stands in the text, in a spelling that is known. Those less than `gap` apart are given as one. */
  findIn(text: string, gap: number): Span[] {
    return this.#index.spellings.findIn(text, gap);
  }

  /** If so, UTF-8 can be searched without being decoded. */
  get areAscii(): boolean {
    return this.#index.isAscii;
  }

  get #index(): Index {
    if (this.#built) return this.#built;
    this.#displaced = 0;
    const all = new Map(this.#lasting);
    for (const recent of this.#recent.values()) for (const secret of recent) all.set(secret, undefined);
    const anywhere = new Set<string>();
    const names = new Map<string, readonly string[]>();
    for (const [secret, own] of all) {
      if (secret.length < (own ? GRAM : MIN_LENGTH)) continue;
      for (const spelling of spellingsOf(secret)) own ? names.set(spelling, own) : anywhere.add(spelling);
    }
    for (const spelling of anywhere) names.delete(spelling);
    const isAscii = [...all.keys()].every((secret) => Buffer.byteLength(secret) === secret.length);
    this.#built = { spellings: new StringSet([...anywhere, ...names.keys()]), names, isAscii };
    return this.#built;
  }
}

/** The filter looks at this many characters at a time. */
const GRAM = 4;
/** One bit of a filter's byte stands for each step of a stride. */
const MAX_STRIDE = 8;
const FILTER_BITS = 18;

/** A node of a radix tree: the characters that all strings under it have next. */
interface Branch {
  label: string;
  isEnd: boolean;
  next: Map<number, Branch>;
}

function hashAt(text: string, at: number): number {
  const gram =
    text.charCodeAt(at) ^
    (text.charCodeAt(at + 1) << 8) ^
    (text.charCodeAt(at + 2) << 16) ^
    (text.charCodeAt(at + 3) << 24);
  return Math.imul(gram, 0x9e3779b1) >>> (32 - FILTER_BITS);
}

/**
 * Finds any number of strings, each of four characters or more, in one pass over a text.
 * It samples the text every few characters, and looks closer only where a string may start.
 */
export class StringSet {
  #root: Branch = { label: "", isEnd: false, next: new Map() };
  /** For each hash of four characters, how far from a string's start they stand, as bits. */
  #offsets = new Uint8Array(2 ** FILTER_BITS);
  /** Short enough that a sample falls within the shortest string. */
  #stride: number;

  constructor(strings: string[]) {
    this.#stride = strings.reduce((stride, { length }) => Math.min(stride, length - GRAM + 1), MAX_STRIDE);
    if (this.#stride < 1) throw new RangeError(`a string needs ${GRAM} characters to be found`);
    for (const string of strings) this.add(string);
  }

  /** Says false, and adds nothing, if the string is so short that the samples could miss it. */
  add(string: string): boolean {
    if (string.length - GRAM + 1 < this.#stride) return false;
    this.#insert(string);
    for (let offset = 0; offset < this.#stride; offset++) {
      const hash = hashAt(string, offset);
      this.#offsets[hash] = (this.#offsets[hash] ?? 0) | (1 << offset);
    }
    return true;
  }

  /** Where the strings stand, in order. Those that overlap, or are less than `gap` apart, are given as one. */
  findIn(text: string, gap: number, accepts?: (start: number, end: number) => boolean): Span[] {
    const filter = this.#offsets;
    const stride = this.#stride;
    const found: Span[] = [];
    let last: Span | undefined;
    for (let at = 0; at <= text.length - GRAM; at += stride) {
      const offsets = filter[hashAt(text, at)];
      if (!offsets) continue;
      for (let offset = Math.min(stride - 1, at); offset >= 0; offset--) {
        const start = at - offset;
        const end = offsets & (1 << offset) ? this.#endOfLongest(text, start, accepts) : 0;
        if (end === 0) continue;
        if (last && start < last[1] + gap) last[1] = Math.max(last[1], end);
        else {
          last = [start, end];
          found.push(last);
        }
      }
    }
    return found;
  }

  replaceIn(text: string, replacement: string, accepts?: (start: number, end: number) => boolean): string {
    const found = this.findIn(text, 0, accepts);
    if (found.length === 0) return text;
    const before = found.map(([start], at) => text.slice(found[at - 1]?.[1] ?? 0, start));
    return before.join(replacement) + replacement + text.slice(found.at(-1)?.[1]);
  }

  /** Gives 0 if no string starts there. */
  #endOfLongest(text: string, start: number, accepts?: (start: number, end: number) => boolean): number {
    let end = 0;
    let at = start;
    let branch = this.#root.next.get(text.charCodeAt(at));
    while (branch && text.startsWith(branch.label, at)) {
      at += branch.label.length;
      if (branch.isEnd && (!accepts || accepts(start, at))) end = at;
      branch = branch.next.get(text.charCodeAt(at));
    }
    return end;
  }

  #insert(string: string): void {
    let parent = this.#root;
    for (let rest = string; rest !== ""; rest = rest.slice(parent.label.length)) {
      const branch = parent.next.get(rest.charCodeAt(0)) ?? { label: rest, isEnd: false, next: new Map() };
      parent.next.set(rest.charCodeAt(0), branch);
      let shared = 1;
      while (shared < branch.label.length && branch.label[shared] === rest[shared]) shared++;
      if (shared < branch.label.length) {
        const tail = { ...branch, label: branch.label.slice(shared) };
        branch.label = rest.slice(0, shared);
        branch.isEnd = false;
        branch.next = new Map([[tail.label.charCodeAt(0), tail]]);
      }
      parent = branch;
    }
    parent.isEnd = true;
  }
}
