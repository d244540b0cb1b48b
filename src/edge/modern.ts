// Serves requests of the modern era, on any transport, and translates what legacy servers reply.

import type { Call, Caller, Client, Reply } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { Cancellation } from "../lib/async.ts";
import { META, MODERN_VERSION, severity, TASKS_EXTENSION } from "../protocol/eras.ts";
import { GatewayError, RPC } from "../protocol/errors.ts";
import { expectHeader } from "../protocol/headers.ts";
import { dig, isObject, Json, type JsonObject } from "../protocol/json.ts";
import { LIST_BY_METHOD } from "../protocol/lists.ts";
import { ANONYMOUS, isQuestion, nameOf, READS, type Request, resultReply, withCode } from "../protocol/messages.ts";
import { lacksCapability, missingCapability, questionReply } from "../protocol/questions.ts";
import { CAPABILITIES, type Exchange, isListen, notifier, SERVER_INFO, serve } from "./requests.ts";
import { listen } from "./subscriptions.ts";

export const hasModernMeta = ({ params }: Request): boolean => dig(params.value, "_meta", META.version) !== undefined;

export const unsupportedVersion = (requested: unknown): GatewayError =>
  new GatewayError("unsupported_version", "Unsupported protocol version", {
    data: { supported: [MODERN_VERSION], requested },
  });

/** Reads what the host declares in `_meta`, and checks that HTTP's headers say the same as the body. */
function clientOf({ method, params }: Request, headers: Exchange["headers"]): Client {
  const meta = isObject(params.value._meta) ? params.value._meta : {};
  const { [META.version]: version, [META.capabilities]: capabilities, [META.logLevel]: logLevel } = meta;
  if (typeof version !== "string")
    throw new GatewayError("invalid_meta", `Invalid params: _meta lacks ${META.version}`);
  if (headers && headers["mcp-protocol-version"] !== version)
    expectHeader("MCP-Protocol-Version", headers["mcp-protocol-version"], version);
  if (version !== MODERN_VERSION) throw unsupportedVersion(version);
  if (!isObject(capabilities))
    throw new GatewayError("invalid_meta", `Invalid params: _meta lacks ${META.capabilities}`);
  if (logLevel !== undefined && severity(logLevel) < 0)
    throw new GatewayError("invalid_meta", "Invalid params: unknown log level");
  const name = nameOf(method, params.value);
  // Equal text is the usual case, and needs no decoding.
  if (headers && headers["mcp-method"] !== method) expectHeader("Mcp-Method", headers["mcp-method"], method);
  if (headers && name !== undefined && headers["mcp-name"] !== name)
    expectHeader("Mcp-Name", headers["mcp-name"], name);
  return {
    era: "modern",
    capabilities,
    info: meta[META.clientInfo],
    logLevel: logLevel === undefined ? undefined : String(logLevel),
  };
}

async function discover(gateway: Gateway, caller: Caller): Promise<Reply> {
  // A host of both eras takes this error for the sign of a legacy server, and opens a session.
  if (gateway.config.hostEra === "legacy")
    throw new GatewayError("unknown_method", "Method not found: server/discover");
  await gateway.views.settled(caller);
  const result = {
    resultType: "complete",
    supportedVersions: [MODERN_VERSION],
    capabilities: { ...CAPABILITIES, extensions: { ...CAPABILITIES.extensions, [TASKS_EXTENSION]: {} } },
    instructions: gateway.views.for(caller).instructions,
    ttlMs: 0,
    cacheScope: gateway.config.auth ? "private" : "public",
    _meta: { [META.serverInfo]: SERVER_INFO },
  };
  return resultReply(Json.of(result));
}

function answer(gateway: Gateway, request: Request, exchange: Exchange): Promise<Reply> {
  const { id: requestId, method, params } = request;
  const { caller, cancellation, headers } = exchange;
  const client = clientOf(request, headers);
  if (isListen(request)) return listen(gateway, request, client, exchange);
  if (method === "server/discover") return discover(gateway, caller);
  const { pipeline } = gateway;
  const notify = notifier(params, client, exchange);
  const context = pipeline.context();
  const call = { requestId, method, params, caller, client, context, cancellation, notify, headers };
  return pipeline.handle(call).then((reply) => toModern(reply, call, gateway.config.auth !== undefined));
}

