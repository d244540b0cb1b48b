// Finds where a call goes, by the tables of the caller's view and never by splitting a name. What the caller may not use
// is not in that view, so it looks unknown.

import type { Call, Caller, Reply, Route, Topic } from "../call.ts";
import { exposeSkillResult, folderFromList } from "../catalog/skills.ts";
import { exposeMember, exposeMeta, exposeUri, locate } from "../catalog/uris.ts";
import type { View } from "../catalog/view.ts";
import type { Gateway } from "../gateway.ts";
import { lazy } from "../lib/lazy.ts";
import { SMALL_BYTES } from "../lib/memory.ts";
import { ARGUMENT_NAME } from "../protocol/definitions.ts";
import { digest } from "../protocol/digest.ts";
import { META, TASKS_EXTENSION } from "../protocol/eras.ts";
import { GatewayError, RPC, shownName } from "../protocol/errors.ts";
import { expectHeader } from "../protocol/headers.ts";
import {
  dig,
  foldKey,
  hasMoreMembersThan,
  isObject,
  Json,
  type JsonObject,
  mayHoldJsonText,
  quote,
} from "../protocol/json.ts";
import { isQuestion, READS, resultReply, textParam } from "../protocol/messages.ts";
import { invalidState, keepsState, stateOf, withState } from "../protocol/questions.ts";
import { skillsOf } from "../protocol/skills.ts";
import type { Server } from "../upstream/server.ts";
import type { Source, Target } from "../upstream/source.ts";
import type { ChainHold } from "./pipeline.ts";
import type { Signer } from "./signer.ts";

/** Sends a call through the running config's stages, and holds its source until the reply. */
export async function route(gateway: Gateway, call: Call, hold: ChainHold, mayReroute = true): Promise<Reply> {
  const { context, readOnlyAdvice } = call;
  // A call that is parked at its source goes on there, even if a reload has replaced that server.
  const resumed = context.resumes?.stage ? undefined : context.resumes?.route;
  let found: Route;
  try {
    found = resumed ?? find(gateway, call);
  } catch (error) {
    const { code } = GatewayError.from(error);
    if (code !== "invalid_params" && code !== "unknown_resource") throw error;
    // The name may be of a server that is still starting, or that has just announced it.
    const { name } = call.params.value;
    await (typeof name === "string" ? gateway.views.settledFor(call.caller, name) : gateway.views.settled(call.caller));
    try {
      found = find(gateway, call);
    } catch (unknown) {
      throw noRoom(gateway, call) ?? unknown;
    }
  }
  try {
    if (readOnlyAdvice && !found.entry?.definition.readOnly)
      throw new GatewayError("refused", `${found.entry?.name} is not read-only; ${readOnlyAdvice}`);
    context.routed = found;
    checkParams(call, found.target);
    if (call.states && stateOf(call, "route") !== addressOf(found)) throw invalidState();
    hold.moveTo(gateway.pipeline.chain);
    const meant = mayNeedMending(call) ? await asMeant(call, found, gateway.config.limits.nesting) : call;
    const given = await hold.chain.handle(context.approvals?.begin(meant) ?? meant);
    const reply = found.source.isOwn ? given : exposed(given, call, found, gateway.signer);
    if (!isQuestion(given)) return reply;
    const question = context.approvals?.carry(reply) ?? reply;
    return keepsState(question) ? withState(question, "route", addressOf(found)) : question;
  } catch (error) {
    if (GatewayError.from(error).code !== "outdated") throw error;
    if (context.approvals?.needsNewPass) return await route(gateway, call, hold, mayReroute);
    if (!mayReroute) throw error;
    // The server started for this call and listed the tool differently, so the call is judged again, once.
    return await route(gateway, call, hold, false);
  } finally {
    if (!resumed) found.lease.release();
  }
}

/** No tool takes more arguments, and only listing the names of very many would hold up other calls. */
const MAX_MENDED = 1000;

/** A quick look for JSON text or an odd name among a tool's arguments, which spares most calls a look at the schema. */
function mayNeedMending({ method, params }: Call): boolean {
  const args = params.value.arguments;
  if (method !== "tools/call" || !isObject(args)) return false;
  if (
    params.skeleton.length > SMALL_BYTES &&
    hasMoreMembersThan(params.skeletonMembers.get("arguments") ?? "{}", MAX_MENDED)
  )
    return false;
  for (const name in args) if (!ARGUMENT_NAME.test(name)) return true;
  return mayHoldJsonText(params);
}

const loadMeantArguments = lazy(() => import("./meant-arguments.ts"));

async function asMeant(call: Call, { target: { tool } }: Route, nesting: number): Promise<Call> {
  const given = call.params.object("arguments");
  const meant = tool && given && (await loadMeantArguments()).meantArguments(given, tool.definition, nesting);
  return !meant || meant === given ? call : { ...call, params: call.params.with({ arguments: meant.text }) };
}

