// The apps that sign in. A registered client's id is its own signed record, so registering stores nothing.
// Any other client's id is the URL of a document that describes it.

import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { createFetch } from "../../http/fetch.ts";
import { digest } from "../../protocol/digest.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dig, type JsonObject, tryParse } from "../../protocol/json.ts";
import type { Keyring } from "./keyring.ts";
import { type AppRequest, isUsableRedirect, OAuthError, type Params, paramsOf } from "./protocol.ts";
import type { SignInState } from "./state.ts";

export interface OAuthClient {
  name: string;
  redirects: string[];
  hasSecret?: boolean;
}

export const AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"];
export const GRANT_TYPES = ["authorization_code", "refresh_token"];
const MAX_NAME = 80;
/** A client's id must fit in a URL. */
const MAX_ID = 3000;

const metadataSchema = z.object({
  client_name: z.string().nullish(),
  redirect_uris: z.array(z.string()).nullish(),
  token_endpoint_auth_method: z.string().nullish(),
  grant_types: z.array(z.string()).nullish(),
});

export const isDocumentUrl = (id: string): boolean => /^https?:/i.test(id);

/** Reads a registration or a metadata document. Redirect URIs of a kind that is never followed are left out. */
function clientOf(metadata: unknown): OAuthClient & { method: string } {
  const { data, error } = metadataSchema.safeParse(metadata);
  if (!data) {
    const what = String(error.issues[0]?.path[0] ?? "metadata");
    throw new OAuthError("invalid_client_metadata", `The app's ${what} is not of the form that RFC 7591 describes.`);
  }
  const redirects = data.redirect_uris?.filter(isUsableRedirect) ?? [];
  if (redirects.length === 0)
    throw new OAuthError(
      "invalid_redirect_uri",
      "The app needs a redirect URI that is https, loopback or of its own scheme, with no fragment.",
    );
  if (data.grant_types?.includes("authorization_code") === false)
    throw new OAuthError("invalid_client_metadata", "The app's grant_types must include authorization_code.");
  // Invisible characters could reorder or hide the page's own words.
  const name = [...(data.client_name ?? "").replace(/[\p{C}\s]+/gu, " ").trim()].slice(0, MAX_NAME).join("");
  return { name: name || "An app with no name", redirects, method: data.token_endpoint_auth_method ?? "none" };
}

const secretOf = (keyring: Keyring, id: string): string =>
  Buffer.from(keyring.derive("client secret", id)).toString("base64url");

/** Registers a client, and gives the response of RFC 7591. */
export async function register({ keyring }: SignInState, { issuer, body }: AppRequest): Promise<JsonObject> {
  const metadata = tryParse(body);
  if (metadata === undefined) throw new OAuthError("invalid_client_metadata", "The request is not JSON.");
  const { method, ...client } = clientOf(metadata);
  if (!AUTH_METHODS.includes(method))
    throw new OAuthError(
      "invalid_client_metadata",
      `token_endpoint_auth_method must be one of ${AUTH_METHODS.join(", ")}.`,
    );
  const hasSecret = method !== "none" || undefined;
  // Without `jti`, whoever registered the same again would be told this client's secret.
  const id = await keyring.sign("client", { ...client, hasSecret, jti: randomUUID() }, { issuer });
  if (id.length > MAX_ID)
    throw new OAuthError("invalid_client_metadata", "The redirect URIs are too many or too long.");
  return {
    client_id: id,
    client_id_issued_at: Math.floor(Date.now() / 1000),
    ...(hasSecret && { client_secret: secretOf(keyring, id), client_secret_expires_at: 0 }),
    client_name: client.name,
    redirect_uris: client.redirects,
    token_endpoint_auth_method: method,
    grant_types: GRANT_TYPES,
    response_types: ["code"],
  };
}

async function registeredClient(keyring: Keyring, issuer: string, id: string): Promise<OAuthClient> {
  const verified = await keyring.verify<OAuthClient>("client", id, issuer);
  if (verified) return verified.claims;
  throw new OAuthError(
    "invalid_client",
    "This gateway does not know the app. Remove the connection there, and add it again.",
  );
}

