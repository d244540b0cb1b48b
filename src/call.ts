// The types that every part shares: who calls, the call, its way through the stages, its reply and its record.
import type { Entry } from "./catalog/entries.ts";
import type { View } from "./catalog/view.ts";
import type { Profile } from "./config/schema.ts";
import type { Cancellation } from "./lib/async.ts";
import type { Approvals } from "./pipeline/approval.ts";
import type { Era } from "./protocol/eras.ts";
import type { ErrorCode, GatewayError } from "./protocol/errors.ts";
import type { Json, JsonObject } from "./protocol/json.ts";
import type { Answer } from "./protocol/messages.ts";
import type { CallRecord } from "./protocol/reports.ts";
import type { Lease, Source, Target } from "./upstream/source.ts";

/** Who presented the credential: a key, a JWT's subject, or nobody. */
export interface Principal {
  id: string;
  /** A person's name, such as their email address. */
  name?: string;
  /** A digest of the credential, for cache keys. Empty for whoever needs none, such as the terminal. */
  credential: string;
  /** The one profile that this principal may use. */
  profile?: string;
  /** Set if it has several profiles, of which `profile` is the first. Empty for an admin who may use only the dashboard. */
  profiles?: string[];
  variables?: Record<string, string>;
  rateLimit?: { calls: number; windowMs: number; text: string };
  admin?: boolean;
  /** A JWT's claims, for rules. */
  claims?: JsonObject;
  /** When the token runs out. A call that has begun may still finish. */
  expiresAt?: number;
  /** When the key expires, and with it every token that it gave. */
  endsAt?: number;
}

/** The program that calls: a legacy session, a stdio connection or, on modern HTTP, an authenticated principal. */
export interface Host {
  id: string;
  /** Absent for a principal. Any replica may serve a `session`, and only this process a `connection`. */
  lifetime?: "session" | "connection";
  /** Names a legacy HTTP session in history. Its `id` is a secret. */
  session?: string;
  /** Sends a notification that belongs to no call. Only a legacy host can take one. */
  notify?(method: string, params: Json): void;
  /** Asks a question that belongs to no call. Gives nothing if the host can only be asked inside a call. */
  ask?(method: string, params: Json): Promise<Answer | undefined>;
}

export interface Caller {
  principal: Principal;
  /** Absent for anonymous modern HTTP, where nothing shows that two calls come from the same host. */
  host?: Host;
  profile?: string;
  /** Set if the caller sees the union of several profiles, of which `profile` is the first. */
  profiles?: string[];
  /** The host's choice, in place of its profile's `mode`. */
  mode?: string;
  /** Decides what the caller sees, in place of the named profile. A stored script has its own list of tools. */
  profileOverride?: Profile;
}

/** What the host declared: in `_meta` if it is modern, in its session if it is legacy. */
export interface Client {
  era: Era;
  capabilities: JsonObject;
  info?: unknown;
  logLevel?: string;
}

/** Something that hosts can watch for changes. */
export interface Topic {
  kind: "resourceSubscriptions" | "taskIds";
  id: string;
}

/** One request of a host. It is never changed: a stage that needs another passes on a copy with the same `context`. */
export interface Call {
  readonly method: string;
  readonly params: Json;
  /** The host's JSON-RPC id, as JSON text. Absent if the request came from inside the process. */
  readonly requestId?: string;
  readonly caller: Caller;
  readonly client: Client;
  readonly context: Context;
  readonly cancellation: Cancellation;
  /** Passes progress, a log message or an update towards the host. The edge drops what the host did not ask for. */
  readonly notify: (method: string, params: Json) => void;
  /** A modern HTTP request's headers, to check against the arguments. */
  readonly headers?: Record<string, string | string[] | undefined>;
  /** Makes the call a subscription: after its reply, updates go to `notify` until it is cancelled. */
  readonly topic?: Topic;
  /** If set, only read-only tools may be called. The text is added to the error. */
  readonly readOnlyAdvice?: string;
  /** On the retry of a question: what each layer gave to `withState`. */
  readonly states?: Readonly<Record<string, unknown>>;
  /** On the retry of a question: the errors that a legacy host answered with, which `inputResponses` cannot hold. */
  readonly refusals?: Map<string, Answer>;
}

