// Judges cases with the views and the policy that real calls meet. The lock's tools stand in for the servers.

import { join } from "node:path";
import { suggest } from "../../lib/suggest.ts";
import { counted, say } from "../../lib/terminal/output.ts";
import type { Caller, Cli, Config, Principal, ServerSettings, Source, Views } from "../../plugin.ts";
import { define } from "../../protocol/definitions.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { exactJson, Json } from "../../protocol/json.ts";
import { createListing, NO_LISTS } from "../../protocol/lists.ts";
import { ANONYMOUS } from "../../protocol/messages.ts";
import { Secrets } from "../../secrets/secrets.ts";
import { principalOf } from "../jwt/person.ts";
import { dryRun, Policy } from "../rules/policy.ts";
import { type Case, readCases } from "./cases.ts";

const SILENT: Source["log"] = { debug() {}, info() {}, warn() {}, error() {}, child: () => SILENT as never };

/** Has every variable, and so sees every server. */
const everyone = ({ servers }: Config): Principal => ({
  ...ANONYMOUS,
  variables: Object.fromEntries(servers.flatMap(({ callerVariables }) => callerVariables.map((name) => [name, name]))),
});

function pinnedSource(settings: ServerSettings, { limits: { nesting } }: Config): Source {
  const origin = { isLegacy: false, needsHeaders: false, nesting };
  const tools = Object.values(settings.pins?.tools ?? {}).map((tool) =>
    define("tools", new Json(JSON.stringify(tool)), origin),
  );
  const listing = createListing({ era: "modern", capabilities: {} }, { ...NO_LISTS, tools });
  return {
    name: settings.name,
    settings,
    log: SILENT,
    isOwn: false,
    variesByCaller: true,
    listingFor: ({ principal }) =>
      settings.callerVariables.every((name) => principal.variables?.[name]) ? listing : undefined,
    settle: () => undefined,
    hints: () => undefined,
    acquire() {
      throw new Error("a test makes no call");
    },
  };
}

/** Throws a `GatewayError` if the gateway would not let this caller in. */
function callerOf(cli: Cli, config: Config, { as, claims, profile }: Case): Caller {
  if (!claims) return cli.callerAs(config, as, profile);
  const jwt = config.auth?.jwt;
  if (!jwt) throw new Error("it has claims, but the config has no auth.jwt");
  const given = { iss: jwt.issuer, sub: "someone", ...JSON.parse(exactJson(claims)) };
  if (typeof given.sub !== "string" || given.sub === "") throw new Error("its sub must be text; put it in quotes");
  return cli.callerAs(config, principalOf(jwt, config, given, ""), profile);
}

/** Says how a case fails, if it does. */
async function failureOf(
  cli: Cli,
  config: Config,
  views: Views,
  policy: Policy,
  one: Case,
): Promise<string | undefined> {
  const known = views.create({ principal: everyone(config) }).inventory.tools.map(({ name }) => name);
  if (!known.includes(one.call)) {
    const problem = config.disabled.find(({ name }) => one.call.startsWith(`${name}__`));
    if (problem) return `its server is left out: ${problem.problem ?? "it has enabled: false"}`;
    return `gateway.lock has no such tool${suggest(one.call, known).replace(/^; known.*/, "")}; \`switchboard pin\` records new ones`;
  }
  let caller: Caller;
  try {
    caller = callerOf(cli, config, one);
  } catch (error) {
    if (!(error instanceof GatewayError) || error.code === "not_found") return messageOf(error);
    // A caller who is not let in sees no tool, and has every call refused.
    if (one.expect === "hidden" || one.expect === "deny") return undefined;
    return `expected ${one.expect}, but the caller is not let in: ${error.message}`;
  }
  const entry = views.for(caller).tools.get(one.call);
  const { action, why } = entry
    ? await dryRun(policy, views, { ...caller, seen: one.seen }, entry, new Json(exactJson(one.arguments)))
    : { action: "hidden", why: "this caller does not see the tool" };
  return action === one.expect ? undefined : `expected ${one.expect}, got ${action}: ${why}`;
}

export async function test(cli: Cli, file: string | undefined, options: { config?: string }): Promise<number> {
  const config = cli.loadWithoutSecrets(options.config);
  const cases = readCases(file ?? join(config.folder, "gateway.test.yaml"));
  const pinned = config.servers.filter(({ pins }) => pins).map((settings) => pinnedSource(settings, config));
  const views = await cli.viewsOf(config, pinned, SILENT);
  const policy = new Policy(config);
  const secrets = new Secrets();
  secrets.add(config.secrets, config.ordinarySecrets);
  let failed = 0;
  for (const one of cases) {
    const failure = await failureOf(cli, config, views, policy, one);
    if (failure === undefined) continue;
    failed++;
    // The error of a failed condition may quote a fixed argument, which may be a secret.
    say(secrets.mask(`FAIL  ${one.where}: ${one.call}: ${failure}`));
  }
  say(`${cases.length - failed} of ${counted(cases.length, "case")} passed`);
  return failed > 0 ? 1 : 0;
}
