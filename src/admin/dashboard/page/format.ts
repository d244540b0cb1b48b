const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export const amount = (value: number): string =>
  value >= 100 ? Math.round(value).toLocaleString("en") : digits.format(Math.round(value * 10) / 10);

export function duration(ms: number): string {
  if (ms < 0.1) return "<0.1 ms";
  return ms < 999.5 ? `${amount(ms)} ms` : `${amount(ms / 1000)} s`;
}

export const timeOfDay = (time: number): string => clock.format(time);

export const counted = (count: number, noun: string): string => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Parses JSON such that printing it again gives each number as it was written, where the browser can. */
export const parseExactly = (text: string): unknown =>
  JSON.parse(text, (_key: string, value: unknown, context?: { source?: string }) =>
    typeof value === "number" && context?.source ? JSON.rawJSON(context.source) : value,
  );

export const pretty = (value: unknown): string => JSON.stringify(value, null, 2);

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);
