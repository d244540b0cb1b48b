import type { Cancellation } from "../async/cancellation.ts";
import { type Era, severity } from "./eras.ts";
import type { GatewayError } from "./errors.ts";
import { Json, type JsonObject } from "./json.ts";
import { type Answer, errorAnswer } from "./messages.ts";

/** Who presented the credential: a key, a JWT's subject, or nobody. */
export interface Principal {
  id: string;
  /** A digest of the credential, for cache keys. */
  credential: string;
  /** The one profile that this principal may use. */
  profile?: string;
  variables?: Record<string, string>;
  rateLimit?: { calls: number; windowMs: number; text: string };
  admin?: boolean;
  expiresAt?: number;
}

export const ANONYMOUS: Principal = { id: "anonymous", credential: "" };

/** A legacy session, a stdio connection or, failing those, an authenticated principal. */
export interface Host {
  id: string;
  /** Sends a notification that belongs to no call. Only a legacy host can take one. */
  notify?(method: string, params: Json): void;
  /** Asks a question that belongs to no call. Gives nothing if the host can only be asked inside a call. */
  ask?(method: string, params: Json): Promise<Answer | undefined>;
}

export interface Caller {
  principal: Principal;
  /** Absent for anonymous modern HTTP, whose calls never count as one host's. */
  host?: Host;
  profile?: string;
}

/** What the host declared: in `_meta` if it is modern, in its session if it is legacy. */
export interface Client {
  era: Era;
  capabilities: JsonObject;
  info?: unknown;
  logLevel?: string;
}

export interface Call {
  method: string;
  params: Json;
  caller: Caller;
  client: Client;
  cancellation: Cancellation;
  /** Passes progress or a log message towards the host. The edge drops what the host did not ask for. */
  notify(method: string, params: Json): void;
  /** A modern HTTP request's headers, to check against the arguments. */
  headers?: Record<string, string | string[] | undefined>;
  /** On a retry: the errors that a legacy host answered with, which `inputResponses` cannot hold. */
  refusals?: Map<string, Answer>;
}

export interface CacheStatus {
  outcome: "hit" | "stale" | "miss" | "collapsed";
  /** How long the result stays fresh; negative once it is stale. */
  ttlMs?: number;
}

export interface Reply extends Answer {
  /** The era of whoever wrote it. An edge translates only what crosses eras. */
  era: Era;
  cache?: CacheStatus;
  /** It depends on what this host could answer, so no other host may have it. */
  isHostSpecific?: boolean;
  /** Set when the reply stands for a failure of the gateway's own. */
  failure?: GatewayError;
  /** On a parked call's questions: resolves if the server stops waiting, so that the retry need not wait either. */
  withdrawn?: Promise<void>;
}

export const wantsLog = ({ logLevel }: Client, params: Json): boolean =>
  logLevel !== undefined && severity(params.value.level) >= severity(logLevel);

export const resultReply = (body: Json): Reply => ({ kind: "result", body, era: "modern" });

/** Whether a result is final: neither a question nor a task handle. */
export const isComplete = ({ kind, body }: Answer): boolean =>
  kind === "result" && (body.value.resultType ?? "complete") === "complete";

export const isQuestion = ({ kind, body }: Answer): boolean =>
  kind === "result" && body.value.resultType === "input_required";

export const isRetry = ({ value }: Json): boolean =>
  value.requestState !== undefined || value.inputResponses !== undefined;

const INCOMPLETE = new Set(["unavailable", "timeout", "limit", "refused"]);

/** A tool call that the gateway could not complete is a result, so that a model can act on it. */
export function failureReply(failure: GatewayError, method?: string): Reply {
  if (method !== "tools/call" || !INCOMPLETE.has(failure.code)) {
    return { ...errorAnswer(failure), era: "modern", failure };
  }
  return { ...resultReply(Json.of({ content: [{ type: "text", text: failure.sentence }], isError: true })), failure };
}
