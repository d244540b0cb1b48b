import { digest } from "../protocol/digest.ts";
import { dig, type JsonObject } from "../protocol/json.ts";
import type { ServerSettings } from "./servers.ts";
import type { Expansion } from "./variables.ts";

/** These keys change what the gateway makes of a server's lists, and never what the server lists. */
const GATEWAY_KEYS = /^(allow|deny|tools|prefix|cache|timeout|startTimeout|start|idleTimeout|enabled|projects)$/;

/**
 * A saved catalog holds while this key stays the same. Usually it is the server's fingerprint. But that may include
 * values which differ at each start: the project, a command's token, or inherited variables. The key is then made
 * from the entry as it is `written`, and from the values of its other variables.
 */
export function catalogKey(server: ServerSettings, written: JsonObject, filled: Expansion["filled"]): string {
  const varies = (variable: string): boolean =>
    variable === "workspaceFolder" || dig(written, "variables", variable.replace(/^env:/, "")) !== undefined;
  const own = filled.filter(({ path }) => path[0] === "servers" && path[1] === server.name);
  const stable = own.filter(({ name }) => !varies(name));
  if (stable.length === own.length && !server.inheritEnv) return server.fingerprint;
  const entry = Object.entries(dig(written, "servers", server.name) ?? {}).filter(([key]) => !GATEWAY_KEYS.test(key));
  return digest(JSON.stringify([server.name, entry, stable.map(({ text }) => text)]));
}
