// OpenCode's permissions, in both of its layouts: https://opencode.ai/docs/permissions
import { join } from "node:path";
import { dig, isObject } from "../../protocol/json.ts";
import { OPENCODE_PROJECT_FILES, openCodeFiles } from "../folders.ts";
import { entriesOf, listOf } from "../values.ts";
import { layers, type PolicyReader, type ToolRule } from "./policy.ts";
import { afterPrefix, coversAnyServer, plainName } from "./tool-rules.ts";

/** Each glob on `<server>_<tool>` with its effect. The last that matches decides. */
function permissionsIn(settings: unknown[]): [string, unknown][] {
  const switches = settings.flatMap((layer) => entriesOf(dig(layer, "tools")));
  const effects = settings.flatMap((layer) => {
    const permission = dig(layer, "permission");
    return entriesOf(typeof permission === "string" ? { "*": permission } : permission);
  });
  // It merges these as objects, so a glob that comes again keeps its first place.
  const merged = new Map([
    ...switches.map(([glob, isOn]): [string, unknown] => [glob, isOn ? "allow" : "deny"]),
    // The resource of an MCP tool is always `*`.
    ...effects.map(([glob, effect]): [string, unknown] => [glob, isObject(effect) ? effect["*"] : effect]),
  ]);
  const listed = settings
    .flatMap((layer) => listOf(dig(layer, "permissions")))
    .filter((rule) => (dig(rule, "resource") ?? "*") === "*");
  return [...merged, ...listed.map((rule): [string, unknown] => [String(dig(rule, "action")), dig(rule, "effect")])];
}

export const openCode: PolicyReader = {
  // It runs a project's servers without asking.
  isApproved: () => true,

  read(entry, env, project) {
    const local = project === undefined ? [] : OPENCODE_PROJECT_FILES.map((path) => join(project, path));
    const files = [...openCodeFiles(env), ...(env.OPENCODE_CONFIG ? [env.OPENCODE_CONFIG] : []), ...local];
    const settings = layers(files, entry);
    const toolsOf = (glob: string): string[] => afterPrefix(glob, `${plainName(entry.name)}_`);
    const last = (...paths: string[][]): unknown =>
      settings.flatMap((layer) => paths.map((path) => dig(layer, ...path))).findLast((value) => value !== undefined);

    const rules = permissionsIn(settings).flatMap(([glob, effect]): ToolRule[] => {
      if (effect !== "allow" && effect !== "deny" && effect !== "ask") return [];
      return [{ tools: toolsOf(glob), action: effect === "ask" && coversAnyServer(glob) ? "allow" : effect }];
    });
    const agents = settings.flatMap((layer) =>
      ["agent", "agents", "mode"].flatMap((key) => entriesOf(dig(layer, key))),
    );
    const [agent] =
      agents.find(([, its]) =>
        permissionsIn([its]).some(([glob]) => !coversAnyServer(glob) && toolsOf(glob).length > 0),
      ) ?? [];
    const isOff =
      last(["mcp", entry.name, "enabled"]) === false || last(["mcp", "servers", entry.name, "disabled"]) === true;
    return {
      off: isOff ? "mcp" : undefined,
      rules: rules.reverse(),
      inexpressible: agent && `the agent ${agent} has permissions of its own for it`,
      timeout: Number(last(["experimental", "mcp_timeout"], ["mcp", "timeout", "execution"])) || undefined,
    };
  },
};
