// The authorisation endpoint: the page where a person lets an app in, and the code that the app then gets.

import { randomUUID } from "node:crypto";
import { html } from "hono/html";
import type { Principal } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { mayUseProfile } from "../../protocol/messages.ts";
import { isDocumentUrl, type OAuthClient } from "./clients.ts";
import { handOver } from "./hand-over.ts";
import { errorPage, keyForm, page, problemNote, providerForm } from "./pages.ts";
import {
  destinationOf,
  leadsToThisDevice,
  matchesRedirect,
  OAuthError,
  type Params,
  paramsOf,
  profileOf,
  withQuery,
} from "./protocol.ts";
import type { Identity } from "./provider.ts";
import type { SignInState } from "./state.ts";
import type { Code } from "./tokens.ts";
import { checkPostedKey, readForm, type Visit } from "./visits.ts";

const CODE_SECONDS = 60;

/** What a person is asked to allow. It is plain data, as it goes to the provider and back in a cookie. */
export interface Consent extends Pick<Code, "client" | "challenge" | "profile"> {
  appName: string;
  redirect: string;
  appState?: string;
  /** New each time that the page is shown. */
  page: string;
}

/** The app behind a request, once it is known and the redirect URI is found to be its own. */
interface Requester {
  clientId: string;
  client: OAuthClient;
  redirect: string;
  /** The address that takes the browser back to the app with this answer. */
  answerUrl(answer: Params): string;
}

/** What the app asks for. Scopes are not read, as a key's profile says what a token may do. */
type Terms = Pick<Code, "challenge" | "profile">;

async function identify({ findClient }: SignInState, query: Params, issuer: string): Promise<Requester> {
  const { client_id: clientId } = query;
  if (!clientId)
    throw new OAuthError("invalid_request", "This page must be opened by the app that you are connecting.");
  const client = await findClient(clientId, issuer);
  const redirect = query.redirect_uri ?? (client.redirects.length === 1 ? client.redirects[0] : undefined);
  if (!redirect || !client.redirects.some((registered) => matchesRedirect(registered, redirect)))
    throw new OAuthError("invalid_request", "The app wants you sent to a redirect URI that it has not registered.");
  const answerUrl = (answer: Params): string => withQuery(redirect, { ...answer, state: query.state, iss: issuer });
  return { clientId, client, redirect, answerUrl };
}

function termsOf(query: Params, issuer: string): Terms {
  const { response_type: type, code_challenge: challenge = "", code_challenge_method: method } = query;
  if (type !== "code")
    throw new OAuthError(type ? "unsupported_response_type" : "invalid_request", "The app must ask for a code.");
  if (method !== "S256" || !/^[\w-]{43}$/.test(challenge))
    throw new OAuthError("invalid_request", "The app must use PKCE, with a code_challenge of the method S256.");
  return { challenge, profile: profileOf(query.resource, issuer) };
}

function consentPage(
  state: SignInState,
  requester: Requester,
  { profile }: Terms,
  problem?: OAuthError,
): Promise<Response> {
  const { clientId, client, redirect, answerUrl } = requester;
  const source = isDocumentUrl(clientId) ? `App, as described by ${new URL(clientId).host}` : "App, as it calls itself";
  const warning = leadsToThisDevice(redirect)
    ? "That is a program on this device, and any program can claim this name. Go on only if you have just started this yourself."
    : "Go on only if you have just started this yourself, at that address.";
  const declined = new OAuthError("access_denied", "The user did not sign in.");
  const { sso } = state;
  const pageId = randomUUID();
  const content = html`${problemNote(problem)}
<dl>
<dt>${source}</dt>
<dd><strong><bdi>${client.name}</bdi></strong></dd>
<dt>It will be able to use</dt>
<dd>${profile === undefined ? `All the tools that ${sso ? "you may use" : "your key allows"}` : html`The profile <bdi>${profile}</bdi>`}</dd>
<dt>${sso ? "After signing in, your browser goes to" : "Your browser goes next to"}</dt>
<dd><strong>${destinationOf(redirect)}</strong></dd>
</dl>
<p class="warning">${warning}</p>
${sso && providerForm(sso, pageId)}
${sso && state.keyring.isEmpty ? "" : keyForm("Allow", pageId)}
<a href="${answerUrl(declined.fields)}">Cancel</a>`;
  return page("Let this app use your tools?", content, problem?.status);
}

/** Sends the browser back to the app with a code. `identity` is given if `owner` is a person, and not a key. */
export async function allow(
  state: SignInState,
  c: Visit,
  consent: Consent,
  owner: Principal,
  identity?: Identity,
): Promise<Response> {
  const { client, challenge, profile, redirect } = consent;
  const { issuer } = c.var;
  // This is checked only after signing in, so that a stranger cannot learn which profiles there are.
  if (!state.services.views.knows(profile)) throw new OAuthError("invalid_target", "This gateway has no such profile.");
  if (!mayUseProfile(owner, profile))
    throw new OAuthError(
      "access_denied",
      identity ? "Your account has no profile that allows this." : "That key is bound to another profile.",
      403,
    );
  // A double click sends the form twice, perhaps to two replicas. Both make the same grant.
  const grant = digest(JSON.stringify([consent, owner.id, owner.credential])).slice(0, 32);
  if (await state.grants.isBegun(grant))
    return page("You are signed in", html`<p>You can close this page and go back to the app.</p>`);
  if (identity) await state.people.save(grant, identity);
  let code = state.codes.get(grant);
  if (!code) {
    const claims: Code = { grant, client, challenge, profile, redirect: digest(redirect) };
    code = state.keyring.sign("code", claims, { issuer, holder: identity ? undefined : owner, seconds: CODE_SECONDS });
    state.codes.set(grant, code);
    state.services.log.info({ caller: owner.id, client: consent.appName, to: destinationOf(redirect) }, "signed in");
  }
  return c.redirect(withQuery(redirect, { code: await code, state: consent.appState, iss: issuer }), 303);
}

/** GET shows the form and POST takes it. Both read the request from the URL, so nothing is stored in between. */
export async function authorize(state: SignInState, c: Visit): Promise<Response> {
  const { issuer } = c.var;
  const query = paramsOf(new URL(c.req.url).searchParams);
  const requester = await identify(state, query, issuer);
  let terms: Terms;
  try {
    terms = termsOf(query, issuer);
  } catch (error) {
    // A link and not a redirect: anyone can register, and could then lend the gateway's name to phishing (RFC 9700, 4.11.2).
    const problem = state.publicError(error);
    const back = requester.answerUrl(problem.fields);
    return errorPage(problem, html`<a href="${back}">Go back to ${destinationOf(back)}</a>`);
  }
  if (c.req.method !== "POST") return consentPage(state, requester, terms);
  try {
    const form = await readForm(c, issuer);
    const { clientId, client, redirect } = requester;
    const app = { client: digest(clientId), appName: client.name, redirect, appState: query.state };
    const consent = { ...terms, ...app, page: form.get("page") || randomUUID() };
    if (!form.get("key") && state.sso) return await handOver(state, c, { kind: "app", consent });
    return await allow(state, c, consent, await checkPostedKey(state, c, form));
  } catch (error) {
    return consentPage(state, requester, terms, state.publicError(error));
  }
}
