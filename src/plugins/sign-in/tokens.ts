// The gateway's own tokens. They stand for a key, or for a person who has signed in at the provider.

import { hash, randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { publicUrl } from "../../http/public-url.ts";
import type { Hooks, Principal } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { hasEnded, mayUseProfile } from "../../protocol/messages.ts";
import { authenticateClient } from "./clients.ts";
import { type Grant, MAX_CACHED, REFRESH_SECONDS, spend, type Watched } from "./grants.ts";
import { tokenStart, type Verified } from "./keyring.ts";
import { claimsDigest, PERSON_SECONDS, type Person } from "./people.ts";
import { type AppRequest, OAuthError, type Params, profileOf, required, resourceOf } from "./protocol.ts";
import type { SignInState } from "./state.ts";

const ACCESS_SECONDS = 3600;
const ACCESS_START = tokenStart("at+jwt");

export interface Code extends Grant {
  challenge: string;
  /** A digest of the URI that it was sent to. */
  redirect: string;
}

const invalidGrant = (why: string): OAuthError => new OAuthError("invalid_grant", why);

async function verifyGrant({ keyring }: SignInState, form: Params, issuer: string): Promise<Verified<Grant>> {
  const type = required(form, "grant_type");
  if (type === "refresh_token") {
    const verified = await keyring.verify<Grant>("refresh", required(form, type), issuer);
    if (verified) return verified;
    throw invalidGrant("The refresh token is not valid, has expired, or stood for a key that is gone.");
  }
  if (type !== "authorization_code")
    throw new OAuthError("unsupported_grant_type", "grant_type must be authorization_code or refresh_token.");
  const { claims, holder } = (await keyring.verify<Code>("code", required(form, "code"), issuer)) ?? {};
  if (!claims) throw invalidGrant("The code is not valid, or has expired.");
  const { code_verifier: verifier = "", redirect_uri: redirect } = form;
  if (!/^[\w.~-]{43,128}$/.test(verifier) || hash("sha256", verifier, "base64url") !== claims.challenge)
    throw invalidGrant("code_verifier does not match the code_challenge.");
  // OAuth 2.1 lets a client leave it out, since PKCE does its job.
  if (redirect !== undefined && digest(redirect) !== claims.redirect)
    throw invalidGrant("redirect_uri is not the one that the code was sent to.");
  return { claims, holder };
}

async function endSignIn({ grants, people }: SignInState, grant: string): Promise<void> {
  await grants.end(grant);
  await people.forget(grant);
}

/** The person behind a grant that has no key. A refresh asks the provider again. */
async function personOf(
  state: SignInState,
  { grant, turn, profile }: Grant,
): Promise<Person & { principal: Principal }> {
  const person = await (turn ? state.people.recheck(grant) : state.people.read(grant));
  if (!person) throw invalidGrant("The sign-in has ended. Sign in again.");
  try {
    const principal = state.people.principalOf(person.claims, grant);
    if (!mayUseProfile(principal, profile)) throw new Error("The user may no longer use this profile.");
    return { ...person, principal };
  } catch (error) {
    // Their last access token must not outlast this news.
    await endSignIn(state, grant);
    throw invalidGrant(messageOf(error));
  }
}

/** The token endpoint. All that can fail comes before the token is spent, so that the app can send it again. */
export async function issueTokens(state: SignInState, request: AppRequest): Promise<JsonObject> {
  const { keyring } = state;
  const { issuer } = request;
  const { id: clientId, form } = await authenticateClient(keyring, request);
  const { claims, holder } = await verifyGrant(state, form, issuer);
  const { grant, client, branch, turn = 0 } = claims;
  if (client !== digest(clientId)) throw invalidGrant("It was issued to another client.");
  if (holder && hasEnded(holder)) throw invalidGrant("The key has expired.");
  // `resource` may narrow a grant to a profile, and never widens one.
  const profile = profileOf(form.resource, issuer) ?? claims.profile;
  const owner = holder ? { principal: holder } : await personOf(state, claims);
  const person = "claims" in owner ? owner : undefined;
  const isAllowed = mayUseProfile(owner.principal, profile) && state.services.views.knows(profile);
  if (profile !== claims.profile && (claims.profile !== undefined || !isAllowed))
    throw new OAuthError("invalid_target", "resource is not what the user allowed.");
  if (!isAllowed) throw invalidGrant("The user may no longer use this profile.");
  const use = await spend(state.records, claims);
  if (use === "reused") {
    // It was stolen. Nobody can tell which sender is the thief, so the grant ends (RFC 9700, 4.14.2).
    const caller = owner.principal.id;
    state.services.log.warn({ caller }, "a code or refresh token was used twice; that app must sign in again");
    await endSignIn(state, grant);
  }
  if (use === "reused" || use === "revoked")
    throw invalidGrant("It has been used before, or has been revoked. Sign in again.");
  const access = {
    iss: issuer,
    aud: resourceOf(profile, issuer),
    client_id: client,
    jti: randomUUID(),
    iat: Math.floor(Date.now() / 1000),
    grant,
    person: person && claimsDigest(person.claims),
  };
  const refresh: Grant = { grant, client, profile, branch: use === "again" ? randomUUID() : branch, turn: turn + 1 };
  const seconds = person ? PERSON_SECONDS : ACCESS_SECONDS;
  const mayRefresh = !person || person.refreshToken !== undefined;
  return {
    token_type: "Bearer",
    expires_in: seconds,
    access_token: await keyring.sign("at+jwt", access, { issuer, holder, seconds }),
    refresh_token: mayRefresh
      ? await keyring.sign("refresh", refresh, { issuer, holder, seconds: REFRESH_SECONDS })
      : undefined,
  };
}

/** RFC 7009. Either of a sign-in's tokens ends all of it. A token that is not valid is no error. */
export async function revokeTokens(state: SignInState, request: AppRequest): Promise<JsonObject> {
  const { id: clientId, form } = await authenticateClient(state.keyring, request);
  const token = required(form, "token");
  const kind = token.startsWith(ACCESS_START) ? "at+jwt" : "refresh";
  const { claims } = (await state.keyring.verify<Partial<Grant>>(kind, token, request.issuer)) ?? {};
  if (!claims?.grant) return {};
  if ((claims.client ?? claims.client_id) !== digest(clientId)) throw invalidGrant("It was issued to another client.");
  await endSignIn(state, claims.grant);
  return {};
}

interface AccessClaims {
  aud: string;
  exp: number;
  /** Absent in the tokens of earlier releases. */
  grant?: string;
  /** The digest of a person's claims. */
  person?: string;
}

/** Checks the access tokens that the gateway has issued. Each config gets its own check, and so its own cache. */
export function accessTokenCheck(state: SignInState): Hooks["token"] {
  // Checking a signature costs more than all the rest of a call.
  const verified = new LRUCache<string, { principal: Principal; issuer: string; watched?: Watched }>({
    max: MAX_CACHED,
  });

  async function verify(token: string, credential: string, issuer: string): Promise<Principal | undefined> {
    const found = await state.keyring.verify<AccessClaims>("at+jwt", token, issuer);
    if (!found) return undefined;
    const { aud, exp, grant, person } = found.claims;
    const claims = !found.holder && grant && (await state.people.claimsOf(grant, person));
    const owner = claims ? state.people.principalOf(claims, grant) : found.holder;
    const principal = owner && tokenPrincipal(owner, profileOf(aud, issuer), exp * 1000);
    const watched = principal && grant ? await state.grants.watch(grant, principal) : undefined;
    if (!principal || (grant && !watched)) return undefined;
    verified.set(credential, { principal, issuer, watched });
    return principal;
  }

  async function verifyOrRefuse(token: string, credential: string, issuer: string): Promise<Principal> {
    const principal = await verify(token, credential, issuer).catch((error) => state.refuseToken(error));
    if (principal) return principal;
    throw new GatewayError(
      "unauthorized",
      "The bearer token has expired, is another gateway's, or its sign-in has ended",
    );
  }

  return (token, credential, request) => {
    if (!request || !token.startsWith(ACCESS_START)) return undefined;
    const issuer = publicUrl(state.services.config, request);
    // Tokens expire in about the order in which they came, so a use need not move one to the front.
    const known = verified.peek(credential);
    // The end of its grant makes a principal run out.
    const isGood =
      known?.issuer === issuer && (known.principal.expiresAt ?? 0) > Date.now() && !known.watched?.isDropped;
    return isGood ? known.principal : verifyOrRefuse(token, credential, issuer);
  };
}

/** The principal of a token for this key or person. It is never an admin. Gives nothing if they may not use the profile. */
export function tokenPrincipal(
  owner: Principal,
  profile: string | undefined,
  expiresAt: number,
): Principal | undefined {
  if (!mayUseProfile(owner, profile)) return undefined;
  // Adding a member to a spread copy would give each principal a V8 shape of its own, and slow all code that reads one.
  return Object.assign({}, owner, profile !== undefined && { profile, profiles: undefined }, {
    admin: false,
    expiresAt,
  });
}
