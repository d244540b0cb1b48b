import type { IncomingMessage } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import { Cancellation } from "../async/cancellation.ts";
import { readPosted } from "../edge/http/body.ts";
import { localRequest } from "../edge/local.ts";
import type { Caller, Principal } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Upstream } from "../upstream/upstream.ts";
import type { Admin } from "./admin.ts";
import { approvalRoutes } from "./approvals.ts";
import type { ReplyReport } from "./reports.ts";
import { stateReport } from "./state.ts";

export type App = Hono<{ Bindings: HttpBindings; Variables: { principal: Principal } }>;

const OUTPUT_LINES = 200;

const callerOf = (principal: Principal, profile: string | undefined): Caller => ({
  principal,
  profile: profile || undefined,
  host: { id: principal.id },
});

/**
 * The admin API. `admit` says who is asking, or throws.
 * Servers and profiles are named in the query, as their names may hold dots and slashes.
 */
export function api(admin: Admin, admit: (request: IncomingMessage) => Promise<Principal>): App {
  const { core } = admin;
  function serverOf(name: string | undefined): Upstream {
    const found = core.upstreams.find((upstream) => upstream.name === name);
    if (!found) throw new GatewayError("not_found", `There is no server ${JSON.stringify(name ?? "")}`);
    return found;
  }

  const app: App = new Hono();
  app.use(async (c, next) => {
    c.set("principal", await admit(c.env.incoming));
    if (c.req.method === "POST" && core.drain.isDraining)
      throw new GatewayError("not_accepting", "The gateway is shutting down");
    await next();
  });

  app.get("/state", (c) => c.json(stateReport(admin, c.var.principal)));

  app.route("/", approvalRoutes(core));

  app.get("/output", (c) => c.json(serverOf(c.req.query("server")).output().slice(-OUTPUT_LINES)));

  app.post("/restart", (c) => {
    const upstream = serverOf(c.req.query("server"));
    upstream.log.info(`restarting, as ${c.var.principal.id} asked`);
    upstream.restart();
    return c.json({});
  });

  app.post("/clear-cache", async (c) => {
    const upstream = serverOf(c.req.query("server"));
    upstream.log.info(`clearing its cache, as ${c.var.principal.id} asked`);
    await core.store.advance(upstream.name);
    return c.json({});
  });

  app.get("/tools", (c) => {
    const caller = callerOf(c.var.principal, c.req.query("profile"));
    // The page hears of the lists that this starts with its next state.
    core.views.settled(caller);
    const view = core.views.for(caller);
    return c.json(
      [...view.tools.values()].map((entry) => ({
        name: entry.name,
        server: entry.source.name,
        isCached: entry.cache !== undefined,
        definition: view.describe(entry).value,
      })),
    );
  });

  // The body is a JSON-RPC request, so that it is read under the same limits as a host's.
  app.post("/call", async (c) => {
    const caller = callerOf(c.var.principal, c.req.query("profile"));
    const cancellation = new Cancellation();
    c.env.outgoing.on("close", () => c.env.outgoing.writableEnded || cancellation.cancel());
    const { message, reservation } = await readPosted(c.env.incoming, caller.principal.id, core.config.limits);
    if (cancellation.cancelled) reservation?.release();
    else c.env.outgoing.on("close", () => reservation?.release());
    if (!Array.isArray(message) && message.kind === "invalid") throw message.error;
    if (Array.isArray(message) || message.kind !== "request" || message.method !== "tools/call")
      throw new GatewayError("invalid_request", "The body must be one tools/call request");
    const startedAt = performance.now();
    const { kind, body, cache } = await localRequest(core, message.method, message.params, caller, cancellation);
    const ms = performance.now() - startedAt;
    return c.json({ kind, text: body.text, ms, cache: cache?.outcome } satisfies ReplyReport);
  });
  return app;
}
