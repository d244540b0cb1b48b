// Zed's tool permissions and agent profiles: https://zed.dev/docs/ai/mcp
import { dig } from "../../protocol/json.ts";
import { zedFile } from "../folders.ts";
import { entriesOf, listOf } from "../values.ts";
import { layers, type Policy, type PolicyReader, type ToolRule } from "./policy.ts";

const ACTIONS: Record<string, ToolRule["action"]> = { deny: "deny", confirm: "ask" };

export const zed: PolicyReader = {
  read(entry, env): Policy {
    const settings = layers([zedFile(env)], entry);
    const all = (...path: string[]): [string, unknown][] => settings.flatMap((layer) => entriesOf(dig(layer, ...path)));
    const last = (...path: string[]): unknown => settings.map((layer) => dig(layer, ...path)).findLast(Boolean);
    const prefix = `mcp:${entry.name}:`;
    const permissions = all("agent", "tool_permissions", "tools").filter(([key]) => key.startsWith(prefix));
    const switched = (profile: unknown, isOn: boolean): string[] =>
      entriesOf(dig(profile, "context_servers", entry.name, "tools")).flatMap(([tool, on]) =>
        on === isOn ? [tool] : [],
      );

    const usual = String(last("agent", "default_profile") ?? "write");
    const profile = last("agent", "profiles", usual);
    const denied = switched(profile, false);
    const [stricter] =
      all("agent", "profiles").find(([, other]) => switched(other, false).some((tool) => !denied.includes(tool))) ?? [];
    const [judged] =
      permissions.find(([, its]) =>
        ["always_deny", "always_confirm"].some((key) => listOf(dig(its, key)).length > 0),
      ) ?? [];
    const rules = permissions.flatMap(([key, its]) => {
      const action = ACTIONS[String(dig(its, "default"))];
      return action ? [{ tools: [key.slice(prefix.length)], action }] : [];
    });
    return {
      only: dig(profile, "enable_all_context_servers") === false ? switched(profile, true) : undefined,
      rules: [{ tools: denied, action: "deny" }, ...rules],
      inexpressible:
        (judged && `${judged} has patterns`) ?? (stricter && `the profile ${stricter} turns some of its tools off`),
      timeout: Number(last("context_server_timeout")) * 1000 || undefined,
    };
  },
};
