// For each method that goes to a server: which server, and how the call reads to it.

import type { Entry } from "../../catalog/catalog.ts";
import type { View } from "../../catalog/view.ts";
import type { Call, Caller } from "../../protocol/call.ts";
import { TASKS_EXTENSION } from "../../protocol/eras.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { dig, type Json, type JsonObject, quote } from "../../protocol/json.ts";
import { textParam } from "../../protocol/params.ts";
import type { Upstream } from "../../upstream/upstream.ts";
import type { Signer } from "../signer.ts";
import type { Route } from "../stage.ts";

export type Destination = Pick<Route, "upstream" | "target" | "entry">;

function named(what: string, entries: ReadonlyMap<string, Entry>, params: Json): Destination & { entry: Entry } {
  const name = textParam(params, "name");
  const entry = entries.get(name);
  if (!entry) throw new GatewayError("invalid_params", `Unknown ${what}: ${name.slice(0, 200)}`);
  return { upstream: entry.upstream, target: entry.target, entry };
}

function resource(view: View, params: Json): Destination {
  const { upstream, uri } = view.uris.resolve(textParam(params, "uri"));
  return { upstream, target: { changes: { uri: quote(uri) }, repeatable: true } };
}

function completion(view: View, params: Json): Destination {
  const ref = params.object("ref");
  if (!ref) throw new GatewayError("invalid_params", "Invalid params: ref must be an object");
  const { upstream, target } =
    ref.value.type === "ref/prompt" ? named("prompt", view.prompts, ref) : resource(view, ref);
  return { upstream, target: { changes: { ref: ref.with(target.changes).text }, repeatable: true } };
}

export function requireTasks(capabilities: JsonObject): void {
  if (dig(capabilities, "extensions", TASKS_EXTENSION)) return;
  const data = { requiredCapabilities: { extensions: { [TASKS_EXTENSION]: {} } } };
  throw new GatewayError("missing_capability", `Tasks need the client extension ${TASKS_EXTENSION}`, { data });
}

/** The server and task that a handle stands for, if it is this caller's. */
export function openTask(
  view: View,
  signer: Signer,
  caller: Caller,
  handle: string,
): { upstream: Upstream; taskId: string } {
  const [server, taskId] = signer.open("task", caller, handle) ?? [];
  const upstream = view.members.find((member) => member.upstream.name === server)?.upstream;
  if (!upstream || taskId === undefined) throw new GatewayError("invalid_params", "Task not found");
  return { upstream, taskId };
}

function task(view: View, { method, params, caller, client }: Call, signer: Signer): Destination {
  requireTasks(client.capabilities);
  const { upstream, taskId } = openTask(view, signer, caller, textParam(params, "taskId"));
  return { upstream, target: { changes: { taskId: quote(taskId) }, repeatable: method === "tasks/get" } };
}

export function destination(view: View, call: Call, signer: Signer): Destination {
  const { method, params, client } = call;
  if (method === "tools/call") return named("tool", view.tools, params);
  if (method === "prompts/get") return named("prompt", view.prompts, params);
  if (method === "resources/read") return resource(view, params);
  if (method === "completion/complete") return completion(view, params);
  if (client.era === "modern" && /^tasks\/(get|update|cancel)$/.test(method)) return task(view, call, signer);
  throw new GatewayError("unknown_method", `Method not found: ${method.slice(0, 200)}`);
}
