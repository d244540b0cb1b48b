// JSON-RPC messages: parsing them, writing them, and what every layer asks of a call or a reply.

import type { Client, Principal, Reply } from "../call.ts";
import { TINY_BYTES } from "../lib/memory.ts";
import type { Sendable } from "../lib/outbox.ts";
import { isTooHeavy, messageTooHeavy } from "./bounds.ts";
import { severity } from "./eras.ts";
import { GatewayError } from "./errors.ts";
import type { JsonObject } from "./json.ts";
import { elements, escaped, isLongerArrayThan, isObject, Json, members, oneLine, quoteKey } from "./json.ts";

const MAX_BATCH = 1024;

/** A message's id as JSON text, so that it goes back exactly as it came. */
export type Id = string;

export interface Request {
  kind: "request";
  id: Id;
  method: string;
  params: Json;
}

export interface Notification {
  kind: "notification";
  method: string;
  params: Json;
}

export interface Answer {
  kind: "result" | "error";
  body: Json;
}

export type Response = Answer & { id: Id };

export interface Invalid {
  kind: "invalid";
  id: Id;
  error: GatewayError;
}

export type Message = Request | Notification | Response | Invalid;

export const invalid = (id: Id, why: string): Invalid => ({
  kind: "invalid",
  id,
  error: new GatewayError("invalid_request", `Invalid request: ${why}`),
});

function classify(text: string, value: unknown): Message {
  if (!isObject(value)) return invalid("null", "a message must be a JSON object");
  const raw = members(text);
  const hasId = typeof value.id === "string" || typeof value.id === "number";
  const id = (hasId && raw.get("id")) || "null";
  const { method, params } = value;
  if (method === undefined) {
    const kind = isObject(value.error) ? "error" : "result";
    const body = value[kind];
    if (!isObject(body)) return invalid(id, "it has no method, and no result or error object");
    return { kind, id, body: new Json(raw.get(kind) ?? "{}", body) };
  }
  if (value.jsonrpc !== "2.0") return invalid(id, 'jsonrpc must be "2.0"');
  if (typeof method !== "string") return invalid(id, "method must be a string");
  if (params != null && !isObject(params)) return invalid(id, "params must be an object");
  const body = isObject(params) ? new Json(raw.get("params") ?? "{}", params) : Json.empty;
  if (hasId) return { kind: "request", id, method, params: body };
  if (value.id !== undefined) return invalid(id, "id must be a string or a number");
  return { kind: "notification", method, params: body };
}

/** Refuses a message without parsing it. */
export function unparsed(text: string, error: GatewayError): Invalid {
  // A slice would keep the whole text alive.
  return { kind: "invalid", id: structuredClone(idOf(text) ?? "null"), error };
}

export const overlongBatch = (text: string): Invalid | undefined =>
  isLongerArrayThan(text, MAX_BATCH) ? invalid("null", `a batch may hold at most ${MAX_BATCH} messages`) : undefined;

const ID = String.raw`"jsonrpc":"2\.0","id":(0|[1-9]\d*|"[\w-]*")`;
/** `.` matches no line break, so the body is on one line. */
const BODY = String.raw`(?:"method":"tools/call","params"|"(result)"):(\{.*\})`;
const ID_FIRST = new RegExp(String.raw`^\{${ID},${BODY}\}[\r\n]*$`);
const ID_LAST = new RegExp(String.raw`^\{${BODY},${ID}\}[\r\n]*$`);

/**
 * Reads a tool call or a result in one of the two layouts that SDKs write, and gives nothing for any other text.
 * It saves parsing the envelope and scanning the body for its end, which is over 5% of a small call's CPU time.
 */
function usualMessage(source: string): Request | Response | undefined {
  const first = ID_FIRST.exec(source);
  const match = first ?? ID_LAST.exec(source);
  if (!match) return undefined;
  const [id = "", isResult, text = ""] = first ? [match[1], match[2], match[3]] : [match[3], match[1], match[2]];
  try {
    // If this parses, it is one value, and the message has no members but those that the pattern matched.
    const body = new Json(text, JSON.parse(text));
    return isResult ? { kind: "result", id, body } : { kind: "request", id, method: "tools/call", params: body };
  } catch {
    return undefined;
  }
}

/** Parses one message, or a batch of them. Line breaks become spaces, so that stdio and SSE can frame its parts. */
export function parseMessage(source: string): Message | Message[] {
  if (source.length > TINY_BYTES) {
    const refusal = overlongBatch(source) ?? (isTooHeavy(source) && unparsed(source, messageTooHeavy()));
    if (refusal) return refusal;
  }
  const usual = usualMessage(source);
  if (usual) return usual;
  let value: unknown;
  try {
    value = JSON.parse(source);
  } catch {
    return { kind: "invalid", id: "null", error: new GatewayError("parse", "Parse error: the message is not JSON") };
  }
  const text = oneLine(source);
  if (!Array.isArray(value)) return classify(text, value);
  if (value.length === 0) return invalid("null", "the batch is empty");
  return elements(text).map((element, at) => classify(element, value[at]));
}

