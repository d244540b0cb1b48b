// An app that signs in to the gateway, and the little of a browser that the form needs.
import { hash, randomUUID } from "node:crypto";
import { as } from "../fixtures/team.ts";
import { WireHost } from "../fixtures/wire-host.ts";

/** Never visited, as no redirect is followed. */
export const CALLBACK = "http://127.0.0.1:1/callback";

/** Types `name`'s key into the form at this address. Gives the response, unfollowed. */
export const typeKey = (address, name, headers = {}) =>
  fetch(address, { method: "POST", body: new URLSearchParams(as(name)), redirect: "manual", headers });

export const answerOf = (response) => Object.fromEntries(new URL(response.headers.get("location")).searchParams);

export const statusWith = async (url, key, headers) =>
  (await new WireHost(url, "modern", { key, headers }).request("tools/list")).status;

export async function register(origin, metadata) {
  const body = JSON.stringify({ client_name: "Chat", redirect_uris: [CALLBACK], ...metadata });
  return (await fetch(`${origin}/oauth/register`, { method: "POST", body })).json();
}

/** `metadata` goes into its registration, unless it has a `client_id` already. */
export async function appAt(origin, metadata = {}) {
  const registered = metadata.client_id ? metadata : await register(origin, metadata);
  const { client_id, redirect_uris: [redirect_uri] = [CALLBACK] } = registered;
  const verifier = randomUUID() + randomUUID();
  const pkce = { code_challenge: hash("sha256", verifier, "base64url"), code_challenge_method: "S256" };
  const app = {
    registered,
    address: (changes) =>
      `${origin}/oauth/authorize?${new URLSearchParams({ client_id, redirect_uri, response_type: "code", state: "s", ...pkce, ...changes })}`,
    code: async (name, changes) => answerOf(await typeKey(app.address(changes), name)).code,
    async token(form, { at = origin, headers } = {}) {
      const body = new URLSearchParams({ client_id, ...form });
      return (await fetch(`${at}/oauth/token`, { method: "POST", body, headers })).json();
    },
    redeem: (code, changes, options) =>
      app.token({ grant_type: "authorization_code", code, redirect_uri, code_verifier: verifier, ...changes }, options),
    refresh: ({ refresh_token }, changes, options) =>
      app.token({ grant_type: "refresh_token", refresh_token, ...changes }, options),
    signIn: async (name, changes) => app.redeem(await app.code(name, changes)),
  };
  return app;
}
