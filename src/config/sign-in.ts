// What `auth.signIn`, `oauth.perCaller` and `oauth.grant` need of the rest of a config.
import { dig } from "../protocol/json.ts";
import type { Config } from "./load.ts";
import type { Mistake } from "./mistakes.ts";
import type { ConfigEntries } from "./schema.ts";
import type { ServerEntry } from "./server-schema.ts";
import type { ServerSettings } from "./servers.ts";

export const isPerCaller = ({ launch }: ServerSettings): boolean =>
  launch.kind === "remote" && launch.oauth?.perCaller === true;

/** Whether the gateway has pages where people type their keys. */
export const takesKeysOnPages = ({ auth, servers }: Config): boolean =>
  auth?.signIn === true || servers.some(isPerCaller);

export function signInWarnings({ auth, servers, listen: { publicUrl = "" } }: ConfigEntries): string[] {
  const hasPages = auth?.signIn || Object.values(servers).some(({ oauth }) => oauth?.perCaller);
  const isExposed = /^http:\/\/(?!(localhost|127(\.\d+){3}|\[::1\])([:/]|$))/i.test(publicUrl);
  return hasPages && isExposed
    ? ["listen.publicUrl is not https, so keys typed at its pages can be overheard, and hosts may refuse to sign in"]
    : [];
}

function oauthProblem({ oauth = {}, url = "", transport, headers, cache, tools }: ServerEntry): string | undefined {
  const isService = oauth.grant === "client_credentials";
  if (!isService && !oauth.perCaller) return undefined;
  const what = isService ? "grant: client_credentials" : "perCaller";
  if (isService && oauth.perCaller) return `${what} is one login for all, and excludes perCaller`;
  if (isService && !(oauth.clientId && oauth.clientSecret)) return `${what} needs clientId and clientSecret`;
  if (transport === "ws" || /^ws/i.test(url))
    return `${what} needs HTTP; a WebSocket server takes its token from headers`;
  if (
    Object.keys(headers).some((name) => /^authorization$/i.test(name)) ||
    (URL.canParse(url) && new URL(url).username)
  )
    return `${what} would never be used beside the credential in headers or url; remove one`;
  if (isService && Object.values(headers).some((value) => value.includes("${caller:")))
    return `${what} is one login for all, and excludes callers' variables`;
  const rules = [cache, ...Object.values(tools).map((tool) => tool.cache)];
  if (!isService && rules.some((rule) => dig(rule, "shared")))
    return `${what} excludes cache.shared, which would give one caller's results to another`;
  return undefined;
}

/** An empty `keys` is no mistake, or removing the last key would be refused and leave it working. */
export function signInMistakes({ auth, servers }: ConfigEntries, written: unknown): Mistake[] {
  const hasKeys = dig(written, "auth", "keys") !== undefined;
  const mistakes: Mistake[] = [];
  if (auth?.signIn && !hasKeys)
    mistakes.push({ path: ["auth", "signIn"], message: "needs auth.keys, as people sign in with a key" });
  for (const [name, server] of Object.entries(servers)) {
    const lacksKeys = server.enabled && server.oauth?.perCaller && !hasKeys;
    const message = lacksKeys ? "perCaller needs auth.keys, as each key has its own login" : oauthProblem(server);
    if (message) mistakes.push({ path: ["servers", name, "oauth"], message });
  }
  return mistakes;
}
