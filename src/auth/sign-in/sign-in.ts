import { getRequestListener } from "@hono/node-server";
import type { Core } from "../../edge/core.ts";
import type { HttpOptions } from "../../edge/http/gate.ts";
import type { CheckToken } from "../authenticator.ts";
import { accessTokens } from "./access.ts";
import { signInRoutes } from "./routes.ts";
import { Site } from "./site.ts";

export interface SignIn {
  routes: HttpOptions["routes"];
  checkToken: CheckToken;
}

/** It outlives reloads, and always acts by the running config. */
export function createSignIn(core: Core): SignIn {
  const site = new Site(core);
  return {
    routes: getRequestListener(signInRoutes(site).fetch, { overrideGlobalObjects: false }),
    checkToken: accessTokens(site),
  };
}
