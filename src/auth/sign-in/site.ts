// What signing in to the gateway and logging in to a server have in common.
import type { IncomingMessage } from "node:http";
import { join } from "node:path";
import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { html } from "hono/html";
import { stateFolder } from "../../config/paths.ts";
import type { Core } from "../../edge/core.ts";
import { isPublicAddress } from "../../net/public-address.ts";
import type { Principal } from "../../protocol/call.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { Records } from "../../store/store.ts";
import { fileRecords } from "./file-records.ts";
import { Keyring } from "./keyring.ts";
import { type Markup, page } from "./page.ts";
import { Refusal } from "./refusal.ts";
import { Throttle } from "./throttle.ts";

export type Routes = Hono<{ Bindings: HttpBindings }>;
export type Visit = Context<{ Bindings: HttpBindings }>;

const MOST_BODY_BYTES = 16_384;
const WARN_EVERY_MS = 10_000;

export function readBody({ env: { incoming } }: Visit): Promise<string> {
  return new Promise((resolve, reject) => {
    let bytes = Buffer.alloc(0);
    incoming.on("data", (chunk: Buffer) => {
      if (bytes.length <= MOST_BODY_BYTES) bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length > MOST_BODY_BYTES)
        reject(new Refusal("invalid_request", `The request is larger than ${MOST_BODY_BYTES / 1024} KB.`, 413));
    });
    incoming.on("end", () => resolve(bytes.toString()));
    incoming.on("error", () => reject(new Refusal("invalid_request", "The request was cut short.")));
  });
}

export const refusalPage = ({ message, code, status }: Refusal, wayOut?: Markup): Promise<Response> =>
  page("That did not work", html`<p>${message}</p><p class="quiet">Error: ${code}</p>${wayOut}`, status);

/** The edge lets in any page on loopback, and any of `allowedOrigins`. A key is taken only from our own. */
function isFromOwnPage({ headers }: IncomingMessage, base: string): boolean {
  const { origin, host, "sec-fetch-site": site = "same-origin" } = headers;
  const own = [undefined, new URL(base).origin, `http://${host}`, `https://${host}`];
  return site === "same-origin" && own.includes(origin);
}

export class Site {
  readonly core: Core;
  readonly records: Records;
  #keyring: Keyring | undefined;
  #origin: () => string;
  #throttle = new Throttle();
  #warnedAt = new Map<string, number>();

  constructor(core: Core, origin: () => string) {
    this.#origin = origin;
    this.core = core;
    this.records = core.store.isLasting
      ? core.store.records
      : fileRecords(join(stateFolder(core.config.env), "records"));
  }

  /** The gateway's address for a link, which no request is there to tell. */
  get url(): string {
    return this.core.config.listen.publicUrl ?? this.#origin();
  }

  /** That of the running config. */
  get keyring(): Keyring {
    if (this.#keyring?.config !== this.core.config) this.#keyring = new Keyring(this.core.config);
    return this.#keyring;
  }

  /** Whose key was typed into the form. Throws if nobody's, or if it is not `expected`'s. */
  async takeKey(visit: Visit, base: string, expected?: Principal): Promise<Principal> {
    const { incoming } = visit.env;
    if (!isFromOwnPage(incoming, base))
      throw new Refusal("access_denied", "The form was sent from another site's page.", 403);
    const key = new URLSearchParams(await readBody(visit)).get("key") ?? "";
    const sender = this.#senderOf(incoming);
    if (!(await this.#throttle.admit(sender))) {
      visit.env.outgoing.setHeader("retry-after", "5");
      throw new Refusal("temporarily_unavailable", "Too many wrong keys were tried. Wait a few seconds.", 429);
    }
    const holder = this.keyring.holderOf(key);
    if (!holder || holder.id !== (expected ?? holder).id) {
      this.warn("key", `a wrong key was typed at ${visit.req.path}, from ${sender}`);
      const why = expected ? "That is not the key that this link was made for." : "That is not a key of this gateway.";
      throw new Refusal("access_denied", why, 403);
    }
    this.#throttle.refund(sender);
    return holder;
  }

  /** For what a stranger can cause, who must not fill the log either. */
  warn(topic: "key" | "document" | "failure", message: string): void {
    if (performance.now() - (this.#warnedAt.get(topic) ?? -Infinity) < WARN_EVERY_MS) return;
    this.#warnedAt.set(topic, performance.now());
    this.core.log.warn(message);
  }

  /** The gateway's own failure is told to the log, and to the visitor only as one that may pass. */
  refusalOf(error: unknown): Refusal {
    if (error instanceof Refusal) return error;
    this.warn("failure", `signing in failed: ${messageOf(error)}`);
    return new Refusal("temporarily_unavailable", "The gateway cannot do this now; its log says why.", 503);
  }

  /** Routes whose answers are never cached, and whose failures are pages. */
  routes(): Routes {
    const app: Routes = new Hono();
    app.use(async ({ env: { outgoing } }, next) => {
      outgoing.setHeader("cache-control", "no-store");
      outgoing.setHeader("x-content-type-options", "nosniff");
      // With `no-referrer`, a browser posts the form with `Origin: null`.
      outgoing.setHeader("referrer-policy", "same-origin");
      await next();
    });
    // Only a browser's own navigation has business at a page (RFC 9700, 2.6).
    app.use("/oauth/:page{(?:authorize|login|callback)}", async ({ env: { outgoing } }, next) => {
      outgoing.removeHeader("access-control-allow-origin");
      await next();
    });
    app.onError((error) => refusalPage(this.refusalOf(error)));
    app.notFound((c) => c.json(new Refusal("invalid_request", "There is no such address.").fields, 404));
    return app;
  }

  /** Behind a proxy of our own network, the address that it added. Anyone can write the earlier ones. */
  #senderOf({ socket: { remoteAddress = "" }, headers }: IncomingMessage): string {
    const isProxied = this.core.config.listen.publicUrl && !isPublicAddress(remoteAddress);
    const forwarded = /(?:^|[, ])([\da-f.:]{3,45})$/i.exec(String(headers["x-forwarded-for"] ?? ""))?.[1];
    // A copy, as a slice would keep the whole header alive.
    return isProxied && forwarded ? structuredClone(forwarded) : remoteAddress;
  }
}
