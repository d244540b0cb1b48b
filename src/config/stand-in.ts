// `pin`, `check` and `test` have no caller, and may have no secrets. This gives what can stand in for those.

import { claimVariables, withoutUnverified } from "../lib/claims.ts";
import { digest } from "../protocol/digest.ts";
import { isObject, type JsonObject, tryParse } from "../protocol/json.ts";
import type { Config } from "./load.ts";
import { namedPrincipals } from "./principals.ts";
import { launchFor, type ServerSettings } from "./servers.ts";
import type { Path } from "./yaml-file.ts";

/** Whether the value at this path bears on what a caller may call, so that nothing can stand in for it. */
const decidesCalls = ([section, , key]: Path): boolean =>
  /^(rules|profiles)$/.test(String(section)) ||
  (section === "servers" && /^(allow|deny|prefix|enabled|labels)$/.test(String(key)));

/** A value for an unset variable that the schema accepts there: a port, a URL or a word. */
export function forVariable(name: string, path: Path, whole: string, before: string): string | undefined {
  if (decidesCalls(path)) return undefined;
  const word = `unset-${digest(name).replace(/\W|_/g, "").slice(0, 32).toLowerCase()}`;
  const key = String(path.at(-1));
  if (key === "port" || (/^\w+:\/\/[^/]*:$/.test(before) && !whole.includes("@"))) return "1";
  if (before !== "" || !/^(redis|issuer|openapi|endpoint)$|ur[il]$/i.test(key)) return word;
  return `${key === "redis" || path[0] === "redis" ? "redis" : "https"}://${word}.invalid`;
}

function parseClaims(text: string): JsonObject {
  if (/^[^\s={]+=/.test(text))
    return Object.fromEntries(text.split(/\s+(?=[^\s=]+=)/).map((pair) => pair.split(/=(.*)/s, 2)));
  const claims = tryParse(text);
  if (isObject(claims)) return withoutUnverified(claims);
  throw new Error(`--claims must be a JSON object or name=value words, such as "email=ann@example.com sub=7"`);
}

/** Fills in callers' variables from `--claims`. An API's document is read without the headers that lack one. */
export function withStandIn(config: Config, claims = "{}"): Config {
  const given = parseClaims(claims);
  const named = namedPrincipals(config).map(({ variables }) => variables ?? {});
  const reachable = (server: ServerSettings): ServerSettings => {
    const { callerVariables, templates, launch } = server;
    const isComplete = (variables: Record<string, string>): boolean => callerVariables.every((name) => variables[name]);
    if (callerVariables.length === 0 || named.some(isComplete)) return server;
    const fromClaims = claimVariables(given, callerVariables);
    const variables = [{}, ...named].map((own) => ({ ...own, ...fromClaims })).find(isComplete);
    const settled = { ...server, callerVariables: [], templates: {} };
    if (variables) return { ...settled, launch: launchFor(server, variables) };
    if (!("url" in launch) || !launch.document) return server;
    const headers = Object.entries(launch.headers).filter(([name]) => !Object.hasOwn(templates, name));
    return { ...settled, launch: { ...launch, headers: Object.fromEntries(headers) } };
  };
  return { ...config, servers: config.servers.map(reachable) };
}