export const requestData = (id: Id, method: string, params: Json): Sendable =>
  params.sendable(`{"jsonrpc":"2.0","id":${id},"method":"${escaped(method)}","params":`, "}");

export const notificationText = (method: string, params?: Json): string =>
  `{"jsonrpc":"2.0","method":${quoteKey(method)}${params ? `,"params":${params.text}` : ""}}`;

const responseStart = (id: Id, kind: Answer["kind"]): string =>
  `{"jsonrpc":"2.0","id":${id}${kind === "result" ? ',"result":' : ',"error":'}`;

export const responseText = (id: Id, { kind, body }: Answer): string => `${responseStart(id, kind)}${body.text}}`;

/** Like `responseText`, but long strings stay bytes. */
export const responseData = (id: Id, { kind, body }: Answer): Sendable => body.sendable(responseStart(id, kind), "}");

export const errorAnswer = (error: GatewayError): Answer => ({
  kind: "error",
  body: Json.of({ code: error.rpcCode, message: error.sentence, data: error.details.data }),
});

/** Whether a message that `notificationText` wrote is progress or a log line, on which nothing waits. */
export const isExpendable = (text: Sendable): boolean =>
  typeof text === "string" && /^\{"jsonrpc":"2\.0","method":"notifications\/(progress|message)"/.test(text);

export const idOf = (text: string): Id | undefined => guessId(text.slice(0, 200), text.slice(-200));

/** The id of a message that cannot be parsed, from its two ends, where every known writer puts it. */
export function guessId(head: string, tail: string): Id | undefined {
  const first = /^\s*\{\s*(?:"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,\s*)*"id"\s*:\s*(0|[1-9]\d*|"[^"\\\p{Cc}]*")\s*,/u;
  const last = /"id"\s*:\s*(0|[1-9]\d*|"[^"\\\p{Cc}]*")\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$/u;
  return (first.exec(head) ?? last.exec(tail))?.[1];
}

export const ANONYMOUS: Principal = { id: "anonymous", credential: "" };

export const hasEnded = ({ endsAt }: Principal): boolean => endsAt !== undefined && endsAt <= Date.now();

/** Whether a principal may ask for this profile. Asking for none gives it those that it has. */
export const mayUseProfile = ({ profile, profiles }: Principal, asked: string | undefined): boolean =>
  asked === undefined ? profiles?.length !== 0 : (profiles?.includes(asked) ?? (profile ?? asked) === asked);

export const wantsLog = ({ logLevel }: Client, params: Json): boolean =>
  logLevel !== undefined && severity(params.value.level) >= severity(logLevel);

export const resultReply = (body: Json): Reply => ({ kind: "result", body, era: "modern" });

export const withCode = (error: Reply, code: number): Reply => ({
  ...error,
  body: error.body.with({ code: `${code}` }),
});

/** Whether a result is final: neither a question nor a task handle. */
export const isComplete = ({ kind, body }: Answer): boolean =>
  kind === "result" && (body.value.resultType ?? "complete") === "complete";

export const isQuestion = ({ kind, body }: Answer): boolean =>
  kind === "result" && body.value.resultType === "input_required";

const INCOMPLETE = new Set(["unavailable", "timeout", "limit", "refused", "denied", "outdated"]);

/** A tool call that the gateway could not complete is a result, so that a model can act on it. */
export function failureReply(failure: GatewayError, method?: string): Reply {
  if (method !== "tools/call" || !INCOMPLETE.has(failure.code)) {
    return { ...errorAnswer(failure), era: "modern", failure };
  }
  return { ...resultReply(Json.of({ content: [{ type: "text", text: failure.sentence }], isError: true })), failure };
}

const NOT_FAILURES = new Set<string>(["ok", "input_required", "task", "cancelled"]);

export const isFailure = (outcome: string): boolean => !NOT_FAILURES.has(outcome);

export function textParam({ value }: Json, key: string): string {
  const text = value[key];
  if (typeof text !== "string") throw new GatewayError("invalid_params", `Invalid params: ${key} must be a string`);
  return text;
}

/** The methods that read what a `uri` names. Their results carry cache hints. */
export const READS = new Set(["resources/read", "resources/directory/read", "skills/get"]);

/** By method, the parameter that names what is called. */
const NAME_SOURCE = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
  ["tasks/get", "taskId"],
  ["tasks/update", "taskId"],
  ["tasks/cancel", "taskId"],
]);

/** The tool, prompt, resource or task that a request is for. Modern HTTP repeats it in `Mcp-Name`. */
export function nameOf(method: string, params: JsonObject): string | undefined {
  const name = params[NAME_SOURCE.get(method) ?? ""];
  return NAME_SOURCE.has(method) && typeof name === "string" ? name : undefined;
}

/** The progress of a call that waits for its server to start rises in such steps, and stays below any real progress. */
export const START_PROGRESS = { step: 1e-6, below: 0.01 };
