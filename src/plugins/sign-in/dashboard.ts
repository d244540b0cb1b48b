// The dashboard's own sign-in. Its token opens nothing else, and no token of a host opens the dashboard.

import { randomUUID } from "node:crypto";
import type { Hooks, Principal } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { tokenStart } from "./keyring.ts";
import { PERSON_SECONDS } from "./people.ts";
import { OAuthError } from "./protocol.ts";
import type { Identity } from "./provider.ts";
import type { SignInState } from "./state.ts";

const SESSION_SECONDS = 8 * 3600;
const HEADER = tokenStart("dashboard");

/** The dashboard checks a token without its request, so the address that the browser used cannot count. */
const issuerOf = ({ services }: SignInState): string => services.config.listen.publicUrl ?? "";

/** Gives the token that the page keeps. */
export async function dashboardToken(state: SignInState, { id }: Principal, identity: Identity): Promise<string> {
  const grant = randomUUID();
  await state.people.save(grant, identity);
  state.services.log.info({ caller: id }, "signed in to the dashboard");
  return state.keyring.sign("dashboard", { grant }, { issuer: issuerOf(state), seconds: SESSION_SECONDS });
}

/** Tells whoever shows the page's token anywhere else why it does not work. */
export const refuseDashboardToken: Hooks["token"] = (token) => {
  if (token.startsWith(HEADER)) throw new GatewayError("unauthorized", "That token is only for the dashboard");
  return undefined;
};

export function dashboardTokenCheck(state: SignInState): Hooks["dashboardSignIn"]["verify"] {
  async function verify(token: string): Promise<Principal> {
    const { people, keyring } = state;
    const grant = (await keyring.verify<{ grant: string }>("dashboard", token, issuerOf(state)))?.claims.grant;
    let person = grant ? await people.read(grant) : undefined;
    // The page does not refresh its token, so the provider is asked from here.
    if (grant && person && Date.now() - person.checkedAt > PERSON_SECONDS * 1000) person = await people.recheck(grant);
    if (!person) throw new OAuthError("access_denied", "Your sign-in has ended. Sign in again.", 401);
    // Without an end, a script that the page starts could not renew its caller.
    return { ...people.principalOf(person.claims, grant), expiresAt: Date.now() + PERSON_SECONDS * 1000 };
  }

  return (token) => (token.startsWith(HEADER) ? verify(token).catch((error) => state.refuseToken(error)) : undefined);
}
