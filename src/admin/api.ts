import type { IncomingMessage } from "node:http";
import { Hono } from "hono";
import type { Principal } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Upstream } from "../upstream/upstream.ts";
import type { Admin } from "./admin.ts";
import type { App } from "./app.ts";
import { approvalRoutes } from "./approvals.ts";
import { callRoutes } from "./calls.ts";
import { stateReport } from "./state.ts";
import { toolRoutes } from "./tools.ts";

const OUTPUT_LINES = 200;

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
  app.route("/", callRoutes(admin));
  app.route("/", toolRoutes(core));

  app.get("/output", (c) => c.json(serverOf(c.req.query("server")).output().slice(-OUTPUT_LINES)));

  app.post("/restart", (c) => {
    const upstream = serverOf(c.req.query("server"));
    const wasStopped = upstream.status().state === "stopped";
    upstream.restart();
    // A server that starts for each caller has nothing to start until one comes.
    const did = upstream.status().state === "stopped" ? "nothing" : wasStopped ? "start" : "restart";
    if (did !== "nothing") upstream.log.info(`${did}ing, as ${c.var.principal.id} asked`);
    return c.json({ did });
  });

  app.post("/clear-cache", async (c) => {
    const upstream = serverOf(c.req.query("server"));
    upstream.log.info(`clearing its cache, as ${c.var.principal.id} asked`);
    await core.store.advance(upstream.name);
    return c.json({});
  });
  return app;
}
