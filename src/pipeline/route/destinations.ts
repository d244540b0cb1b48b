// For each method that goes to a server: which server, and how the call reads to it.

import { appTool } from "../../catalog/apps.ts";
import { locate } from "../../catalog/links.ts";
import type { View } from "../../catalog/view.ts";
import type { Call, Caller, Topic } from "../../protocol/call.ts";
import { TASKS_EXTENSION } from "../../protocol/eras.ts";
import { GatewayError, shownName } from "../../protocol/errors.ts";
import { dig, type Json, type JsonObject, quote } from "../../protocol/json.ts";
import { textParam } from "../../protocol/params.ts";
import type { Source } from "../../upstream/source.ts";
import type { Route, StageCall } from "../context.ts";
import type { Signer } from "../signer.ts";

export type Destination = Pick<Route, "source" | "target" | "entry">;

const unknown = (what: string, name: string): GatewayError =>
  new GatewayError("invalid_params", `Unknown ${what}: ${shownName(name)}`);

function prompt(view: View, params: Json): Destination {
  const name = textParam(params, "name");
  const entry = view.prompts.get(name);
  if (!entry) throw unknown("prompt", name);
  return { source: entry.source, target: entry.target, entry };
}

function tool(view: View, { params, context }: StageCall): Destination {
  const name = textParam(params, "name");
  const entry = context.isInner
    ? view.tools.get(name)
    : (view.ownTools.get(name) ?? view.tools.get(name) ?? appTool(view, name));
  // An inner call is a model's, never an app's.
  if (!entry || (context.isInner && entry.definition.appOnly)) throw unknown("tool", name);
  return { source: entry.source, target: entry.target, entry };
}

function resource(view: View, caller: Caller, params: Json): Destination {
  const { source, uri } = locate(view, caller, textParam(params, "uri"));
  return { source, target: { changes: { uri: quote(uri) }, repeatable: true } };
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

function subscription(view: View, { caller, context }: StageCall, { kind, id }: Topic, signer: Signer): Destination {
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

export function destination(view: View, call: StageCall, signer: Signer): Destination {
  const { method, params, client, caller, topic } = call;
  if (topic) return subscription(view, call, topic, signer);
  if (method === "tools/call") return tool(view, call);
  if (method === "prompts/get") return prompt(view, params);
  if (method === "resources/read") return resource(view, caller, params);
  if (method === "completion/complete") return completion(view, caller, params);
  if (client.era === "modern" && /^tasks\/(get|update|cancel)$/.test(method)) return task(view, call, signer);
  throw new GatewayError("unknown_method", `Method not found: ${shownName(method)}`);
}
