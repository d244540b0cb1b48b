import type { CacheStatus } from "../protocol/call.ts";
import type { ErrorCode } from "../protocol/errors.ts";

/** `tool_error` is a result with `isError`, and `error` a server's JSON-RPC error. The rest are the gateway's. */
export type Outcome = "ok" | "tool_error" | "error" | "input_required" | "task" | ErrorCode;

/** How one call ended. It holds no arguments or results. */
export interface CallRecord {
  id: string;
  /** The id of the call that made this one. */
  parent: string | undefined;
  principal: string;
  method: string;
  /** Absent if the call went to no server. */
  server: string | undefined;
  /** The tool or prompt, only if a server has it: a host cannot invent these. */
  name: string | undefined;
  /** The name or URI as the host sent it. */
  asked: string | undefined;
  outcome: Outcome;
  ms: number;
  cache: CacheStatus["outcome"] | undefined;
  approvedBy: string | undefined;
}

export type Observer = (record: CallRecord) => void;
