// What the admin API sends. The dashboard's page is compiled against these types, so they import nothing.

export interface ServerReport {
  name: string;
  state: "ready" | "starting" | "restarting" | "failed" | "stopped" | "disabled" | "misconfigured";
  /** These are absent for a server that the config leaves out. */
  kind?: "process" | "remote" | "scripts";
  era?: "legacy" | "modern";
  tools?: number;
  restarts?: number;
  running?: number;
  /** Why it last failed, or why it is left out. */
  problem?: string;
  /** The kind of that problem, for programs. */
  reason?: string;
}

export interface CallReport {
  /** Counts up from 1. */
  serial: number;
  endedAt: number;
  principal: string;
  method: string;
  server: string | undefined;
  /** The tool or prompt, or else the name or URI that was asked for. */
  subject: string | undefined;
  outcome: string;
  ms: number;
  cache: string | undefined;
}

/** The calls that ended in one span of time. */
export interface Interval {
  startsAt: number;
  calls: number;
  failures: number;
  totalMs: number;
  slowestMs: number;
  /** Calls that could be cached, and those of them that did not reach their server. */
  cacheable: number;
  hits: number;
}

export interface StateReport {
  version: string;
  needsKey: boolean;
  /** An empty name stands for `/mcp`. */
  profiles: string[];
  /** Changes whenever the tools may have. */
  catalog: string;
  servers: ServerReport[];
  /** Newest first. */
  calls: CallReport[];
  /** Oldest first, up to now. */
  intervals: Interval[];
  intervalMs: number;
}

export interface ToolReport {
  name: string;
  server: string;
  isCached: boolean;
  /** As hosts see it. Only its outline is checked: the schemas can hold anything. */
  definition: {
    title?: string;
    description?: string;
    inputSchema: Record<string, unknown>;
    outputSchema?: unknown;
    annotations?: { title?: string; readOnlyHint?: boolean; destructiveHint?: boolean };
  };
}

export interface ReplyReport {
  kind: "result" | "error";
  /** The result or error as its original JSON text. */
  text: string;
  ms: number;
  cache: string | undefined;
}
