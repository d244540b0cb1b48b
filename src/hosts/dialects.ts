// Hosts write the same things in different ways, and some use the same words for different things.
import { basename, dirname } from "node:path";
import { dig, isObject } from "../protocol/json.ts";

export interface Dialect {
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

const DIALECTS: Record<string, Dialect & Signs> = {
  codex: { isLiteral: true, top: ["mcp_servers"] },
  zed: { isLiteral: true, top: ["context_servers"] },
  claudeDesktop: { isLiteral: true, name: /claude.?desktop/, top: ["preferences", "globalShortcut"] },
  claudeCode: { timeoutUnit: 1, name: /claude|^\.mcp\.json/, top: ["projects", "numStartups"] },
  openCode: { timeoutUnit: 1, name: /opencode/, entry: /^(environment|type:local|type:remote)$/ },
  vsCode: { fallsBackToSse: true, name: /vscode/, top: ["servers", "inputs"] },
  cursorOrWindsurf: { name: /cursor|windsurf|^mcp_config/, entry: /^serverUrl$/ },
  gemini: {
    hasBareVariables: true,
    timeoutUnit: 1,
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

/** Goes by the file's name, then by its content. A file with no signs is read the way that most hosts agree on. */
export function detectDialect(file: string, root: unknown, entries: unknown[]): Dialect {
  const names = [basename(file), /^\..*/.exec(basename(dirname(file)))?.[0] ?? ""].map((name) => name.toLowerCase());
  const words = entries.filter(isObject).flatMap((entry) => [...Object.keys(entry), `type:${entry.type}`]);
  const dialects = Object.values(DIALECTS);
  return (
    dialects.find(({ name }) => names.some((text) => name?.test(text))) ??
    dialects.find(({ top }) => top?.some((key) => dig(root, ...key.split(".")) !== undefined)) ??
    dialects.find(({ entry }) => words.some((word) => entry?.test(word))) ??
    {}
  );
}
