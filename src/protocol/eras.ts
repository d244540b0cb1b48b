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
export const APPS_EXTENSION = { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } };

const LOG_LEVELS: unknown[] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/** A log level's rank, or -1 if it is none. */
export const severity = (level: unknown): number => LOG_LEVELS.indexOf(level);
