// Health checks, the dashboard, the control socket and the queue of calls that wait for approval.
import type { Manifest, PluginCommand } from "../../plugin.ts";

const command = (
  name: keyof typeof import("./commands.ts"),
  order: number,
  description: string,
  rest: Pick<PluginCommand, "arguments" | "options">,
): PluginCommand => ({
  name,
  description,
  group: "Watch",
  order,
  readsOnlyState: true,
  ...rest,
  load: async () => (await import("./commands.ts"))[name],
});

const AS_JSON = { options: { "--json": "print them as JSON" } };
const BY_ID = { arguments: { "<id>": "as `approvals` shows it" } };

const manifest: Manifest = {
  name: "admin",
  needs: ["metrics", "search"],
  commands: [
    command("status", 1, "show the running gateways and their servers; exits 1 if none runs", AS_JSON),
    command("dashboard", 2, "open a running gateway's dashboard", {
      options: { "--no-browser": "only print the link" },
    }),
    command("logs", 3, "show what servers have printed lately, also after their host has closed", {
      arguments: { "[server]": "default: all" },
    }),
    command("restart", 3, "restart a server in every running gateway", { arguments: { "<server>": "its name" } }),
    command("approvals", 5, "list the calls that wait for approval", AS_JSON),
    command("approve", 6, "let a waiting call run, once", BY_ID),
    command("reject", 7, "refuse a waiting call", BY_ID),
  ],
  load: () => import("./setup.ts"),
};

export default manifest;
