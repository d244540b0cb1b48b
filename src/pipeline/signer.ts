import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import type { Caller } from "../call.ts";

/** Makes handles that a host can carry but not forge, and that work only for the caller that got them. */
export class Signer {
  #fallback = randomBytes(32);
  #secret: () => string | undefined;

  constructor(secret: () => string | undefined) {
    this.#secret = secret;
  }

  seal(purpose: string, caller: Caller, content: unknown): string {
    const payload = Buffer.from(JSON.stringify(content)).toString("base64url");
    return `${payload}.${this.#sign(purpose, caller, payload)}`;
  }

  /** Gives what `seal` was given for this purpose and caller, or nothing. Each purpose has one type of content. */
  open<Content>(purpose: string, caller: Caller, handle: unknown): Content | undefined {
    if (typeof handle !== "string") return undefined;
    const [payload = "", signature = "", extra] = handle.split(".", 3);
    const [given, right] = [Buffer.from(signature), Buffer.from(this.#sign(purpose, caller, payload))];
    if (extra !== undefined || given.length !== right.length || !timingSafeEqual(given, right)) return undefined;
    try {
      return JSON.parse(Buffer.from(payload, "base64url").toString());
    } catch {
      // With an empty key anyone can sign, so even a signed payload may not be JSON.
      return undefined;
    }
  }

  #sign(purpose: string, { principal, host }: Caller, payload: string): string {
    const signed = JSON.stringify([purpose, principal.id, host?.id, payload]);
    return createHmac("sha256", this.#secret() ?? this.#fallback)
      .update(signed)
      .digest("base64url");
  }
}