function find({ views, signer }: Gateway, call: Call): Route {
  const view = views.for(call.caller);
  const { source, target, entry } = destination(view, call, signer);
  return { view, source, target, entry, lease: source.acquire(call.caller) };
}

/** A name may be unknown only because its server had no room to start and list for this caller. */
function noRoom({ servers, views }: Gateway, { caller, params: { value } }: Call): GatewayError | undefined {
  const allowed = caller.profiles ? undefined : views.for(caller).profile?.servers;
  const mayOffer = ({ name, settings: { prefix } }: Server): boolean =>
    allowed?.includes(name) !== false &&
    (typeof value.name !== "string" || !prefix || value.name.startsWith(`${prefix}__`));
  return servers.filter(mayOffer).flatMap((server) => server.noRoomFor(caller) ?? [])[0];
}

/** Which source a call goes to, and how the call reads to that source. */
type Destination = Pick<Route, "source" | "target" | "entry">;

const unknown = (what: string, name: string): GatewayError =>
  new GatewayError("invalid_params", `Unknown ${what}: ${shownName(name)}`);

function prompt(view: View, params: Json): Destination {
  const name = textParam(params, "name");
  const entry = view.prompts.get(name);
  if (!entry) throw unknown("prompt", name);
  return { source: entry.source, target: entry.target, entry };
}

function tool(view: View, { params, context }: Call): Destination {
  const name = textParam(params, "name");
  const entry = context.isInner
    ? view.tools.get(name)
    : (view.ownTools.get(name) ?? view.tools.get(name) ?? view.appTool(name));
  // A tool that is only for an MCP app's page is hidden from models, and so from scripts and plugins.
  if (!entry || (context.isInner && entry.definition.appOnly)) throw view.unknownTool(name, context.isInner);
  return { source: entry.source, target: entry.target, entry };
}

function resource(view: View, caller: Caller, params: Json): Destination {
  const { source, uri } = locate(view, caller, textParam(params, "uri"));
  return { source, target: { changes: { uri: quote(uri) }, repeatable: true } };
}

function aboutSkill(view: View, { method, caller, params }: Call): Destination {
  const { source, uri } = locate(view, caller, textParam(params, "uri"));
  const listing = source.listingFor(caller);
  if (!listing || !skillsOf(listing.info)) throw new GatewayError("invalid_params", "This resource is not of a skill");
  const reply = method === "skills/get" ? undefined : folderFromList(listing, uri);
  return { source, target: { changes: { uri: quote(uri) }, repeatable: true, reply } };
}

function completion(view: View, caller: Caller, params: Json): Destination {
  const ref = params.object("ref");
  if (!ref) throw new GatewayError("invalid_params", "Invalid params: ref must be an object");
  const { source, target } = ref.value.type === "ref/prompt" ? prompt(view, ref) : resource(view, caller, ref);
  return { source, target: { changes: { ref: ref.with(target.changes).text }, repeatable: true } };
}

export function requireTasks(capabilities: JsonObject): void {
  if (dig(capabilities, "extensions", TASKS_EXTENSION)) return;
  const data = { requiredCapabilities: { extensions: { [TASKS_EXTENSION]: {} } } };
  throw new GatewayError("missing_capability", `Tasks need the client extension ${TASKS_EXTENSION}`, { data });
}

/** The server and task that a handle stands for, if it is this caller's. */
function openTask(view: View, signer: Signer, caller: Caller, handle: string): { source: Source; taskId: string } {
  const [server, taskId] = signer.open<string[]>("task", caller, handle) ?? [];
  const source = view.source(server);
  if (!source || taskId === undefined) throw new GatewayError("invalid_params", "Task not found");
  return { source, taskId };
}

function task(view: View, { method, params, caller, client }: Call, signer: Signer): Destination {
  requireTasks(client.capabilities);
  const { source, taskId } = openTask(view, signer, caller, textParam(params, "taskId"));
  return { source, target: { changes: { taskId: quote(taskId) }, repeatable: method === "tasks/get" } };
}

function subscription(view: View, { caller, context }: Call, { kind, id }: Topic, signer: Signer): Destination {
  const { renews } = context;
  if (renews) {
    const source = view.source(renews.source.name);
    if (!source) throw new GatewayError("unknown_resource", "it is no longer offered", { server: renews.source.name });
    return { source, target: renews.target };
  }
  const found = kind === "taskIds" ? openTask(view, signer, caller, id) : locate(view, caller, id);
  const topic = { kind, id: "uri" in found ? found.uri : found.taskId };
  return { source: found.source, target: { changes: {}, repeatable: true, topic } };
}

