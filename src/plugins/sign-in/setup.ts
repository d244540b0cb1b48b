import { METADATA_PATH, publicUrl } from "../../http/public-url.ts";
import type { Setup } from "../../plugin.ts";
import { principalOf } from "../jwt/person.ts";
import { isPerCaller } from "../oauth/settings.ts";
import { forgetRemovedKeys, ownLogins } from "./accounts.ts";
import { CallerLogins } from "./caller-logins.ts";
import { dashboardTokenCheck, refuseDashboardToken } from "./dashboard.ts";
import { GRANT_CREDENTIAL } from "./people.ts";
import { signInRoutes } from "./routes.ts";
import { ssoOf } from "./settings.ts";
import { SignInState } from "./state.ts";
import { accessTokenCheck, tokenPrincipal } from "./tokens.ts";

const MCP_ENDPOINT = /^\/(mcp|sse)(\/[\w.~%!$&'()*+,;=:@-]+)?\/?(?=\?|$)/;

export const setup: Setup = (gateway, config) => {
  const state = gateway.keep("sign-in state", (services) => new SignInState(services));

  gateway.hook("instanceKeys", (server, changed) =>
    isPerCaller(server.settings) ? new CallerLogins(state, server, changed) : undefined,
  );
  gateway.hook("reloaded", async (before) => {
    if (before.servers.some(isPerCaller)) await forgetRemovedKeys(state, before);
  });
  if (config.servers.some(isPerCaller)) gateway.hook("logins", ownLogins(state));
  gateway.hook("route", signInRoutes(state, config));

  const sso = ssoOf(config);
  if (sso) {
    gateway.hook("token", refuseDashboardToken);
    gateway.hook("dashboardSignIn", {
      url: (request) => `${publicUrl(config, request)}/oauth/dashboard`,
      verify: dashboardTokenCheck(state),
    });
  }

  if (!config.auth?.signIn) return;
  gateway.hook("challenge", (request) => {
    // Hosts compare the metadata's `resource` with the URL that they were given, so the profile is part of the address.
    const endpoint = MCP_ENDPOINT.exec(request.url ?? "")?.[0] ?? "/mcp";
    return { resource_metadata: `${publicUrl(config, request)}${METADATA_PATH}${endpoint}` };
  });
  gateway.hook("token", accessTokenCheck(state));
  gateway.hook("renew", ({ credential, claims, profile, profiles, expiresAt }, keys) => {
    // Work that is under way, such as a script, outlasts its token but not its sign-in, whose end sets the time to 0.
    if (!expiresAt) return undefined;
    try {
      const isSignedIn = sso && claims?.iss === sso.issuer && credential.startsWith(GRANT_CREDENTIAL);
      if (isSignedIn && state.grants.hasEnded(credential.slice(GRANT_CREDENTIAL.length))) return undefined;
      const owner = isSignedIn ? principalOf(sso, config, claims, credential) : keys.get(credential);
      return owner && tokenPrincipal(owner, profiles ? undefined : profile, expiresAt);
    } catch {
      return undefined;
    }
  });
};
