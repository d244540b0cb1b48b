import { dig } from "./json.ts";

/** Whether MCP Apps' `visibility` offers a tool to models, or to its server's apps. Without one, both have it. */
export function isVisibleTo(audience: "model" | "app", tool: unknown): boolean {
  const visibility = dig(tool, "_meta", "ui", "visibility");
  return !Array.isArray(visibility) || visibility.includes(audience);
}