function destination(view: View, call: Call, signer: Signer): Destination {
  const { method, params, client, caller, topic } = call;
  if (topic) return subscription(view, call, topic, signer);
  if (method === "tools/call") return tool(view, call);
  if (method === "prompts/get") return prompt(view, params);
  if (method === "resources/read") return resource(view, caller, params);
  if (READS.has(method)) return aboutSkill(view, call);
  if (method === "completion/complete") return completion(view, caller, params);
  if (client.era === "modern" && /^tasks\/(get|update|cancel)$/.test(method)) return task(view, call, signer);
  throw new GatewayError("unknown_method", `Method not found: ${shownName(method)}`);
}

const invalid = (why: string): GatewayError => new GatewayError("invalid_params", `Invalid params: ${why}`);

/** Makes a check that an object spells none of `keys` in another letter case, which Go's decoder would take for it. */
function spelling(...keys: string[]): (object: unknown) => void {
  const [exact, folded] = [new Set(keys), new Map(keys.map((key) => [foldKey(key), key]))];
  return (object) => {
    if (!isObject(object)) return;
    for (const key in object) {
      const meant = exact.has(key) ? undefined : folded.get(foldKey(key));
      if (meant) throw invalid(`${key} must be spelt ${meant}`);
    }
  };
}

export const checkMembers = spelling(
  "name",
  "arguments",
  "uri",
  "ref",
  "task",
  "taskId",
  "requestState",
  "inputResponses",
  "_meta",
);
const checkMeta = spelling("progressToken", ...Object.values(META));
const checkRef = spelling("type", "name", "uri");
const checkResponse = spelling("action", "roots");

/** Checks the members of `params` that the gateway reads, so that a server cannot read them differently. */
function checkParams({ method, params: { value }, headers }: Call, { tool }: Target): void {
  const { arguments: args, inputResponses } = value;
  checkMembers(value);
  checkMeta(value._meta);
  checkRef(value.ref);
  if (method === "tools/call" && args != null && !isObject(args)) throw invalid("arguments must be an object");
  if (inputResponses !== undefined) {
    if (!isObject(inputResponses) || !Object.values(inputResponses).every(isObject))
      throw invalid("inputResponses must be an object of results");
    Object.values(inputResponses).forEach(checkResponse);
  }
  if (!headers) return;
  for (const { header, path } of tool?.definition.mirrored ?? [])
    expectHeader(header, headers[header], dig(args, ...path));
}

const NO_COMPLETIONS = resultReply(Json.of({ completion: { values: [] } }));

/** A reload may give a name to another server, which must not be sent the first one's state. */
const addressOf = ({ source, target }: Route): string => digest(quote([source.name, target.changes])).slice(0, 16);

/** Rewrites the server's URIs and task ids so that they route back to it. */
function exposed(reply: Reply, call: Call, route: Route, signer: Signer): Reply {
  const { method, params, caller } = call;
  const { view, source, target } = route;
  if (reply.kind === "error") {
    // The gateway offers completion for every server, so one that has none just has nothing to suggest.
    return method === "completion/complete" && reply.body.value.code === RPC.methodNotFound ? NO_COMPLETIONS : reply;
  }
  if (method !== "resources/read" && READS.has(method))
    return { ...reply, body: exposeSkillResult(reply.body, call, route) };
  const read: unknown = target.changes.uri && JSON.parse(target.changes.uri);
  let body = exposeResult(reply.body, (uri) =>
    uri === read ? String(params.value.uri) : exposeUri(view, source, caller, uri),
  );
  const [resultType, taskId] = [reply.body.value.resultType, reply.body.value.taskId];
  // A server sees all callers as one, so it cannot keep one's task from another.
  if (typeof taskId === "string" && (resultType === "task" || method.startsWith("tasks/"))) {
    body = body.with({ taskId: quote(signer.seal("task", caller, [source.name, taskId])) });
  }
  return body === reply.body ? reply : { ...reply, body };
}

/** Rewrites the URIs in the result of a tool, a prompt, a read or a task. Everything else keeps its text. */
export function exposeResult(result: Json, expose: (uri: string) => string): Json {
  // Most results name no resource, and are passed on without a look at their structure.
  if (!result.mentions('"uri"') && !result.mentions('Uri"') && !result.mentions('Template"')) return result;
  const contents = (item: Json): Json => exposeMember(item, "uri", expose);
  const block = (item: Json): Json => {
    if (item.value.type === "resource_link") return contents(item);
    return item.value.type === "resource" ? item.map("resource", contents) : item;
  };
  const own = (json: Json): Json => exposeMeta(json.map("content", block), expose);
  const edits = Object.entries({ messages: (message: Json) => message.map("content", block), contents, result: own });
  // Looking for a member of an edited copy would parse all of it anew.
  return edits.reduce((json, [key, edit]) => (key in result.value ? json.map(key, edit) : json), own(result));
}
