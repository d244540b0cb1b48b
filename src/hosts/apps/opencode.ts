// OpenCode, in both of its layouts: https://opencode.ai/docs/permissions

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Env } from "../../config/variables.ts";
import { dig, entriesOf, isObject } from "../../protocol/json.ts";
import type { Approval } from "../approvals.ts";
import { agentsIn, dotConfig, gather, type HostApp, type HostEntry, layers, objectAt, settingsIn } from "../host.ts";
import { afterPrefix, coversAnyServer, matchesAny, type Policy, plainName, type ToolRule } from "../policy.ts";

/** OpenCode reads all of these, and a later one wins. */
const userFiles = (env: Env): string[] =>
  ["config.json", "opencode.json", "opencode.jsonc"].map((name) => join(dotConfig(env), "opencode", name));
const projectFiles = ["", ".opencode/"].flatMap((at) => [`${at}opencode.json`, `${at}opencode.jsonc`]);

/** Each glob on `<server>_<tool>` with its effect. The last that matches decides. */
function permissionsIn(settings: unknown[]): [string, unknown][] {
  const switches = gather(settings, "tools").flatMap(entriesOf);
  const effects = gather(settings, "permission").flatMap((all) => entriesOf(isObject(all) ? all : { "*": all }));
  // OpenCode merges these as objects, so a glob that comes again keeps its first place.
  const merged = new Map([
    ...switches.map(([glob, isOn]): [string, unknown] => [glob, isOn ? "allow" : "deny"]),
    // The resource of an MCP tool is always `*`.
    ...effects.map(([glob, effect]): [string, unknown] => [glob, isObject(effect) ? effect["*"] : effect]),
  ]);
  const listed = gather(settings, "permissions").filter((rule) => (dig(rule, "resource") ?? "*") === "*");
  return [...merged, ...listed.map((rule): [string, unknown] => [String(dig(rule, "action")), dig(rule, "effect")])];
}

function policy(entry: HostEntry, env: Env, project?: string): Policy {
  const local = project === undefined ? [] : projectFiles.map((path) => join(project, path));
  const settings = layers([...userFiles(env), ...(env.OPENCODE_CONFIG ? [env.OPENCODE_CONFIG] : []), ...local], entry);
  const toolsOf = (glob: string): string[] => afterPrefix(glob, `${plainName(entry.name)}_`);
  const last = (...paths: string[][]): unknown =>
    settings.flatMap((layer) => paths.map((path) => dig(layer, ...path))).findLast((value) => value !== undefined);

  const rules = permissionsIn(settings).flatMap(([glob, effect]): ToolRule[] => {
    if (effect !== "allow" && effect !== "deny" && effect !== "ask") return [];
    return [{ tools: toolsOf(glob), action: effect === "ask" && coversAnyServer(glob) ? "allow" : effect }];
  });
  const homes = [join(dotConfig(env), "opencode"), ...(project === undefined ? [] : [join(project, ".opencode")])];
  const agents = [
    ...settings.flatMap((layer) => ["agent", "agents", "mode"].flatMap((key) => entriesOf(dig(layer, key)))),
    ...agentsIn(homes.flatMap((home) => ["agent", "agents", "mode", "modes"].map((name) => join(home, name)))),
  ];
  const namesServer = ([glob]: [string, unknown]): boolean => !coversAnyServer(glob) && toolsOf(glob).length > 0;
  const [agent] = agents.find(([, its]) => permissionsIn([its]).some(namesServer)) ?? [];
  const { name } = entry;
  const isOff = last(["mcp", name, "enabled"]) === false || last(["mcp", "servers", name, "disabled"]) === true;
  return {
    off: isOff ? "mcp" : undefined,
    rules: rules.reverse(),
    inexpressible: agent && `the agent ${agent} has permissions of its own for it`,
    timeout: Number(last(["experimental", "mcp_timeout"], ["mcp", "timeout", "execution"])) || undefined,
  };
}

function approvals({ name }: HostEntry, env: Env, projects: string[]): Approval[] {
  const files = [...userFiles(env), ...projects.flatMap((project) => projectFiles.map((path) => join(project, path)))];
  const grant: Approval["grant"] = (tool, gateway) => ({
    path: ["permission", `${plainName(gateway)}_${tool}`],
    value: "allow",
  });
  const toolsOf = (glob: string): string[] => afterPrefix(glob, `${plainName(name)}_`);
  return files.flatMap((file) =>
    entriesOf(settingsIn(file).permission).flatMap(([glob, effect], at, all) => {
      if (effect !== "allow" || coversAnyServer(glob)) return [];
      // The last glob that matches decides, and the new one will be the last of all.
      const except = all.slice(at + 1).flatMap(([later, its]) => (its === "allow" ? [] : toolsOf(later)));
      return toolsOf(glob).flatMap((tool) =>
        matchesAny(except, tool) ? [] : { tool, except, file, takesGlobs: true, grant },
      );
    }),
  );
}

export const openCode: HostApp = {
  id: "opencode",
  title: "OpenCode",
  key: "mcp",
  files: (env) => userFiles(env).toReversed(),
  projectFiles,
  // OpenCode reads all of its files, so the entry goes where the other servers are.
  pickFile: (existing, env, project) =>
    existing.find((file) => readFileSync(file).includes('"mcp"')) ??
    existing[0] ??
    (project === undefined ? userFiles(env)[1] : undefined),
  signs: { name: /opencode/, entry: /^(environment|type:local|type:remote)$/ },
  startsInProject: true,
  passesEnv: ["*"],
  timeoutUnit: 1,
  redirectUri: (port = "19876") => `http://127.0.0.1:${port}/mcp/oauth/callback`,
  policy,
  approvals,
  // OpenCode runs a project's servers without asking.
  isApproved: () => true,
  // Version 2 has the servers one level further down. In version 1, `servers` may be a server's name.
  serversPath(root) {
    const nested = dig(root, "mcp", "servers");
    return isObject(nested) && typeof nested.type !== "string" ? ["mcp", "servers"] : ["mcp"];
  },
  layOut({ old, launch: { command, args, env }, path, timeout }) {
    const entry = { type: "local", ...old, command: [command, ...args], environment: env };
    if (path.length === 1) return { ...entry, ...timeout("timeout", 1) };
    const { execution } = timeout("execution", 1, objectAt(old, "timeout"));
    return execution ? { ...entry, timeout: { ...objectAt(old, "timeout"), execution } } : entry;
  },
};
