// Hosts write the same things in different ways, and some use the same words for different things.
import { basename, dirname } from "node:path";
import { dig, isObject } from "../protocol/json.ts";

export interface Dialect {
  /** The host's name, or empty if it is unknown. */
  id: string;
  /** It starts a user's servers in the project that is open. */
  startsInProject?: boolean;
  /** Its servers get the environment of the terminal that it runs in. */
  passesEnv?: boolean;
  /** It fills in no variables, so a `${…}` reaches the server as it stands. */
  isLiteral?: boolean;
  /** It also fills in `$NAME` and `%NAME%`. */
  hasBareVariables?: boolean;
  /** The milliseconds in one unit of `timeout`. */
  timeoutUnit?: number;
  /** What a URL with no type means. */
  untyped?: "sse";
  /** Its type `http` also covers SSE servers. */
  fallsBackToSse?: boolean;
}

interface Signs {
  /** In the name of its file, or of the hidden folder around it. */
  name?: RegExp;
  /** Keys that only it has at the top of the file. */
  top?: string[];
  /** In a server's keys and type. */
  entry?: RegExp;
}

const terminal = { startsInProject: true, passesEnv: true, timeoutUnit: 1 };

const DIALECTS: Record<string, Omit<Dialect, "id"> & Signs> = {
  codex: { startsInProject: true, isLiteral: true, top: ["mcp_servers"] },
  zed: { isLiteral: true, timeoutUnit: 1000, top: ["context_servers"] },
  "claude-desktop": { isLiteral: true, name: /claude.?desktop/, top: ["preferences", "globalShortcut"] },
  "claude-code": { ...terminal, name: /claude|^\.mcp\.json/, top: ["projects", "numStartups"] },
  copilot: { timeoutUnit: 1, name: /copilot/ },
  opencode: { ...terminal, name: /opencode/, entry: /^(environment|type:local|type:remote)$/ },
  vscode: { fallsBackToSse: true, name: /vscode/, top: ["servers", "inputs"] },
  cursor: { name: /cursor/ },
  windsurf: { name: /windsurf|^mcp_config/, entry: /^serverUrl$/ },
  gemini: {
    ...terminal,
    hasBareVariables: true,
    name: /gemini/,
    top: ["theme", "ui", "general", "security", "selectedAuthType", "mcp.excluded", "mcp.allowed"],
    entry: /^(httpUrl|trust|includeTools|excludeTools)$/,
  },
  cline: {
    timeoutUnit: 1000,
    untyped: "sse",
    name: /cline|mcp_settings/,
    entry: /^(autoApprove|alwaysAllow|transportType|type:streamableHttp)$/,
  },
};

export const dialectOf = (id: string): Dialect => ({ ...DIALECTS[id], id });

/** Goes by the file's name, then by its content. A file with no signs is read the way that most hosts agree on. */
export function detectDialect(file: string, root: unknown, entries: unknown[]): Dialect {
  const names = [basename(file), /^\..*/.exec(basename(dirname(file)))?.[0] ?? ""].map((name) => name.toLowerCase());
  const words = entries.filter(isObject).flatMap((entry) => [...Object.keys(entry), `type:${entry.type}`]);
  const dialects = Object.entries(DIALECTS);
  const [id = ""] =
    dialects.find(([, { name }]) => names.some((text) => name?.test(text))) ??
    dialects.find(([, { top }]) => top?.some((key) => dig(root, ...key.split(".")) !== undefined)) ??
    dialects.find(([, { entry }]) => words.some((word) => entry?.test(word))) ??
    [];
  return dialectOf(id);
}
