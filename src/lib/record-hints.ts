// Patterns that find a call's line in the history without parsing it. Each may find too much, but never too little.

const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Finds this text in any letter case, as it is and as it stands in a JSON string. */
export function textHint(text: string): RegExp {
  const spellings = new Set([text, JSON.stringify(text).slice(1, -1)]);
  return new RegExp([...spellings].map(escaped).join("|"), "i");
}

/** Finds a field with just this value. */
export const fieldHint = (key: string, value: string): RegExp =>
  new RegExp(escaped(`"${key}":${JSON.stringify(value)}`));

/** Finds the text that a glob starts or ends with, whichever is longer. */
export function globHint(glob: string): RegExp {
  const [start = "", end = ""] = /[|\\]/.test(glob)
    ? []
    : [/^[\w-]*/.exec(glob)?.[0], /(?<![\w-])[\w-]*$/.exec(glob)?.[0]];
  return textHint(start.length > end.length ? start : end);
}

export const FAILURE_HINT = /"outcome":"(?!ok")/;

/** Finds the calls that took at least this long, by the first digit and the length of their `ms`. */
export function durationHint(ms: number): RegExp {
  const digits = String(Math.floor(ms));
  return new RegExp(`"ms":(?:[${digits[0]}-9]|\\d\\d)\\d{${digits.length - 1}}`);
}
