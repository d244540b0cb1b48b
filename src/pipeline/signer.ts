import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import type { Caller } from "../call.ts";
import { countValues, tryParse } from "../protocol/json.ts";

/** Checking a longer payload holds up other calls. So its length is signed too, which shows a forged one at once. */
const LONG_PAYLOAD = 8 * 2 ** 20;

/** A payload was weighed as one string, so no memory is reserved for its values. Ours have a few dozen. */
const MAX_VALUES = 10_000;

/** No payload has a dot, so this cannot be taken for one. */
const lengthOf = (payload: string): string => `.${payload.length}`;

/** Makes handles that a host can carry but not forge, and that work only for the caller that got them. */
export class Signer {
  #fallback = randomBytes(32);
  #secret: () => string | undefined;

  constructor(secret: () => string | undefined) {
    this.#secret = secret;
  }

  seal(purpose: string, caller: Caller, content: unknown): string {
    const payload = Buffer.from(JSON.stringify(content)).toString("base64url");
    const handle = `${payload}.${this.#sign(purpose, caller, payload)}`;
    return payload.length > LONG_PAYLOAD ? `${handle}.${this.#sign(purpose, caller, lengthOf(payload))}` : handle;
  }

  /** Gives what `seal` was given for this purpose and caller, or nothing. Each purpose has one type of content. */
  open<Content>(purpose: string, caller: Caller, handle: unknown): Content | undefined {
    if (typeof handle !== "string") return undefined;
    const [payload = "", ...signatures] = handle.split(".", 4);
    const parts = payload.length > LONG_PAYLOAD ? [lengthOf(payload), payload] : [payload];
    const isSigned = (part: string): boolean => {
      const [given, right] = [
        Buffer.from(signatures.pop()?.slice(0, 100) ?? ""),
        Buffer.from(this.#sign(purpose, caller, part)),
      ];
      return given.length === right.length && timingSafeEqual(given, right);
    };
    if (signatures.length !== parts.length || !parts.every(isSigned)) return undefined;
    const text = Buffer.from(payload, "base64url").toString();
    // With an empty key anyone can sign, so even a signed payload may be too heavy to parse, or not be JSON.
    if (this.#secret() === "" && countValues(text, MAX_VALUES) > MAX_VALUES) return undefined;
    return tryParse(text) as Content | undefined; // The signature vouches for the type.
  }

  #sign(purpose: string, { principal, host }: Caller, payload: string): string {
    // This signs one JSON array. A payload of ours needs no escapes, and looking for them in a long one takes most of the time.
    const start = JSON.stringify([purpose, principal.id, host?.id, ""]).slice(0, -2);
    return createHmac("sha256", this.#secret() ?? this.#fallback)
      .update(start)
      .update(payload)
      .update('"]')
      .digest("base64url");
  }
}
