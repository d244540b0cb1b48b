// The authorisation endpoint: the page where a person lets an app use their key.
import { randomUUID } from "node:crypto";
import { html } from "hono/html";
import { digest } from "../../protocol/digest.ts";
import type { ClientDocuments } from "./client-documents.ts";
import { type Client, isDocumentUrl, registeredClient } from "./clients.ts";
import { keyForm, page } from "./page.ts";
import { isLoopback, matchesRedirect, withQuery } from "./redirects.ts";
import { parametersOf, Refusal } from "./refusal.ts";
import { mayUse, profileOf } from "./resource.ts";
import { refusalPage, type Site, type Visit } from "./site.ts";
import { CODE_SECONDS, type Code } from "./tokens.ts";

type Query = Partial<Record<string, string>>;

/** A request whose client is known, and whose redirect URI is that client's. */
interface Asking {
  clientId: string;
  client: Client;
  redirect: string;
  /** The address that takes the browser back to the client with this answer. */
  back(answer: Record<string, string>): string;
}

async function identify(site: Site, documents: ClientDocuments, query: Query, issuer: string): Promise<Asking> {
  const { client_id: clientId, state } = query;
  if (!clientId) throw new Refusal("invalid_request", "This page must be opened by the app that you are connecting.");
  const client = await (isDocumentUrl(clientId)
    ? documents.find(clientId)
    : registeredClient(site.keyring, issuer, clientId));
  const redirect = query.redirect_uri ?? (client.redirects.length === 1 ? client.redirects[0] : undefined);
  if (!redirect || !client.redirects.some((registered) => matchesRedirect(registered, redirect)))
    throw new Refusal("invalid_request", "The app wants you sent to a redirect URI that it has not registered.");
  return { clientId, client, redirect, back: (answer) => withQuery(redirect, { ...answer, state, iss: issuer }) };
}

/** Scopes are not read: a key's profile says what a token may do. */
function termsOf(query: Query, issuer: string): Pick<Code, "challenge" | "profile"> {
  const { response_type: type, code_challenge: challenge = "", code_challenge_method: method } = query;
  if (type !== "code")
    throw new Refusal(type ? "unsupported_response_type" : "invalid_request", "The app must ask for a code.");
  if (method !== "S256" || !/^[\w-]{43}$/.test(challenge))
    throw new Refusal("invalid_request", "The app must use PKCE, with a code_challenge of the method S256.");
  return { challenge, profile: profileOf(query.resource, issuer) };
}

function consentPage(asking: Asking, profile: string | undefined, refusal?: Refusal): Promise<Response> {
  const { clientId, client, redirect, back } = asking;
  const source = isDocumentUrl(clientId) ? `App, as described by ${new URL(clientId).host}` : "App, as it calls itself";
  const warning = isLoopback(redirect)
    ? "That is a program on this device, and any program can claim this name. Go on only if you have just started this yourself."
    : "Go on only if you have just started this yourself, at that address.";
  const declined = new Refusal("access_denied", "The user did not sign in.");
  const content = html`<dl>
<dt>${source}</dt>
<dd><strong><bdi>${client.name}</bdi></strong></dd>
<dt>It will be able to use</dt>
<dd>${profile === undefined ? "All the tools that your key allows" : html`The profile <bdi>${profile}</bdi>`}</dd>
<dt>Your browser goes next to</dt>
<dd><strong>${new URL(redirect).host}</strong></dd>
</dl>
<p class="warning">${warning}</p>
${keyForm("Allow", refusal?.message)}
<a href="${back(declined.fields)}">Cancel</a>`;
  return page("Let this app use your tools?", content, refusal?.status);
}

/** GET shows the form and POST takes it. Both read the request from the URL, so nothing is stored in between. */
export async function authorize(
  site: Site,
  documents: ClientDocuments,
  visit: Visit,
  issuer: string,
): Promise<Response> {
  const query = parametersOf(new URL(visit.req.url).searchParams);
  const asking = await identify(site, documents, query, issuer);
  let terms: ReturnType<typeof termsOf>;
  try {
    terms = termsOf(query, issuer);
  } catch (error) {
    const refusal = site.refusalOf(error);
    const back = asking.back(refusal.fields);
    // Anyone can register, so a redirect to the web before any key would lend the gateway's name to phishing (RFC 9700, 4.11.2).
    if (isLoopback(asking.redirect)) return visit.redirect(back, 303);
    return refusalPage(refusal, html`<a href="${back}">Go back to ${new URL(back).host}</a>`);
  }
  const { profile } = terms;
  if (visit.req.method !== "POST") return consentPage(asking, profile);
  try {
    const holder = await site.takeKey(visit, issuer);
    // Only now, so that a stranger cannot learn which profiles there are.
    if (!site.core.views.knows(profile)) throw new Refusal("invalid_target", "This gateway has no such profile.");
    if (!mayUse(holder, profile)) throw new Refusal("access_denied", "That key is bound to another profile.", 403);
    const code: Code = {
      ...terms,
      grant: randomUUID(),
      client: digest(asking.clientId),
      redirect: digest(asking.redirect),
    };
    const signed = await site.keyring.sign("code", code, { issuer, holder, seconds: CODE_SECONDS });
    site.core.log.info(
      { caller: holder.id, client: asking.client.name, to: new URL(asking.redirect).host },
      "signed in",
    );
    return visit.redirect(asking.back({ code: signed }), 303);
  } catch (error) {
    return consentPage(asking, profile, site.refusalOf(error));
  }
}
