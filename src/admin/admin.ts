import type { IncomingMessage, ServerResponse } from "node:http";
import type { Authenticate } from "../auth/authenticator.ts";
import type { Core } from "../edge/core.ts";
import type { Upstream } from "../upstream/upstream.ts";
import { Activity } from "./activity.ts";
import { Counters } from "./metrics/counters.ts";

export type Routes = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** What the routes report on, which must be gathered from the start. */
export interface History {
  counters: Counters;
  activity: Activity;
  /** The servers that the gateway started with. */
  original: WeakSet<Upstream>;
}

/** Loads hono on the first request for a route other than MCP's, which a laptop's gateway may never get. */
export function lazyRoutes(core: Core, authenticate: Authenticate): Routes {
  const history = { counters: new Counters(core), activity: new Activity(), original: new WeakSet(core.upstreams) };
  core.observers.add(history.counters.record).add(history.activity.record);
  let routes: Promise<Routes> | undefined;
  return async (request, response) => {
    routes ??= import("./routes.ts").then(({ createRoutes }) => createRoutes(core, authenticate, history));
    return (await routes)(request, response);
  };
}
