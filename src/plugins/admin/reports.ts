// What the admin API sends. The dashboard's page is compiled against these types, so they import nothing of Node's.
import type { CallRecord, Interval, ReloadStatus, ServerReport } from "../../protocol/reports.ts";

export interface HistoryReport {
  /** Newest first. */
  calls: CallRecord[];
  /** Those that match and have not ended, newest first. */
  running: CallRecord[];
  /** The `before` of the next page, if there is one. */
  next: string | undefined;
  /** The gateway's clock when the read began, for a later `since`. */
  readAt: number;
}

/** A past call's payloads as their JSON text, if history has them. One that was cut is a JSON string. */
export interface PayloadReport {
  arguments?: string;
  result?: string;
}

export interface ApprovalReport {
  id: string;
  tool: string;
  /** JSON text, masked and escaped. */
  arguments: string;
  caller: string;
  callerName?: string;
  host?: string;
  rule?: string;
  message?: string;
  askedAt: number;
  expiresAt: number;
  /** Whether a host still waits for the decision. If not, it must call again. */
  isAwaited: boolean;
  /** Set on a standing approval: one that has been given, and that the next equal call will use. */
  approvedBy?: string;
}

export interface StateReport {
  version: string;
  needsKey: boolean;
  /** How hosts can sign in with OAuth, if they can. */
  signIn?: "provider" | "key";
  /** False under `stdio`, where the page's port has no MCP endpoint. */
  hasPort: boolean;
  /** The MCP endpoint under `listen.publicUrl`, if that is set. */
  endpoint?: string;
  /** Who is asking. */
  principal: string;
  principalId: string;
  /** Anyone else gets only their own profiles and calls, and no servers or intervals. */
  isAdmin: boolean;
  /** Under `stdio`: what its host calls itself, and the folder that is open there. */
  host?: string;
  project?: string;
  reload: ReloadStatus;
  /** What history keeps. With `none`, only the last calls are known, from memory. */
  history: "none" | "calls" | "payloads";
  /** An empty name stands for `/mcp`. */
  profiles: string[];
  /** Each profile's mode, in the same order. */
  modes: string[];
  /** Changes whenever the tools may have. */
  catalog: string;
  servers: ServerReport[];
  /** Newest first. */
  calls: CallRecord[];
  /** Oldest first, up to now. */
  intervals: Interval[];
  intervalMs: number;
  /** The time that the intervals' calls were made in. It is less than their length soon after the start. */
  coveredMs: number;
}

export interface ToolReport {
  name: string;
  server: string;
  isCached: boolean;
  /** Whether it is the gateway's own, such as `search_tools`. */
  isOwn: boolean;
  /** The definition as its original JSON text. */
  text: string;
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
  cache?: string;
}

/** A call that was started from the page. */
export interface TrialReport {
  id: string;
  progress?: { progress: number; total?: number; message?: string };
  /** Given once, when the call has ended. */
  reply?: ReplyReport;
}
