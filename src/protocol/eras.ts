// The two eras of MCP: legacy (sessions and `initialize`) and modern (each request stands alone).

import { isObject, type Json } from "./json.ts";

export type Era = "legacy" | "modern";

export const MODERN_VERSION = "2026-07-28";
export const LATEST_LEGACY_VERSION = "2025-11-25";
export const LEGACY_VERSIONS: readonly string[] = [LATEST_LEGACY_VERSION, "2025-06-18", "2025-03-26", "2024-11-05"];

/** The `_meta` keys of the modern era. Importing them from the SDK would load all of it at every start. */
export const META = {
  version: "io.modelcontextprotocol/protocolVersion",
  capabilities: "io.modelcontextprotocol/clientCapabilities",
  clientInfo: "io.modelcontextprotocol/clientInfo",
  serverInfo: "io.modelcontextprotocol/serverInfo",
  logLevel: "io.modelcontextprotocol/logLevel",
  subscription: "io.modelcontextprotocol/subscriptionId",
} as const;

export const TASKS_EXTENSION = "io.modelcontextprotocol/tasks";
export const SKILLS_EXTENSION = "io.modelcontextprotocol/skills";
/** In `_meta`, this names the legacy task that a message belongs to. */
export const RELATED_TASK = "io.modelcontextprotocol/related-task";
export const APPS_EXTENSION = { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } };

const LOG_LEVELS: unknown[] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/** A log level's rank, or -1 if it is none. */
export const severity = (level: unknown): number => LOG_LEVELS.indexOf(level);

// The legacy era allows only an object as a tool's structured output, and SDK 1.x rejects the whole
// list over anything else. Like SDK 2.x, we then put the value under `result`.

const hasOtherOutput = ({ value: { outputSchema } }: Json): boolean =>
  isObject(outputSchema) && outputSchema.type !== "object";

/** SDK 1.x also rejects `true` and `false` as the schema of a top-level property. */
function spellOutBooleans(schema: Json): Json {
  return schema.map("properties", (properties) => {
    const booleans = Object.entries(properties.value).filter(([, one]) => typeof one === "boolean");
    const spelt = booleans.map(([name, one]) => [name, one ? "{}" : '{"not":{}}']);
    return booleans.length === 0 ? properties : properties.with(Object.fromEntries(spelt));
  });
}

export function legacyTool(tool: Json): Json {
  const plain = tool.map("inputSchema", spellOutBooleans);
  const schema = tool.object("outputSchema");
  if (!schema || !hasOtherOutput(tool)) return plain.map("outputSchema", spellOutBooleans);
  // References from the root must follow the schema down, unless it has a base of its own.
  const moved = schema.value.$id
    ? schema.text
    : schema.text.replace(/(?<!\\)("\$ref"\s*:\s*"#)(?=["/])/g, "$1/properties/result");
  const dialect = schema.members.has("$schema") ? `"$schema":${schema.members.get("$schema")},` : "";
  return plain.with({
    outputSchema: `{${dialect}"type":"object","properties":{"result":${moved}},"required":["result"]}`,
  });
}

export function legacyOutput(result: Json, tool: () => Json | undefined): Json {
  const structuredContent = result.value.structuredContent;
  if (structuredContent === undefined) return result;
  const definition = tool();
  if (isObject(structuredContent) && !(definition && hasOtherOutput(definition))) return result;
  return result.with({ structuredContent: `{"result":${result.members.get("structuredContent")}}` });
}
