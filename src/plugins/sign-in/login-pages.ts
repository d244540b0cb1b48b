// The browser's way from a `log_in` link to the server's provider and back. Each step is tied to one caller and one browser.

import { randomUUID } from "node:crypto";
import { getCookie, setCookie } from "hono/cookie";
import { html } from "hono/html";
import type { Principal } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { beginLogin, finishLogin, LoginRefused, type Pending } from "../oauth/code-flow.ts";
import { checkFirstIssuer, discover, findChallenge, type Offer, type Provider } from "../oauth/discovery.ts";
import type { OAuthServer } from "../oauth/server.ts";
import { isPerCaller } from "../oauth/settings.ts";
import { isOutage, joinScopes } from "../oauth/tokens.ts";
import { type Account, accountAt, announceLogin, LINK_MS, readLink } from "./accounts.ts";
import { handOver } from "./hand-over.ts";
import { keyName } from "./keyring.ts";
import { keyForm, page, problemNote, providerForm } from "./pages.ts";
import { OAuthError } from "./protocol.ts";
import { isPerson, type SsoSettings } from "./settings.ts";
import type { SignInState } from "./state.ts";
import { Vault } from "./vault.ts";
import { checkPostedKey, cookieFor, readForm, type Visit } from "./visits.ts";

/** GET shows the form. POST takes the key, or has the person sign in, and sends the browser on to the provider. */
export async function start(state: SignInState, c: Visit): Promise<Response> {
  const link = new URL(c.req.url).searchParams.toString();
  const { holder, server: name, scope } = readLink(state, link);
  const sso = isPerson(holder) && state.sso;
  if (sso) {
    if (c.req.method !== "POST") return personPage(sso, name, scope);
    await readForm(c, state.url);
    return handOver(state, c, { kind: "login", link });
  }
  const account = accountFor(state, name, holder);
  const findOffer = (): Promise<Offer> => reportingFailure(account, () => offerFor(account, scope));
  if (c.req.method !== "POST") return loginPage(account, await findOffer());
  try {
    await checkPostedKey(state, c, await readForm(c, state.url), holder);
  } catch (error) {
    return loginPage(account, await findOffer(), state.publicError(error));
  }
  return sendToProvider(state, c, account, scope);
}

/** Goes on with a person's link, once someone has signed in. */
export function continueAs(state: SignInState, c: Visit, link: string, person: Principal): Promise<Response> {
  const { holder, server, scope } = readLink(state, link);
  if (holder.id !== person.id)
    throw new OAuthError("access_denied", "This link was made for someone else. Ask your own assistant for one.", 403);
  return sendToProvider(state, c, accountFor(state, server, person), scope);
}

async function sendToProvider(state: SignInState, c: Visit, account: Account, scope?: string): Promise<Response> {
  const { server, vault, holder } = account;
  const begun = await reportingFailure(account, async () => {
    const offer = await offerFor(account, scope);
    const { publicUrl } = state.services.config.listen;
    return beginLogin({ ...server, publicUrl }, offer, callbackFor(state, server, offer.provider));
  });
  const attempt = {
    server: server.name,
    key: keyName(holder),
    claims: holder.claims,
    vault: vault.name,
    pending: begun.pending,
  };
  const proof = randomUUID();
  await vaultOf(state, begun.state, proof).put(attempt);
  const [name, options] = cookieFor(state.url, "login", begun.state);
  setCookie(c, name, proof, { ...options, maxAge: LINK_MS / 1000 });
  return c.redirect(begun.url.href, 303);
}

/** Takes the provider's answer once, and only in the browser that began the login. A reload shows the same page. */
export async function finish(state: SignInState, c: Visit): Promise<Response> {
  const answer = new URL(c.req.url).searchParams;
  const oauthState = answer.get("state") ?? "";
  const proof = getCookie(c, cookieFor(state.url, "login", oauthState)[0]) ?? "";
  const attempts = vaultOf(state, oauthState, proof);
  let failure: unknown;
  const saveOnce = async (attempt: Attempt | undefined): Promise<Attempt | undefined> => {
    if (!attempt?.pending) return attempt;
    try {
      await saveLogin(state, attempt, attempt.pending, answer);
      return { ...attempt, claims: undefined, pending: undefined };
    } catch (error) {
      failure = error;
      // After an outage, a reload tries the same answer again.
      return error instanceof OAuthError && error.status === 503 ? attempt : undefined;
    }
  };
  // Reading comes first, so that a stranger cannot make the gateway write a lock.
  const done = (await attempts.read()).content && (await attempts.update(saveOnce));
  if (failure || !done) throw failure ?? isOver();
  const content = html`<p>You can close this page and go back to your conversation.</p>
<p class="quiet">If the new tools do not show there, refresh the connector or start a new conversation.</p>`;
  return page(`You are logged in to ${done.server}`, content);
}

const isOver = (): OAuthError =>
  new OAuthError(
    "invalid_request",
    "This login was begun in another browser, is over, or took too long. Ask your assistant for a new link.",
  );

