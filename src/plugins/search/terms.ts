import { stemmer } from "stemmer";

/** English function words, which say nothing of what a tool does. */
const STOP_WORDS = new Set(
  `a about after also am an and any are as at be because been before being both but by can could did do does doing each
  for from had has have having he her here him his how i if in into is it its itself just may me might more most must my
  no nor not of on once only or other our own please same shall she should so some such than that the their them then
  there these they this those through to too until very was we were what when where whether which while who whom why will
  with would you your`.split(/\s+/),
);

/** Scripts that put no spaces between words. */
const UNSPACED = /([\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}ー]+)/u;
/** Making it takes milliseconds, and few catalogs need it. */
let segmenter: Intl.Segmenter | undefined;

/** The dictionary may cut a query and a description differently, so Chinese also gets its pairs of characters. */
function unspacedWords(run: string): string[] {
  segmenter ??= new Intl.Segmenter(undefined, { granularity: "word" });
  const words = Array.from(segmenter.segment(run), ({ segment }) => segment);
  const pairs = Array.from(run.matchAll(/(?=(\p{sc=Han}{2}))/gu), ([, pair = ""]) => pair);
  return [...new Set([...words, ...pairs])];
}

const withoutAccents = (word: string): string =>
  word
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .replaceAll("đ", "d");

const CAMEL_CASE = /(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{Lu}\p{N}])(?=\p{Lu}\p{Ll}{2})/u;

/** An identifier as a model reads it best: `get_PDFReport` gives `get PDF Report`. */
export const splitWords = (name: string): string =>
  name
    .split(CAMEL_CASE)
    .join(" ")
    .replace(/[\s_.-]+/g, " ")
    .trim();

/** `getPDFReport` gives its three words, and also itself, so that `GitHub` is found by `github`. */
function spacedWords(run: string): string[] {
  const parts = run.split(CAMEL_CASE);
  const words = (parts.length > 1 ? [run, ...parts] : parts).map((part) => part.toLowerCase());
  // Stop words go before accents do, or the Vietnamese `thẻ` would be taken for `the`.
  return words.filter((word) => !STOP_WORDS.has(word)).map((word) => stemmer(withoutAccents(word)));
}

/** Each word's terms, as a catalog repeats few words many times. Queries can bring any, so it is emptied when full. */
const known = new Map<string, string[]>();
const MAX_KNOWN = 10_000;
/** Longer words seldom repeat, and as slices of their text they would keep all of it alive. */
const MAX_KNOWN_LENGTH = 12;

function termsOfRun(run: string): string[] {
  let terms = known.get(run);
  if (terms) return terms;
  terms = run.split(UNSPACED).flatMap((part, at) => {
    if (part === "") return [];
    // `split` puts what the pattern captured at the odd places.
    return at % 2 === 1 ? unspacedWords(part) : spacedWords(part);
  });
  if (known.size >= MAX_KNOWN) known.clear();
  if (run.length <= MAX_KNOWN_LENGTH) known.set(run, terms);
  return terms;
}

/** The terms that a text is indexed under, or that a query looks for. */
export function termsOf(text: string): string[] {
  const terms: string[] = [];
  // `flatMap` takes several times as long.
  for (const run of text.normalize("NFKC").match(/[\p{L}\p{M}\p{N}]+/gu) ?? []) terms.push(...termsOfRun(run));
  return terms;
}