/** Reads a request to the token or revocation endpoint, once its client has shown its secret if it has one. */
export async function authenticateClient(keyring: Keyring, request: AppRequest): Promise<{ id: string; form: Params }> {
  const { issuer, body, authorization = "" } = request;
  const form = paramsOf(new URLSearchParams(body));
  const basic = /^Basic +(\S+)$/i.exec(authorization)?.[1];
  // Our ids and secrets hold nothing that form encoding must change, but some clients escape even a dot.
  const pair = basic ? Buffer.from(basic, "base64").toString().split(":") : [];
  const [id = form.client_id, secret = form.client_secret] = pair.map(
    (part) => new URLSearchParams(`_=${part}`).get("_") || undefined,
  );
  if (id === undefined) throw new OAuthError("invalid_client", "client_id is missing.");
  if (id !== (form.client_id ?? id)) throw new OAuthError("invalid_client", "The request names two clients.");
  if (isDocumentUrl(id)) return { id, form };
  const { hasSecret } = await registeredClient(keyring, issuer, id);
  if (hasSecret && digest(secret ?? "") !== digest(secretOf(keyring, id)))
    throw new OAuthError("invalid_client", "The client's secret is missing or wrong.");
  return { id, form };
}

// Any stranger can name a document, so its fetch has tight limits.
const MAX_BYTES = 10_240;
const MAX_URL = 512;
const FETCH_MS = 5000;
const MAX_FETCHES = 16;
const MAX_KEPT = 100;
const DEFAULT_KEEP_SECONDS = 300;
const MAX_KEEP_SECONDS = 3600;

const unusable = (why: string): OAuthError => new OAuthError("invalid_client", `The app's description ${why}.`);

function documentUrl(id: string): URL {
  const url = id.length <= MAX_URL && URL.canParse(id) ? new URL(id) : undefined;
  // A URL that the parser rewrites has dot segments, or a disguised host.
  const isPlain = url?.href === id && !url.username && !url.password && !id.includes("#");
  if (isPlain && url.protocol === "https:" && url.pathname !== "/") return url;
  throw unusable("must be at a plain https URL with a path");
}

function secondsToKeep(cacheControl: string): number {
  if (/no-store|no-cache/i.test(cacheControl)) return 0;
  return Math.min(Number(/\bmax-age=(\d+)/i.exec(cacheControl)?.[1] ?? DEFAULT_KEEP_SECONDS), MAX_KEEP_SECONDS);
}

function parseDocument(id: string, text: string): OAuthClient {
  const document = tryParse(text);
  if (document === undefined) throw unusable("is not JSON");
  if (dig(document, "client_id") !== id) throw unusable("has another client_id than its own address");
  if (!dig(document, "client_name")) throw unusable("has no client_name");
  if (dig(document, "client_secret") !== undefined) throw unusable("is public, and must hold no client_secret");
  const { method, ...client } = clientOf(document);
  if (![method, dig(document, "token_endpoint_auth_methods_supported")].flat().includes("none"))
    throw unusable("must allow the token_endpoint_auth_method none");
  return client;
}

export type FindClient = (id: string, issuer: string) => Promise<OAuthClient>;

/** Gives the function that finds a client of either kind by its id. It caches the documents that it fetches. */
export function clientFinder(state: SignInState, allowAddress: (address: string) => boolean): FindClient {
  const kept = new LRUCache<string, OAuthClient>({ max: MAX_KEPT });
  const fetches = new Map<string, Promise<OAuthClient>>();

  async function download(url: URL): Promise<OAuthClient> {
    let response: Response;
    try {
      const fetch = createFetch(state.services.config.env, FETCH_MS, { maxBytes: MAX_BYTES, allowAddress });
      response = await fetch(url, { headers: { accept: "application/json" }, redirect: "manual" });
      if (response.status !== 200) throw new Error(`it answered HTTP ${response.status}`);
    } catch (error) {
      // Only the log gets the cause, as it would let a stranger map the gateway's network.
      state.log.warn("document", `cannot fetch a client's metadata from ${url.host}: ${messageOf(error)}`);
      throw unusable(
        `cannot be fetched from ${url.host}. It must be at a public address, with no redirect, within ${MAX_BYTES / 1024} KB and ${FETCH_MS / 1000} s`,
      );
    }
    const client = parseDocument(url.href, await response.text());
    const seconds = secondsToKeep(response.headers.get("cache-control") ?? "");
    if (seconds > 0) kept.set(url.href, client, { ttl: seconds * 1000 });
    return client;
  }

  return async (id, issuer) => {
    if (!isDocumentUrl(id)) return registeredClient(state.keyring, issuer, id);
    const known = kept.get(id) ?? fetches.get(id);
    if (known) return known;
    const url = documentUrl(id);
    if (fetches.size >= MAX_FETCHES)
      throw new OAuthError("temporarily_unavailable", "The gateway is busy. Try again in a moment.", 503);
    const fetched = download(url).finally(() => fetches.delete(id));
    fetches.set(id, fetched);
    return fetched;
  };
}