/** A call that the gateway makes while it serves another. */
export type InnerCall = Omit<Call, "context" | "headers" | "topic" | "states">;

/** Where a call goes. */
export interface Route {
  view: View;
  source: Source;
  lease: Lease;
  target: Target;
  /** The tool or prompt that is called. */
  entry?: Entry;
}

/** What the stages learn about one request. It lasts from the edge to the reply. */
export interface Context {
  readonly id: string;
  /** The request that made this one, if it is an inner call. */
  readonly parent: Context | undefined;
  readonly isInner: boolean;
  /** By `performance.now()`. */
  readonly startedAt: number;
  /** Absent until the call has been routed, and if its name is unknown. */
  routed: Route | undefined;
  /** The same for stages, which only get calls that have been routed. */
  readonly route: Route;
  /** On the retry of a parked call: the way back to that call, and the route that it took. */
  resumes: (Omit<Parked, "drop"> & { route: Route }) | undefined;
  /** On a subscription whose instance has gone: the route that it had. */
  renews: Route | undefined;
  /** Whether the caller's rate limit has been charged for this request, or for the one that it continues. */
  isCounted: boolean;
  /** The answers to requests for approval. Absent if there are none. */
  approvals: Approvals | undefined;
  /** What stages add to the call's record. */
  readonly notes: Pick<CallRecord, "cache" | "approvedBy" | "rejectedBy" | "rule" | "seen" | "continues" | "waitedMs">;
  /** The inner call that is recorded in place of this request. */
  readonly delegated: Call | undefined;
  /** Makes an inner call, which passes every stage as a request of its own. */
  call(inner: InnerCall): Promise<Reply>;
  /** Makes an inner call that does all of this request's work, so that only the inner one is recorded. */
  delegate(inner: InnerCall): Promise<Reply>;
}

/** A call that goes on in this process while its host answers a question. Only one of its two methods is ever called. */
export interface Parked {
  /** The id of the stage that waits. Absent if the source waits. */
  stage?: string;
  /** If a plugin's code waits: resolves when that code has finished, which may be several retries later. */
  ended?: Promise<void>;
  /** Takes the retry, in place of that stage or source. */
  resume(retry: Call): Promise<Reply>;
  /** Ends the call, as no retry will come. */
  drop(why: GatewayError): void;
}

/** A result, a question or a JSON-RPC error on its way back. A stage that does not read `body` costs it no parsing. */
export interface Reply extends Answer {
  /** The era of whoever wrote the body. An edge translates only what crosses eras. */
  era: Era;
  /** For the HTTP response, if the reply is the whole of it. */
  headers?: Record<string, string>;
  /** Set if the reply depends on what this host could answer, so that no other host may have it. */
  isHostSpecific?: boolean;
  /** Set if the reply stands for a failure of the gateway's own. */
  failure?: GatewayError;
  /** Set if a result reports that the server itself is out of order, as a REST API's 503 does. */
  fault?: GatewayError;
  /** On a question: what each layer wants back on the retry. */
  states?: Readonly<Record<string, unknown>>;
  /** On a question: its retry must work only once, across replicas too. */
  isSingleUse?: boolean;
  parked?: Parked;
  /** On a parked call's question: resolves if the asker stops waiting, so that the retry need not wait either. */
  withdrawn?: Promise<void>;
}

export type Handler = (call: Call) => Promise<Reply>;

/** One step on the way of a call. It gets the rest of the way once, when its config is set up. */
export type Stage = (next: Handler) => Handler;

/** `tool_error` is a result with `isError`, and `error` a server's JSON-RPC error. The error codes are the gateway's. */
export type CallOutcome = "ok" | "tool_error" | "error" | "input_required" | "task" | ErrorCode;

/** The call itself and its reply. They may be large, so a listener must not keep them. */
export interface Ending {
  call: Call;
  reply: Reply | undefined;
  failure: GatewayError | undefined;
}

export type CallListener = (record: CallRecord, ending: Ending) => void;
