// What the admin API sends. The dashboard's page is compiled against these types, so they import nothing of Node's.
import type { Activity, CallRecord, Interval, ReloadStatus, ServerReport } from "../../protocol/reports.ts";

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

/** What a server costs one gateway, or all of them. */
export interface Cost {
  name: string;
  /** The processes that the gateway started for it, or shares. They may have started others. */
  pids: number[];
  calls: number;
  tools: number;
  /** An estimate for its tools' definitions and its instructions. */
  tokens: number;
}

/** What one gateway says about itself. */
export interface UsageReport extends Pick<StateReport, "host" | "project"> {
  /** Its machine's or container's name. Process ids mean nothing on another. */
  machine: string;
  /** The resident memory of the gateway's own process. */
  bytes: number;
  /** How many calls wait for approval. */
  waiting: number;
  servers: Cost[];
  /** The latest first. */
  activity: Activity[];
}

/** Processes with all that they started, and their resident memory. */
export interface Footprint {
  processes: number;
  bytes: number;
}

/** Its footprint is absent if the system did not tell. */
export type MeasuredCost = Cost & { footprint?: Footprint };

export interface GatewayReport extends Partial<UsageReport> {
  pid: number;
  config: string;
  startedAt: number;
  /** Its MCP endpoint, under `serve`. */
  url?: string;
  /** Whether it serves this page. */
  isThis: boolean;
  servers: MeasuredCost[];
  /** Why it told nothing. */
  problem?: string;
}

export interface SessionsReport {
  /** Oldest first. */
  gateways: GatewayReport[];
  /** By name, over all gateways. A shared process counts once, and `tools` and `tokens` are the most that one gateway has. */
  servers: (MeasuredCost & { gateways: number })[];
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
