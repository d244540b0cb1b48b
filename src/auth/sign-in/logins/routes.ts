// The browser's way from a `log_in` link to the server's provider and back. Each step is tied to one key and one browser.
import { randomUUID } from "node:crypto";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { html } from "hono/html";
import type { CookieOptions } from "hono/utils/cookie";
import type { Principal } from "../../../protocol/call.ts";
import { messageOf } from "../../../protocol/errors.ts";
import { joinScopes } from "../../../upstream/oauth/challenge.ts";
import { discover, type Offer } from "../../../upstream/oauth/discovery.ts";
import { holdToFirstIssuer } from "../../../upstream/oauth/first-issuer.ts";
import { firstRefusal, isRefused } from "../../../upstream/oauth/knock.ts";
import { begin, finishLogin, type Pending } from "../../../upstream/oauth/provider.ts";
import { hideSecrets, loginSchema } from "../../../upstream/oauth/saved-login.ts";
import { keyForm, page } from "../page.ts";
import { Refusal } from "../refusal.ts";
import type { Routes, Site, Visit } from "../site.ts";
import { type Account, accountAt, loginsTopic } from "./accounts.ts";
import { LINK_MS, readLink } from "./links.ts";
import { callbackFor, checkSender } from "./mix-up.ts";
import { Vault } from "./vault.ts";

/** A login between the form and the provider's answer. */
interface Attempt {
  server: string;
  key: string;
  /** The name of the vault that it is for, which changes with the key's value and the server's URL. */
  vault: string;
  pending: Pending;
}

const nameOf = ({ id }: Principal): string => id.replace(/^key:/, "");

/** It can be found only with `state`, which the provider returns, and `proof`, which only the browser has. */
const attemptVault = (site: Site, state: string, proof: string): Vault<Attempt> =>
  new Vault(site.records, site.keyring, ["attempt", state, proof], LINK_MS);

/** One for each attempt, so that two can go on side by side. `Lax` comes along on the provider's redirect. */
function cookieFor(site: Site, state: string): [name: string, options: CookieOptions] {
  const secure = site.url.startsWith("https:");
  const name = `${secure ? "__Host-" : ""}switchboard-login-${state.replace(/\W/g, "").slice(0, 8)}`;
  return [name, { secure, httpOnly: true, sameSite: "Lax", path: "/" }];
}

function accountFor(site: Site, name: string, holder: Principal | undefined): Account {
  const settings = site.core.config.servers.find((server) => server.name === name);
  const account = settings && holder && accountAt(site, settings, holder);
  if (!account) throw new Refusal("invalid_request", "The gateway no longer has this server or this key.");
  return account;
}

/** Runs a step that depends on the server or its provider, whose failure the person is told. */
function relying<T>({ server }: Account, step: () => Promise<T>): Promise<T> {
  return step().catch((error) => {
    const why = server.secrets.mask(messageOf(error));
    server.log?.warn({ caller: server.caller }, `a login failed: ${why}`);
    throw new Refusal("login_failed", `${server.name}: ${why}`, 502);
  });
}

/** `missing` is what a call was refused for. It is added to what the last login had. */
async function offerFor({ server, vault }: Account, missing: string | undefined): Promise<Offer> {
  const offer = await discover(server, await firstRefusal(server));
  if (!offer?.provider.authorization_endpoint)
    throw new Error(
      "it names no page to log in at; the gateway's owner must set oauth.authorizationUrl and oauth.tokenUrl",
    );
  await holdToFirstIssuer(server, offer.provider.issuer);
  const earlier = missing && (await vault.read()).content?.scope;
  return { ...offer, scope: joinScopes(offer.scope, earlier, missing) };
}

function loginPage({ server, holder }: Account, { provider, scope }: Offer, refusal?: Refusal): Promise<Response> {
  const content = html`<dl>
<dt>The login is kept for the key</dt>
<dd><strong><bdi>${nameOf(holder)}</bdi></strong></dd>
${scope && html`<dt>It asks for</dt><dd><bdi>${scope}</bdi></dd>`}
<dt>Your browser goes next to</dt>
<dd><strong>${new URL(provider.authorization_endpoint).host}</strong></dd>
</dl>
<p class="warning">Whoever has this key can then act as you there. Go on only if the key is yours.</p>
${keyForm("Continue", refusal?.message)}`;
  return page(`Log in to ${server.name}`, content, refusal?.status);
}

async function start(site: Site, visit: Visit): Promise<Response> {
  const { holder, server, scope } = readLink(site, new URL(visit.req.url).searchParams);
  const account = accountFor(site, server, holder);
  const isPosted = visit.req.method === "POST";
  const refusal = isPosted
    ? await site.takeKey(visit, site.url, holder).then(
        () => undefined,
        (error) => site.refusalOf(error),
      )
    : undefined;
  const offer = await relying(account, () => offerFor(account, scope));
  if (!isPosted || refusal) return loginPage(account, offer, refusal);
  const { url, state, pending } = await relying(account, () =>
    begin(account.server, offer, callbackFor(site, account.server, offer.provider)),
  );
  const proof = randomUUID();
  await attemptVault(site, state, proof).put({ server, key: nameOf(holder), vault: account.vault.name, pending });
  const [name, options] = cookieFor(site, state);
  setCookie(visit, name, proof, { ...options, maxAge: LINK_MS / 1000 });
  return visit.redirect(url.href, 303);
}

async function takeAttempt(site: Site, visit: Visit, state: string): Promise<Attempt | undefined> {
  const [name, options] = cookieFor(site, state);
  const proof = getCookie(visit, name);
  if (!proof) return undefined;
  const vault = attemptVault(site, state, proof);
  const { text, content } = await vault.read();
  if (!content || !(await vault.replace(text, undefined))) return undefined;
  deleteCookie(visit, name, options);
  return content;
}

async function finish(site: Site, visit: Visit): Promise<Response> {
  const answer = new URL(visit.req.url).searchParams;
  const attempt = await takeAttempt(site, visit, answer.get("state") ?? "");
  const account = attempt && accountFor(site, attempt.server, site.keyring.named(attempt.key));
  if (!attempt || account?.vault.name !== attempt.vault) {
    const why =
      "This login was begun in another browser, is over, or took too long. Ask your assistant for a new link.";
    throw new Refusal("invalid_request", why);
  }
  const { server, vault } = account;
  const login = await relying(account, async () => {
    checkSender(server, attempt.pending, answer);
    hideSecrets(server, attempt.pending.login);
    const made = await finishLogin(server, attempt.pending, answer);
    hideSecrets(server, made);
    if (await isRefused(server, made.tokens?.access))
      throw new Error(`it refuses the token that ${made.provider.issuer} gave for it; check oauth.scope`);
    return made;
  });
  await vault.put(loginSchema.parse(login));
  await site.core.store.advance(loginsTopic(server.name));
  server.log?.info({ caller: server.caller }, "logged in");
  const content = html`<p>You can close this page and go back to your conversation.</p>
<p class="quiet">If the new tools do not show there, refresh the connector or start a new conversation.</p>`;
  const shown = await page(`You are logged in to ${server.name}`, content);
  return visit.newResponse(shown.body, shown);
}

/** `loggedIn` is waited for before the person is told, so that their next list already has the server's tools. */
export function loginRoutes(site: Site, loggedIn: () => Promise<unknown>): Routes {
  const app = site.routes();
  app.on(["GET", "POST"], "/oauth/login", (c) => start(site, c));
  app.get("/oauth/callback", async (c) => {
    const response = await finish(site, c);
    await loggedIn();
    return response;
  });
  return app;
}