const modernFailure = (reply: Reply): Reply =>
  reply.kind === "result" ? { ...reply, body: reply.body.plus("resultType", '"complete"') } : reply;

/** Serves one request of the modern era, on any transport. Never throws. */
export const serveModern = (gateway: Gateway, request: Request, exchange: Exchange): Promise<Reply> =>
  serve(gateway, request, () => answer(gateway, request, exchange), modernFailure);

/** Throws if the host cannot answer a question. Removes `elicitationId`, which only the legacy era has. */
function toModernQuestions(reply: Reply, { client }: Call): Reply {
  const withoutId = (params: Json): Json =>
    "elicitationId" in params.value ? params.with({ elicitationId: undefined }) : params;
  const translate = (question: Json): Json => {
    const missing = missingCapability(question.value.method, question.value.params, client.capabilities);
    if (!missing) return question.map("params", withoutId);
    throw new GatewayError("missing_capability", lacksCapability(missing), { data: { requiredCapabilities: missing } });
  };
  const translateAll = (requests: Json): Json =>
    Object.keys(requests.value).reduce((all, key) => all.map(key, translate), requests);
  return { ...reply, body: reply.body.map("inputRequests", translateAll) };
}

/** Replaces the two error codes that the modern era forbids. A legacy server's links to open become questions. */
function toModernError(reply: Reply, call: Call): Reply {
  const { code } = reply.body.value;
  if (code === RPC.legacyResourceNotFound) return withCode(reply, RPC.invalidParams);
  if (code !== RPC.legacyUrlElicitation) return reply;
  const links = (reply.body.object("data")?.array("elicitations") ?? []).filter((link) => link !== undefined);
  if (links.length === 0) return withCode(reply, RPC.internal);
  const asked = links.map(
    (link, at) => `"link${at + 1}":{"method":"elicitation/create","params":${link.with({ mode: '"url"' }).text}}`,
  );
  return toModernQuestions(questionReply(`{${asked.join(",")}}`), call);
}

/** Fills in the hints that a read must have. With `auth` on, no cache beyond the gateway may share it. */
function readHints(result: Json, isPrivate: boolean): Json {
  const [ttlMs, cacheScope] = [result.value.ttlMs, result.value.cacheScope];
  const hasTtl = typeof ttlMs === "number" && ttlMs >= 0;
  if (hasTtl && (cacheScope === "private" || (cacheScope === "public" && !isPrivate))) return result;
  return result.with({ ttlMs: hasTtl ? result.skeletonMembers.get("ttlMs") : "0", cacheScope: '"private"' });
}

function toModern(reply: Reply, call: Call, isPrivate: boolean): Reply {
  // Lists are written for the host's era, and are too large to parse for nothing.
  if (LIST_BY_METHOD.has(call.method)) return reply;
  if (reply.kind === "error") return toModernError(reply, call);
  if (isQuestion(reply)) return toModernQuestions(reply, call);
  const isTyped = reply.body.value.resultType !== undefined;
  const hinted = READS.has(call.method) ? readHints(reply.body, isPrivate) : reply.body;
  const body = isTyped ? hinted : hinted.plus("resultType", '"complete"');
  return { kind: "result", body, era: "modern", headers: reply.headers };
}

/** Who calls when a command of the CLI does. */
export const LOCAL_CALLER: Caller = { principal: ANONYMOUS, host: { id: "local", lifetime: "connection" } };

export interface LocalRequest extends Partial<Pick<Call, "cancellation" | "notify">> {
  /** Default: none, so that the caller can answer no questions. */
  capabilities?: JsonObject;
}

/** Makes one request from inside the process, as a modern host would. Never throws. */
export function localRequest(
  gateway: Gateway,
  method: string,
  params: Json,
  caller: Caller,
  { cancellation = new Cancellation(), notify = () => {}, capabilities = {} }: LocalRequest = {},
): Promise<Reply> {
  const { pipeline } = gateway;
  const client = { era: "modern", capabilities } as const;
  const call: Call = { method, params, caller, client, context: pipeline.context(), cancellation, notify };
  return serve(gateway, call, async () => toModern(await pipeline.handle(call), call, false));
}
