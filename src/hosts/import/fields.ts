import { dig, isObject, type JsonObject } from "../../protocol/json.ts";

const isEmpty = (value: unknown): boolean => !value || (typeof value === "object" && Object.keys(value).length === 0);

function asText(key: string, value: unknown): string {
  if (typeof value === "object") throw new Error(`${key} must hold only text`);
  return String(value);
}

/** A host's entry, read key by key, so that whatever is left at the end can be reported. */
export class Fields {
  #rest: JsonObject;

  constructor(entry: JsonObject) {
    this.#rest = { ...entry };
  }

  /** Moves the members of a nested object up beside the others. */
  lift(key: string): void {
    const { [key]: inner, ...outer } = this.#rest;
    if (isObject(inner)) this.#rest = { ...outer, ...inner };
  }

  /** Takes the first of these spellings that is there. */
  take(...keys: string[]): unknown {
    const key = keys.find((name) => (dig(this.#rest, name) ?? null) !== null) ?? "";
    const value = dig(this.#rest, key);
    delete this.#rest[key];
    return value;
  }

  text(...keys: string[]): string | undefined {
    const value = this.take(...keys);
    return asText(keys.join(" or "), value ?? "").trim() || undefined;
  }

  list(...keys: string[]): string[] | undefined {
    const value = this.take(...keys);
    return value === undefined ? undefined : [value].flat().map((item) => asText(keys.join(" or "), item));
  }

  /** A null stands for no value. */
  map(...keys: string[]): Record<string, string> {
    const value = this.take(...keys) ?? {};
    if (!isObject(value) && !isEmpty(value)) throw new Error(`${keys[0]} must be a map of names to values`);
    const entries = Object.entries(value).filter(([, item]) => item !== null);
    return Object.fromEntries(entries.map(([name, item]) => [name, asText(`${keys[0]}.${name}`, item)]));
  }

  /** The keys that have a value and were not taken. */
  get unread(): string[] {
    return Object.keys(this.#rest).filter((key) => !isEmpty(this.#rest[key]));
  }
}
