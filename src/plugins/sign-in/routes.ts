// Every address of signing in and of callers' logins, and the metadata that tells hosts of them.

import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { METADATA_PATH, publicUrl } from "../../http/public-url.ts";
import { lazy } from "../../lib/lazy.ts";
import type { Config, Hooks } from "../../plugin.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { SDK_DESCRIPTORS } from "../oauth/server.ts";
import { isPerCaller } from "../oauth/settings.ts";
import { AUTH_METHODS, GRANT_TYPES, register } from "./clients.ts";
import { allow, authorize } from "./consent.ts";
import { dashboardToken } from "./dashboard.ts";
import { handOver, takeBack } from "./hand-over.ts";
import { errorPage } from "./pages.ts";
import { OAuthError } from "./protocol.ts";
import { ssoOf } from "./settings.ts";
import type { SignInState } from "./state.ts";
import { issueTokens, revokeTokens } from "./tokens.ts";
import { readBody, type Visit, type VisitEnv } from "./visits.ts";

const loadLoginPages = lazy(() => import("./login-pages.ts"), SDK_DESCRIPTORS);

/** Serves the addresses that this config calls for, and leaves all others to other plugins. */
export function signInRoutes(state: SignInState, config: Config): Hooks["route"] {
  const app = createApp(state);
  const served: RegExp[] = [];
  if (config.auth?.signIn) {
    served.push(/^\/(oauth\/|\.well-known\/oauth-|(register|authorize|token)(\?|$))/);
    addAuthorizationServer(state, app);
  }
  if (ssoOf(config)) {
    served.push(/^\/oauth\/(sso|dashboard)(\?|$)/);
    app.get("/oauth/dashboard", (c) => handOver(state, c, { kind: "dashboard" }));
    app.get("/oauth/sso", (c) => finishErrand(state, c));
  }
  if (config.servers.some(isPerCaller)) {
    served.push(/^\/oauth\/(login|callback)(\?|$)/);
    app.on(["GET", "POST"], "/oauth/login", async (c) => (await loadLoginPages()).start(state, c));
    app.get("/oauth/callback", async (c) => (await loadLoginPages()).finish(state, c));
  }
  // A program that embeds the gateway must keep its own `Request` and `Response`.
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  return (request, response) =>
    served.some((paths) => paths.test(request.url ?? "")) ? listener(request, response) : undefined;
}

/** An app whose answers are never cached, and whose failures are shown as pages. */
function createApp(state: SignInState): Hono<VisitEnv> {
  const app = new Hono<VisitEnv>();
  app.use(async (c, next) => {
    const { incoming, outgoing } = c.env;
    c.set("issuer", publicUrl(state.services.config, incoming));
    outgoing.setHeader("cache-control", "no-store");
    outgoing.setHeader("x-content-type-options", "nosniff");
    // With `no-referrer`, a browser posts the form with `Origin: null`.
    outgoing.setHeader("referrer-policy", "same-origin");
    // A browser navigates to these pages, so no script of another origin needs to read them (RFC 9700, 2.6).
    if (/\/(authorize|login|callback|sso|dashboard)$/.test(c.req.path))
      outgoing.removeHeader("access-control-allow-origin");
    await next();
  });
  app.onError((error) => errorPage(state.publicError(error)));
  app.notFound((c) => c.json(new OAuthError("invalid_request", "There is no such address.").fields, 404));
  return app;
}

/** The identity provider sends people back to one address, whatever they signed in for. */
const finishErrand = (state: SignInState, c: Visit): Promise<Response> =>
  takeBack(state, c, async (errand, identity) => {
    const person = state.people.principalOf(identity.claims);
    if (errand.kind === "app") return allow(state, c, errand.consent, person, identity);
    if (errand.kind === "login") return (await loadLoginPages()).continueAs(state, c, errand.link, person);
    // Browsers never send a fragment, and the page takes it out of the address bar.
    return c.redirect(`${c.var.issuer}/#token=${await dashboardToken(state, person, identity)}`, 303);
  });

function addAuthorizationServer(state: SignInState, app: Hono<VisitEnv>): void {
  /** An endpoint that apps call, whose errors are JSON and not pages (RFC 6749, 5.2). */
  const endpoint = (status: 200 | 201, answer: typeof issueTokens) => async (c: Visit) => {
    try {
      const request = { issuer: c.var.issuer, body: await readBody(c), authorization: c.req.header("authorization") };
      return Response.json(await answer(state, request), { status });
    } catch (error) {
      const problem = state.publicError(error);
      if (problem.code !== "invalid_client") return Response.json(problem.fields, { status: problem.status });
      return Response.json(problem.fields, {
        status: 401,
        headers: { "www-authenticate": 'Basic realm="switchboard"' },
      });
    }
  };
  app.get("/.well-known/oauth-authorization-server/*", (c) => Response.json(serverMetadata(c.var.issuer)));
  app.get(`${METADATA_PATH}/*`, (c) => {
    const metadata = resourceMetadata(c.var.issuer, new URL(c.req.url).pathname.slice(METADATA_PATH.length));
    return metadata ? Response.json(metadata) : c.notFound();
  });
  // A host that finds no metadata tries the root.
  app.on(["GET", "POST"], ["/oauth/authorize", "/authorize"], (c) => authorize(state, c));
  app.on("POST", ["/oauth/register", "/register"], endpoint(201, register));
  app.on("POST", ["/oauth/token", "/token"], endpoint(200, issueTokens));
  app.post("/oauth/revoke", endpoint(200, revokeTokens));
}

/** RFC 8414 */
const serverMetadata = (issuer: string): JsonObject => ({
  issuer,
  authorization_endpoint: `${issuer}/oauth/authorize`,
  token_endpoint: `${issuer}/oauth/token`,
  registration_endpoint: `${issuer}/oauth/register`,
  revocation_endpoint: `${issuer}/oauth/revoke`,
  revocation_endpoint_auth_methods_supported: AUTH_METHODS,
  response_types_supported: ["code"],
  response_modes_supported: ["query"],
  grant_types_supported: GRANT_TYPES,
  token_endpoint_auth_methods_supported: AUTH_METHODS,
  code_challenge_methods_supported: ["S256"],
  scopes_supported: ["offline_access"],
  client_id_metadata_document_supported: true,
  authorization_response_iss_parameter_supported: true,
});

/** RFC 9728. `path` is what follows the well-known name, with or without the sub-path that the gateway is under. */
function resourceMetadata(issuer: string, path: string): JsonObject | undefined {
  const { origin } = new URL(issuer);
  const endpoint = [(origin + path).slice(issuer.length), path || "/mcp"].find((one) =>
    /^\/(mcp|sse)(\/[^/]+)?\/?$/.test(one),
  );
  if (!endpoint) return undefined;
  return {
    resource: issuer + endpoint,
    authorization_servers: [issuer],
    bearer_methods_supported: ["header"],
    resource_name: "Switchboard",
  };
}
