import { getRequestListener } from "@hono/node-server";
import { lazy } from "../../../async/lazy.ts";
import type { Config } from "../../../config/load.ts";
import type { HttpOptions } from "../../../edge/http/gate.ts";
import type { CallerLogins } from "../../../upstream/caller-logins.ts";
import type { Upstream } from "../../../upstream/upstream.ts";
import type { Site } from "../site.ts";
import { forgetRemovedKeys } from "./accounts.ts";
import { ServerLogins } from "./server-logins.ts";

export interface Logins {
  routes: HttpOptions["routes"];
  open(upstream: Upstream, changed: (ended: string | undefined) => void): CallerLogins;
  reloaded(before: Config): Promise<void>;
}

/** `oauth.perCaller`, for all servers. It outlives reloads. */
export function createLogins(site: Site): Logins {
  const byUpstream = new WeakMap<Upstream, ServerLogins>();
  const running = (): ServerLogins[] => site.core.upstreams.flatMap((upstream) => byUpstream.get(upstream) ?? []);
  // The SDK's client opens up to 80 files at once.
  const loadRoutes = lazy(async () => {
    const app = (await import("./routes.ts")).loginRoutes(site, () =>
      Promise.all(running().map((one) => one.follow())),
    );
    return getRequestListener(app.fetch, { overrideGlobalObjects: false });
  }, 128);
  return {
    routes: async (request, response) => (await loadRoutes())(request, response),
    open(upstream, changed) {
      const logins = new ServerLogins(site, upstream, changed);
      byUpstream.set(upstream, logins);
      return logins;
    },
    reloaded(before) {
      for (const logins of running()) logins.reloaded();
      return forgetRemovedKeys(site, before);
    },
  };
}
