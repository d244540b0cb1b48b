// What a visitor sends: a body, a form, a key or a cookie. Any stranger can, so each is bounded and checked here.

import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import type { CookieOptions } from "hono/utils/cookie";
import { LRUCache } from "lru-cache";
import { isPublicAddress } from "../../http/public-address.ts";
import { Collector } from "../../lib/memory.ts";
import type { Principal } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { hasEnded } from "../../protocol/messages.ts";
import { OAuthError } from "./protocol.ts";
import type { SignInState } from "./state.ts";

/** `issuer` is the gateway's public URL, as this request shows it. */
export type VisitEnv = { Bindings: HttpBindings; Variables: { issuer: string } };
export type Visit = Context<VisitEnv>;

const MAX_BODY_BYTES = 16_384;

/** hono's `bodyLimit` is of no use here: for a body in chunks, it needs the global `Request` replaced. */
export function readBody({ env: { incoming } }: Visit): Promise<string> {
  return new Promise((resolve, reject) => {
    const body = new Collector();
    incoming.on("data", (chunk: Buffer) => {
      if (body.size <= MAX_BODY_BYTES) body.add(chunk);
      if (body.size > MAX_BODY_BYTES)
        reject(new OAuthError("invalid_request", `The request is larger than ${MAX_BODY_BYTES / 1024} KB.`, 413));
    });
    incoming.on("end", () => resolve(body.take().toString()));
    incoming.on("error", () => reject(new OAuthError("invalid_request", "The request was cut short.")));
  });
}

/** Each visit to a provider has its own cookie, so that two can go on side by side. `Lax` lets it follow the redirect. */
export function cookieFor(
  gatewayUrl: string,
  purpose: string,
  oauthState: string,
): [name: string, options: CookieOptions] {
  const secure = gatewayUrl.startsWith("https:");
  const name = `${secure ? "__Host-" : ""}switchboard-${purpose}-${oauthState.replace(/\W/g, "").slice(0, 8)}`;
  return [name, { secure, httpOnly: true, sameSite: "Lax", path: "/" }];
}

/** The edge lets in any page on loopback and any of `allowedOrigins`, but only the gateway's own may post a key. */
function isFromOwnPage({ headers }: IncomingMessage, gatewayUrl: string): boolean {
  const { origin, host, "sec-fetch-site": fetchSite = "same-origin" } = headers;
  const own = [undefined, new URL(gatewayUrl).origin, `http://${host}`, `https://${host}`];
  return fetchSite === "same-origin" && own.includes(origin);
}

/** Behind a proxy at a private address, the sender is the last in `X-Forwarded-For`. Anyone can write the earlier ones. */
function senderOf({ services }: SignInState, { socket: { remoteAddress = "" }, headers }: IncomingMessage): string {
  const isProxied = services.config.listen.publicUrl && !isPublicAddress(remoteAddress);
  const forwarded = /(?:^|[, ])([\da-f.:]{3,45})$/i.exec(String(headers["x-forwarded-for"] ?? ""))?.[1];
  // A copy, as a slice would keep the whole header alive.
  return isProxied && forwarded ? structuredClone(forwarded) : remoteAddress;
}

/** Tells the audit log of a failed sign-in, and gives the error back. */
export function refused({ services }: SignInState, c: Visit, error: OAuthError): OAuthError {
  services.auth.noteFailure(new GatewayError("forbidden", error.message), c.env.incoming);
  return error;
}

/** Gives the fields that were posted. Throws if another site's page has sent them. */
export async function readForm(c: Visit, gatewayUrl: string): Promise<URLSearchParams> {
  if (!isFromOwnPage(c.env.incoming, gatewayUrl))
    throw new OAuthError("access_denied", "The form was sent from another site's page.", 403);
  return new URLSearchParams(await readBody(c));
}

/** Gives the holder of the key that was posted. Throws if it has none, or another than `expected`. */
export async function checkPostedKey(
  state: SignInState,
  c: Visit,
  form: URLSearchParams,
  expected?: Principal,
): Promise<Principal> {
  const { incoming, outgoing } = c.env;
  const key = form.get("key") ?? "";
  const sender = senderOf(state, incoming);
  if (!(await state.throttle.admit(sender))) {
    outgoing.setHeader("retry-after", "5");
    throw new OAuthError("temporarily_unavailable", "Too many wrong keys were tried. Wait a few seconds.", 429);
  }
  const holder = state.keyring.holderOf(key);
  if (!holder || (expected && holder.id !== expected.id)) {
    state.log.warn("key", `a wrong key was typed at ${c.req.path}, from ${sender}`);
    const why = expected ? "That is not the key that this link was made for." : "That is not a key of this gateway.";
    throw refused(state, c, new OAuthError("access_denied", why, 403));
  }
  state.throttle.refund(sender);
  if (hasEnded(holder)) throw refused(state, c, new OAuthError("access_denied", "That key has expired.", 403));
  return holder;
}

const INTERVAL_MS = 1000;
const FREE_ATTEMPTS = 5;
const MAX_WAIT_MS = 3000;
const MAX_SENDERS = 10_000;

/** Lets each sender try a few wrong keys at once, and then one a second. Nobody is locked out for longer than that. */
export class Throttle {
  /** Each attempt costs a second. This is when each sender will have paid for its attempts. */
  #paidAt = new LRUCache<string, number>({ max: MAX_SENDERS });

  /** Waits for the sender's turn, before the key is looked at. Says false if too many wait already. */
  async admit(sender: string): Promise<boolean> {
    const now = performance.now();
    const paidAt = Math.max(this.#paidAt.get(sender) ?? 0, now) + INTERVAL_MS;
    const wait = paidAt - now - FREE_ATTEMPTS * INTERVAL_MS;
    if (wait > MAX_WAIT_MS) return false;
    this.#paidAt.set(sender, paidAt);
    if (wait > 0) await sleep(wait);
    return true;
  }

  /** A right key costs nothing. */
  refund(sender: string): void {
    this.#paidAt.set(sender, (this.#paidAt.get(sender) ?? 0) - INTERVAL_MS);
  }
}
