// The browser's way to the identity provider and back. Anyone can begin it, so all that it needs is kept in a cookie.

import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { html } from "hono/html";
import { EncryptJWT, jwtDecrypt } from "jose";
import { dig } from "../../protocol/json.ts";
import type { Consent } from "./consent.ts";
import { errorPage } from "./pages.ts";
import { OAuthError, withQuery } from "./protocol.ts";
import type { Checks, Identity } from "./provider.ts";
import type { SignInState } from "./state.ts";
import { cookieFor, refused, type Visit } from "./visits.ts";

const HAND_OVER_SECONDS = 600;
/** A browser drops a cookie of over 4 KB, so a long one is sent in parts. */
const PART_LENGTH = 3500;
const PARTS = [0, 1];

/** What a person signs in for. */
type Errand =
  | { kind: "app"; consent: Consent }
  | { kind: "dashboard" }
  | { kind: "login" /** The query of the link. */; link: string };

/** Sends the browser to the provider. */
export async function handOver(state: SignInState, c: Visit, errand: Errand): Promise<Response> {
  const gatewayUrl = c.var.issuer;
  const { url, checks } = await state.people.ask((provider) => provider.begin(`${gatewayUrl}/oauth/sso`));
  const sealed = await new EncryptJWT({ errand, checks })
    .setProtectedHeader({ alg: "dir", enc: "A256GCM" })
    .setExpirationTime(`${HAND_OVER_SECONDS}s`)
    .encrypt(state.keyring.derive("hand-over", gatewayUrl));
  if (sealed.length > PARTS.length * PART_LENGTH)
    throw new OAuthError("invalid_request", "The app's state and redirect URI are too long.");
  const [name, options] = cookieFor(gatewayUrl, "sso", checks.state);
  for (const at of PARTS) {
    const part = sealed.slice(at * PART_LENGTH, (at + 1) * PART_LENGTH);
    if (part) setCookie(c, `${name}-${at}`, part, { ...options, maxAge: HAND_OVER_SECONDS });
  }
  return c.redirect(url.href, 303);
}

/** Takes the provider's answer, only in the browser that was sent there, and lets `finish` do the errand. */
export async function takeBack(
  state: SignInState,
  c: Visit,
  finish: (errand: Errand, identity: Identity) => Promise<Response>,
): Promise<Response> {
  const gatewayUrl = c.var.issuer;
  const answer = new URL(`${gatewayUrl}/oauth/sso${new URL(c.req.url).search}`);
  const [name, options] = cookieFor(gatewayUrl, "sso", answer.searchParams.get("state") ?? "");
  const parts = PARTS.map((at) => `${name}-${at}`).filter((part) => getCookie(c, part));
  const sealed = parts.map((part) => getCookie(c, part)).join("");
  const key = state.keyring.derive("hand-over", gatewayUrl);
  const opened = await jwtDecrypt<{ errand: Errand; checks: Checks }>(sealed, key).catch(() => undefined);
  if (opened?.payload.checks.state !== answer.searchParams.get("state"))
    throw new OAuthError(
      "invalid_request",
      "This sign-in was begun in another browser, is over, or took too long. Start it again.",
    );
  for (const part of parts) deleteCookie(c, part, options);
  const { errand, checks } = opened.payload;
  let response: Response;
  try {
    const identity = await state.people.ask((provider) => provider.finish(answer, checks));
    warnOfGaps(state, identity);
    response = await finish(errand, identity);
  } catch (error) {
    const problem = state.publicError(error);
    if (problem.status === 403)
      state.log.warn("person", `a sign-in was refused: ${refused(state, c, problem).message}`);
    // The person must read why, which an app would seldom show. The link lets the app stop waiting.
    const { redirect, appState } = errand.kind === "app" ? errand.consent : {};
    const back = redirect && withQuery(redirect, { ...problem.fields, state: appState, iss: gatewayUrl });
    response = await errorPage(problem, back ? html`<a href="${back}">Go back to the app</a>` : undefined);
  }
  // This adds the headers that delete the cookie.
  return c.newResponse(response.body, response);
}

/** Logs what the gateway's owner must mend at the provider. */
function warnOfGaps({ log }: SignInState, { claims, refreshToken }: Identity): void {
  if (!refreshToken)
    log.warn(
      "refresh",
      "the provider gave no refresh token, so that sign-in lasts 15 minutes; allow the client to refresh, or set auth.jwt.params: { prompt: consent }",
    );
  if (dig(claims, "_claim_names", "groups") !== undefined)
    log.warn(
      "groups",
      "the provider left out a person's groups, as they are too many; have it send only the app's groups, or use roles",
    );
}