async function saveLogin(
  state: SignInState,
  attempt: Attempt,
  pending: Pending,
  answer: URLSearchParams,
): Promise<void> {
  const holder = attempt.claims ? state.people.principalOf(attempt.claims) : state.keyring.named(attempt.key);
  const account = accountFor(state, attempt.server, holder);
  if (account.vault.name !== attempt.vault) throw isOver();
  await account.vault.put(await reportingFailure(account, () => finishLogin(account.server, pending, answer)));
  await announceLogin(state, account, "logged in");
}

function accountFor(state: SignInState, name: string, holder: Principal | undefined): Account {
  const settings = state.services.config.servers.find((server) => server.name === name);
  const account = settings && holder && accountAt(state, settings, holder);
  if (!account) throw new OAuthError("invalid_request", "The gateway no longer has this server or this key.");
  return account;
}

/** Runs a step that depends on the server or its provider. If it fails, the person and the log are told why. */
function reportingFailure<T>({ server }: Account, step: () => Promise<T>): Promise<T> {
  return step().catch((error) => {
    const why = server.secrets.mask(messageOf(error));
    server.log?.warn({ caller: server.caller }, `a login failed: ${why}`);
    if (error instanceof LoginRefused)
      throw new OAuthError(
        "access_denied",
        `You are not logged in to ${server.name}: ${why}. To try again, open the link again.`,
        403,
      );
    if (isOutage(error))
      throw new OAuthError(
        "temporarily_unavailable",
        `${server.name} or its provider is out of reach (${why}). Try again in a moment.`,
        503,
      );
    throw new OAuthError("login_failed", `${server.name}: ${why}`, 502);
  });
}

/** Finds the provider and the scopes to ask for. `missing` are those that a call lacked, and add to the last login's. */
async function offerFor({ server, vault }: Account, missing: string | undefined): Promise<Offer> {
  const offer = await discover(server, await findChallenge(server));
  if (!offer?.provider.authorization_endpoint)
    throw new Error(
      "it names no page to log in at; the gateway's owner must set oauth.authorizationUrl and oauth.tokenUrl",
    );
  checkFirstIssuer(server, offer.provider.issuer);
  const earlier = missing && (await vault.read()).content?.scope;
  return { ...offer, scope: joinScopes(offer.scope, earlier, missing) };
}

function loginPage({ server, holder }: Account, { provider, scope }: Offer, problem?: OAuthError): Promise<Response> {
  const content = html`${problemNote(problem)}
<dl>
<dt>The login is kept for the key</dt>
<dd><strong><bdi>${keyName(holder)}</bdi></strong></dd>
${scope && html`<dt>It asks for</dt><dd><bdi>${scope}</bdi></dd>`}
<dt>Your browser goes next to</dt>
<dd><strong>${new URL(provider.authorization_endpoint).host}</strong></dd>
</dl>
<p class="warning">Whoever has this key can then act as you there. Go on only if the key is yours.</p>
${keyForm("Continue")}`;
  return page(`Log in to ${server.name}`, content, problem?.status);
}

function personPage(sso: SsoSettings, server: string, scope: string | undefined): Promise<Response> {
  const content = html`<p>First sign in, to show that this link is yours. Then log in to <bdi>${server}</bdi>, and your assistants can act as you there.</p>
${scope && html`<dl><dt>It also asks for</dt><dd><bdi>${scope}</bdi></dd></dl>`}
${providerForm(sso)}`;
  return page(`Log in to ${server}`, content);
}

/** A login between the gateway's form and the provider's answer. A cookie ties it to one browser. */
interface Attempt {
  server: string;
  /** The key's name. */
  key: string;
  /** Set for a person, in place of a key. */
  claims?: JsonObject;
  /** The name of the vault that the login is for. It changes with the key's value and the server's URL. */
  vault: string;
  /** Absent once the login is saved. */
  pending?: Pending;
}

/** Finding an attempt takes both OAuth's `state`, which the provider returns, and `proof`, which only the browser has. */
const vaultOf = (state: SignInState, oauthState: string, proof: string): Vault<Attempt> =>
  new Vault(state.records, state.keyring, ["attempt", oauthState, proof], LINK_MS);

/**
 * The redirect URI. In the mix-up attack (RFC 9700, 4.4), a hostile provider passes the browser on to an honest one,
 * and is sent that one's code. So the URI names the server where no `iss` would tell its provider from another's.
 */
function callbackFor(state: SignInState, server: OAuthServer, provider: Provider): string {
  const { clientId, redirectUri } = server.oauth;
  const common = `${state.url}/oauth/callback`;
  const own = `${common}?${new URLSearchParams({ server: server.name })}`;
  if (clientId && redirectUri === own) return own;
  const others = state.services.config.servers.filter((other) => isPerCaller(other) && other.name !== server.name);
  if (provider.authorization_response_iss_parameter_supported || others.length === 0) return common;
  if (!clientId) return own;
  // The owner has registered this client with the common callback, and only they can change that.
  if (others.some(({ oauth }) => oauth?.clientId))
    server.log?.warn(
      `its provider could be mistaken for another server's, as it promises no iss; register ${own} there, and put that in oauth.redirectUri`,
    );
  return common;
}
