// Reading a host's settings, in which any value may be missing or of another type than it should be.
import { dig, isObject, type JsonObject } from "../protocol/json.ts";

/** One value stands for a list of one. */
export const listOf = (value: unknown): unknown[] => (value === undefined || value === null ? [] : [value].flat());

export const textsOf = (value: unknown): string[] => listOf(value).filter((item) => typeof item === "string");

export const entriesOf = (value: unknown): [string, unknown][] => (isObject(value) ? Object.entries(value) : []);

export const objectAt = (value: unknown, key: string): JsonObject => Object.fromEntries(entriesOf(dig(value, key)));

export const mapValues = (
  values: Record<string, string>,
  change: (value: string, name: string) => string,
): Record<string, string> =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, change(value, name)]));

/** The first that applies, of reasons that are each written as `condition && "text"`. */
export const firstReason = (...reasons: unknown[]): string | undefined => textsOf(reasons).find((text) => text !== "");
