import type { PinnedTools } from "../config/lock.ts";
import { dig, isObject } from "../protocol/json.ts";
import type { Definition } from "./definitions.ts";

export interface Difference {
  path: string;
  before: unknown;
  after: unknown;
}

/** The places where two JSON values differ. The order of keys is no difference. */
export function differences(before: unknown, after: unknown, path = ""): Difference[] {
  const [areObjects, areArrays] = [isObject(before) && isObject(after), Array.isArray(before) && Array.isArray(after)];
  if (!areObjects && !areArrays)
    return JSON.stringify(before) === JSON.stringify(after) ? [] : [{ path, before, after }];
  const [old, current] = [new Map(Object.entries(before ?? {})), new Map(Object.entries(after ?? {}))];
  const keys = new Set([...old.keys(), ...current.keys()]);
  return [...keys].flatMap((key) => differences(old.get(key), current.get(key), path ? `${path}.${key}` : key));
}

/** Whether a tool is just as it was pinned. Every tool of a server that was never pinned is. */
export const isAsPinned = (pins: PinnedTools | undefined, { id, json }: Definition): boolean =>
  pins === undefined || differences(dig(pins, id), JSON.parse(json.text)).length === 0;
