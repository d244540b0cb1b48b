// What the gateway reports about its calls, servers and reloads. The package's types and the dashboard's page are
// compiled against this file, so it imports nothing.

/** A call, as `switchboard history --json` prints it. It holds no arguments and no result. */
export interface CallRecord {
  id: string;
  /** The id of the call that made this one. */
  parent?: string;
  /** On the retry of a question: the id of the call's first request. */
  continues?: string;
  /** When it ended, in ISO 8601. */
  time: string;
  principal: string;
  /** A person's name, such as their email address. */
  callerName?: string;
  /** The name that the host gave for itself, masked and cut. */
  host?: string;
  method: string;
  /** Absent if the call went to no server. */
  server?: string;
  /** The tool or prompt. If no server has it, this is the name or URI that the host sent, masked and cut. */
  name?: string;
  /** `ok`, `tool_error`, `denied`, `timeout` and so on. */
  outcome: string;
  /** The gateway's own sentence on a failure. */
  reason?: string;
  ms: number;
  /** The part of `ms` in which it waited for an administrator's approval. */
  waitedMs?: number;
  cache?: "hit" | "stale" | "miss" | "collapsed";
  /** The principal who approved the call. */
  approvedBy?: string;
  /** The principal who refused to approve it. */
  rejectedBy?: string;
  /** The deciding rule's `FILE:LINE`. */
  rule?: string;
  /** The labels of what its host had been given when the rules judged it. */
  seen?: string[];
  profile?: string;
  /** The same for all calls of one host's process or session. Modern HTTP has neither. */
  session?: string;
  /** The folder that the host had open. A gateway on a port cannot know it. */
  project?: string;
}

export interface ServerReport {
  name: string;
  state: "ready" | "starting" | "restarting" | "failed" | "stopped" | "disabled" | "misconfigured";
  /** `process`, `remote` or a plugin's kind. This and the next five are absent for a server that the config leaves out. */
  kind?: string;
  /** Of an MCP server, once it has answered. */
  era?: "legacy" | "modern";
  tools?: number;
  restarts?: number;
  /** How many of its instances are sent calls. */
  running?: number;
  /** Whether it starts only for callers, with their own variables or logins. */
  isPerCaller?: boolean;
  /** Why it last failed, or why it is left out. */
  problem?: string;
  /** What was run, if that problem is a failure to start. */
  command?: string;
  /** The kind of that problem, for programs. */
  reason?: string;
  problemAt?: number;
  /** The hosts that its sandbox has refused, each with the reason. */
  refusedHosts?: string[];
}

/** A server at which each caller logs in, as one of them sees it. */
export interface LoginReport {
  server: string;
  isLoggedIn: boolean;
  /** Where this caller logs in, for the next ten minutes. */
  link: string;
}

/** The calls of one session, or on modern HTTP, of one principal. */
export interface Activity extends Pick<CallRecord, "session" | "principal" | "callerName" | "host" | "profile"> {
  calls: number;
  /** When the last one ended, in ISO 8601. */
  time: string;
}

/** Which parts of the saved config are not in use. */
export interface ReloadStatus {
  /** Why the last reload changed nothing. */
  failure: { message: string; at: number } | undefined;
  /** Keys whose change takes effect only at the next start. */
  needsRestart: string[];
}

/** The calls that ended in one span of time. */
export interface Interval {
  startsAt: number;
  calls: number;
  failures: number;
  /** This and the next leave out waits for approval. */
  totalMs: number;
  slowestMs: number;
  /** Calls that could be cached, and those of them that did not reach their server. */
  cacheable: number;
  hits: number;
}
