import { digest } from "../protocol/digest.ts";
import type { ServerSettings } from "./servers.ts";
import type { Expansion } from "./variables.ts";

/** These change what the gateway makes of a server's lists, and not the lists. */
const OWN_BUSINESS = /^(allow|deny|tools|prefix|cache|timeout|startTimeout|start|idleTimeout|enabled|projects)$/;

/**
 * What a saved catalog is good for. That is the server's fingerprint, unless this holds values that differ from one
 * start to the next: the project, a command's token, an inherited environment. Then it is the entry as written,
 * with its other values.
 */
export function catalogKey(
  { name, fingerprint, inheritEnv }: ServerSettings,
  written: unknown,
  filled: Expansion["filled"],
  isFromCommand: (variable: string) => boolean,
): string {
  const own = filled.filter(({ path }) => path[0] === "servers" && path[1] === name);
  const lasting = own.filter((one) => one.name !== "workspaceFolder" && !isFromCommand(one.name.replace(/^env:/, "")));
  if (lasting.length === own.length && !inheritEnv) return fingerprint;
  const entry = Object.entries(written ?? {}).filter(([key]) => !OWN_BUSINESS.test(key));
  return digest(JSON.stringify([name, entry, lasting.map(({ text }) => text)]));
}
