import { localRequest } from "../edge/local.ts";
import { Json } from "../protocol/json.ts";
import { type TargetOptions, withTarget } from "./running/target.ts";
import { printable } from "./terminal/printable.ts";

function table(tools: Json[]): string {
  const width = Math.max(...tools.map(({ value }) => String(value.name).length));
  const room = process.stdout.isTTY ? Math.max(process.stdout.columns - width - 2, 20) : Infinity;
  const rows = tools.map(({ value: { name, description = "" } }) => {
    const [summary = ""] = String(description).trim().split(/\r?\n/);
    return `${String(name).padEnd(width)}  ${summary.length > room ? `${summary.slice(0, room - 1)}…` : summary}`.trimEnd();
  });
  return rows.map((row) => `${row}\n`).join("");
}

export function tools(options: TargetOptions & { json?: boolean }): Promise<number> {
  return withTarget(options, async (gateway, caller) => {
    const { body, failure } = await localRequest(gateway, "tools/list", Json.empty, caller);
    if (failure) throw failure;
    const listed = body.array("tools").filter((tool) => tool !== undefined);
    process.stdout.write(printable(options.json ? `${body.members.get("tools")}\n` : table(listed)));
    if (listed.length === 0) gateway.log.warn(`there are no tools; the config is ${gateway.config.file}`);
    for (const upstream of gateway.upstreams) {
      if (upstream.status().state === "starting")
        upstream.log.warn("is still starting; `switchboard check` waits for it");
    }
    return 0;
  });
}
