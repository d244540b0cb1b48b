import { METADATA_PATH, publicUrl } from "../../http/public-url.ts";
import { lazy } from "../../lib/lazy.ts";
import type { Setup } from "../../plugin.ts";
import { principalOf } from "../jwt/person.ts";
import { SDK_DESCRIPTORS } from "../oauth/server.ts";
import { isPerCaller } from "../oauth/settings.ts";
import { signInRoutes } from "./authorization-server.ts";
import { CallerLogins, forgetRemovedKeys } from "./caller-logins.ts";
import { dashboardTokenCheck, refuseDashboardToken } from "./dashboard.ts";
import { ownLogins } from "./own-logins.ts";
import { GRANT_CREDENTIAL } from "./people.ts";
import { ssoOf } from "./settings.ts";
import { ssoRoutes } from "./sso-routes.ts";
import { SignInState } from "./state.ts";
import { accessTokenCheck, tokenPrincipal } from "./tokens.ts";

/** The paths of the authorisation server, which the gateway is if `auth.signIn` is set. */
const OAUTH_ROUTES = /^\/(oauth\/|\.well-known\/oauth-|(register|authorize|token)(\?|$))/;
/** Where people go to the identity provider, and come back. */
const SSO_ROUTES = /^\/oauth\/(sso|dashboard)(\?|$)/;
/** Where callers log in to servers. */
const LOGIN_ROUTES = /^\/oauth\/(login|callback)(\?|$)/;
const MCP_ENDPOINT = /^\/(mcp|sse)(\/[\w.~%!$&'()*+,;=:@-]+)?\/?(?=\?|$)/;

export const setup: Setup = (gateway, config) => {
  const state = gateway.keep("sign-in state", (services) => new SignInState(services));

  gateway.hook("instanceKeys", (server, changed) =>
    isPerCaller(server.settings) ? new CallerLogins(state, server, changed) : undefined,
  );
  gateway.hook("reloaded", async (before) => {
    if (before.servers.some(isPerCaller)) await forgetRemovedKeys(state, before);
  });
  if (config.servers.some(isPerCaller)) {
    gateway.hook("logins", ownLogins(state));
    const loadRoutes = lazy(async () => (await import("./login-pages.ts")).loginRoutes(state), SDK_DESCRIPTORS);
    gateway.hook("route", (request, response) =>
      LOGIN_ROUTES.test(request.url ?? "") ? loadRoutes().then((routes) => routes(request, response)) : undefined,
    );
  }

  const sso = ssoOf(config);
  if (sso) {
    const routes = ssoRoutes(state);
    gateway.hook("route", (request, response) =>
      SSO_ROUTES.test(request.url ?? "") ? routes(request, response) : undefined,
    );
    gateway.hook("token", refuseDashboardToken);
    gateway.hook("dashboardSignIn", {
      url: (request) => `${publicUrl(config, request)}/oauth/dashboard`,
      verify: dashboardTokenCheck(state),
    });
  }

  if (!config.auth?.signIn) return;
  const routes = gateway.keep("sign-in routes", () => signInRoutes(state));
  gateway.hook("route", (request, response) =>
    OAUTH_ROUTES.test(request.url ?? "") ? routes(request, response) : undefined,
  );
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
