// The kinds of value that many keys share.
// A `shorthand` names a form that is rewritten before its schema runs, so that scripts/reference.mjs can allow it.
import { z } from "zod";
import { DURATION, parseQuantity, SIZE } from "../lib/format.ts";

const WINDOWS: Record<string, number> = { s: 1000, min: 60_000, h: 3_600_000, d: 86_400_000 };
/** Node's timers fire at once beyond this. */
const MAX_TIMER = 2 ** 31 - 1;

const quantity = (pattern: RegExp, error: string): z.ZodType<number, string> =>
  z.string({ error }).regex(pattern, { error }).transform(parseQuantity);

/** In milliseconds. */
export const duration = quantity(DURATION, "expected a duration such as 500ms, 30s, 10m or 1h");

/** A duration that a timer waits for. */
export const delay = duration.refine((ms) => ms > 0 && ms <= MAX_TIMER, "expected between 1ms and 24d");

/** In bytes. */
export const size = quantity(SIZE, "expected a size such as 512KB or 32MB");

export const rate = z
  .string({ error: "expected a rate such as 100/min" })
  .regex(/^[1-9]\d*\/(s|min|h|d)$/, "expected a rate such as 10/s, 100/min, 1000/h or 5000/d")
  .transform((text) => ({ calls: Number.parseInt(text, 10), windowMs: WINDOWS[text.split("/")[1] ?? ""] ?? 0, text }));

export const dateOrTime = z
  .string({ error: "expected a date such as 2027-06-30" })
  .refine(
    (text) =>
      [z.iso.date(), z.iso.datetime({ offset: true, local: true })].some((form) => form.safeParse(text).success),
    "expected a date such as 2027-06-30, or a time such as 2027-06-30T18:00:00Z",
  );

// A variable always expands to text, so numbers and booleans are also taken as text.
export const integer = (least: number, most = Number.MAX_SAFE_INTEGER): z.ZodType<number> =>
  z.preprocess(
    (value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value),
    z
      .int({ error: `expected a whole number from ${least}${most < Number.MAX_SAFE_INTEGER ? ` to ${most}` : ""}` })
      .min(least)
      .max(most),
  );

export const fromText = (value: unknown): unknown => (value === "true" ? true : value === "false" ? false : value);

export const flag = z.preprocess(fromText, z.boolean({ error: "expected true or false" }));

/** A map that may also be `true`, for its defaults, or `false`. */
export const switchable = <Shape extends z.ZodType>(shape: Shape, error: string): z.ZodType<z.output<Shape> | false> =>
  z
    .preprocess(
      (value) => (fromText(value) === true ? {} : fromText(value)),
      z.union([shape, z.literal(false)], { error }),
    )
    .meta({ shorthand: "true" });

export const httpUrl = z.url({ protocol: /^https?$/, error: "expected a URL that starts with https:// or http://" });

/** What a program or a header gets as a string, however it was written. */
export const scalar = z.union([z.string(), z.number(), z.boolean()], { error: "expected text" }).transform(String);

/** One item may stand for a list of one. */
const asList = (value: unknown): unknown => (typeof value === "string" ? [value] : value);

export const strings = z.preprocess(asList, z.array(z.string().min(1))).meta({ shorthand: "text" });

// `deny: a, b` is one string to YAML, and as a glob it would deny nothing.
const glob = z
  .string()
  .min(1)
  .refine(
    (text) => !text.replace(/\{.*\}/, "").includes(","),
    "is one glob with a comma in it; write a list as [a, b]",
  );

export const globs = z.preprocess(asList, z.array(glob)).meta({ shorthand: "text" });
