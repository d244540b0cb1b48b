// The admin API, which the dashboard and the commands use. Servers and profiles are named in the query, as their names
// may hold dots and slashes.

import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import { lazy } from "../../lib/lazy.ts";
import { PRODUCT } from "../../lib/product.ts";
import type { Principal, Server, Services, View } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { dig, quote } from "../../protocol/json.ts";
import { mayUseProfile } from "../../protocol/messages.ts";
import { INTERVAL_MS } from "../metrics/counters.ts";
import { addCallRoutes } from "./calls.ts";
import type { StateReport } from "./reports.ts";
import { sessionOf } from "./running-gateways.ts";
import type { Admin } from "./setup.ts";
import { addToolRoutes } from "./tools.ts";

/** Routes that know who is asking. */
export type App = Hono<{ Bindings: HttpBindings; Variables: { principal: Principal } }>;

const loadUsage = lazy(() => import("./usage.ts"));

const OUTPUT_LINES = 200;
/** All that a person who is no admin may ask for. Each of these gives them only what is their own. */
const OWN_ROUTES = /^\/api\/(state|history|payloads|logins|log-out)$/;

/** `admit` says who is asking, or throws. */
export function adminApi(admin: Admin, admit: (request: IncomingMessage) => Promise<Principal>): App {
  const { services } = admin;
  const app: App = new Hono();
  app.use(async (c, next) => {
    c.set("principal", await admit(c.env.incoming));
    if (!c.var.principal.admin && !OWN_ROUTES.test(c.req.path))
      throw new GatewayError("forbidden", "Only an admin may do that");
    if (c.req.method === "POST" && services.isStopping)
      throw new GatewayError("not_accepting", "The gateway is shutting down");
    await next();
  });
  app.get("/state", (c) => c.json(stateReport(admin, c.var.principal)));
  addServerRoutes(app, services);
  addApprovalRoutes(app, admin);
  addCallRoutes(app, admin);
  addToolRoutes(app, services);
  addLoginRoutes(app, services);
  app.get("/usage", async (c) => c.json(await (await loadUsage()).ownUsage(admin)));
  app.get("/sessions", async (c) => c.json(await (await loadUsage()).sessionsReport(admin)));
  return app;
}

/** Any reload or change of a list replaces every view, so a new id tells the page to list the tools again. */
const viewIds = new WeakMap<View, string>();

/** Without the gateway's own page, an `audience` sends hosts straight to the provider. */
function hostSignIn({ config: { auth } }: Services): StateReport["signIn"] {
  if (dig(auth, "signIn")) return dig(auth, "jwt", "clientId") ? "provider" : "key";
  return dig(auth, "jwt", "audience") ? "provider" : undefined;
}

function stateReport({ services, counters }: Admin, principal: Principal): StateReport {
  const { config } = services;
  const [history] = services.hooks("history");
  const named = Object.keys(config.profiles).filter((name) => name !== "default");
  // An admin may connect hosts for others, so all profiles are offered.
  const profiles = ["", ...named].filter((name) => principal.admin || mayUseProfile(principal, name || undefined));
  const usual = (!principal.admin && principal.profile) || "default";
  const own: StateReport = {
    version: PRODUCT.version,
    needsKey: config.auth !== undefined,
    signIn: hostSignIn(services),
    hasPort: services.origin !== "",
    endpoint: config.listen.publicUrl && `${config.listen.publicUrl}/mcp`,
    principal: principal.name ?? principal.id,
    principalId: principal.id,
    isAdmin: principal.admin === true,
    reload: { failure: undefined, needsRestart: [] },
    history: history ? (history.hasPayloads ? "payloads" : "calls") : "none",
    profiles,
    modes: profiles.map((name) => config.profiles[name || usual]?.mode ?? "list"),
    catalog: "",
    servers: [],
    calls: [],
    intervals: [],
    intervalMs: INTERVAL_MS,
    coveredMs: 0,
  };
  if (!principal.admin) return own;
  const view = services.views.for({ principal });
  const catalog = viewIds.get(view) ?? randomUUID();
  viewIds.set(view, catalog);
  return {
    ...own,
    ...sessionOf(services),
    reload: services.reloadStatus,
    catalog,
    servers: services.serverReports(),
    calls: counters.lastCalls,
    intervals: counters.intervals,
    coveredMs: counters.coveredMs,
  };
}

function addServerRoutes(app: App, services: Services): void {
  function serverOf(name = ""): Server {
    const found = services.servers.find((server) => server.name === name);
    if (!found) throw new GatewayError("not_found", `There is no server ${quote(name)}`);
    return found;
  }

  app.get("/output", (c) => c.json(serverOf(c.req.query("server")).output().slice(-OUTPUT_LINES)));

  app.post("/restart", (c) => {
    const server = serverOf(c.req.query("server"));
    const wasStopped = server.state === "stopped";
    // Fifty sessions must not each start a server that none of them was using.
    if (wasStopped && c.req.query("ifRunning")) return c.json({ did: "nothing" });
    server.restart();
    // A server that starts for each caller has nothing to start until one comes.
    const did = server.state === "stopped" ? "nothing" : wasStopped ? "start" : "restart";
    if (did !== "nothing") server.log.info(`${did}ing, as ${c.var.principal.name ?? c.var.principal.id} asked`);
    return c.json({ did });
  });

  app.post("/clear-cache", async (c) => {
    const server = serverOf(c.req.query("server"));
    server.log.info(`clearing its cache, as ${c.var.principal.name ?? c.var.principal.id} asked`);
    await services.store.advance(server.name);
    return c.json({});
  });
}

function addLoginRoutes(app: App, services: Services): void {
  app.get("/logins", async (c) => c.json((await services.hooks("logins")[0]?.list(c.var.principal)) ?? []));
  app.post("/log-out", async (c) => {
    const [logins] = services.hooks("logins");
    if (!logins) throw new GatewayError("not_found", "No server here has a login for each caller");
    return c.json({ isRevoked: await logins.end(c.var.principal, c.req.query("server") ?? "") });
  });
}

function addApprovalRoutes(app: App, { loadQueue }: Admin): void {
  app.get("/approvals", async (c) => c.json(await (await loadQueue()).list(Boolean(c.req.query("standing")))));
  for (const [path, state] of [
    ["/approve", "approved"],
    ["/reject", "rejected"],
    ["/withdraw", "withdrew"],
  ] as const) {
    app.post(path, async (c) => {
      const id = c.req.query("id") ?? "";
      const decided = await (await loadQueue()).decide(id, state, c.var.principal.id);
      if (decided) return c.json(decided);
      const why =
        state === "withdrew"
          ? `No approval stands as ${quote(id)}; a call may have used it, or it has expired`
          : `No call waits as ${quote(id)}; it may be decided, or have expired`;
      throw new GatewayError("not_found", why);
    });
  }
}
