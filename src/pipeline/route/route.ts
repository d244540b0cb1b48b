import { exposeResult } from "../../catalog/expose.ts";
import { exposeUri } from "../../catalog/links.ts";
import { isQuestion, type Reply, resultReply } from "../../protocol/call.ts";
import { invalidState, stateOf, withState } from "../../protocol/continuation.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError, RPC } from "../../protocol/errors.ts";
import { Json, quote } from "../../protocol/json.ts";
import { type Handler, ROUTE_AGAIN, type Route, type StageCall } from "../context.ts";
import { keepsState } from "../continuations.ts";
import type { Signer } from "../signer.ts";
import type { Services, Stage } from "../stage.ts";
import { destination } from "./destinations.ts";
import { checkParams } from "./params.ts";

const NO_COMPLETIONS = resultReply(Json.of({ completion: { values: [] } }));

/** A reload may give a name to another server, which must not be sent the first one's state. */
const addressOf = ({ source, target }: Route): string => digest(quote([source.name, target.changes])).slice(0, 16);

/** Rewrites the server's URIs and task ids so that they route back to it. */
function exposed(reply: Reply, { method, params, caller }: StageCall, route: Route, signer: Signer): Reply {
  const { view, source, target } = route;
  if (reply.kind === "error") {
    // The gateway offers completion for every server, so one that has none just has nothing to suggest.
    return method === "completion/complete" && reply.body.value.code === RPC.methodNotFound ? NO_COMPLETIONS : reply;
  }
  let body = exposeResult(reply.body, (uri) =>
    quote(uri) === target.changes.uri ? String(params.value.uri) : exposeUri(view, source, caller, uri),
  );
  const { resultType, taskId } = reply.body.value;
  // A server sees all callers as one, so it cannot keep one's task from another.
  if (typeof taskId === "string" && (resultType === "task" || method.startsWith("tasks/"))) {
    body = body.with({ taskId: quote(signer.seal("task", caller, [source.name, taskId])) });
  }
  return body === reply.body ? reply : { ...reply, body };
}

/** Finds a call's source in the caller's view, by the table and never by splitting a name. Holds it until the reply. */
export function route(services: Services): Stage {
  const find = (call: StageCall): Route => {
    const view = services.views.for(call.caller);
    const { source, target, entry } = destination(view, call, services.signer);
    return { view, source, target, entry, lease: source.acquire(call.caller) };
  };

  /** The name may be of a server that is still starting, or that has just announced it. */
  const findLater = async (call: StageCall, error: unknown): Promise<Route> => {
    const { code } = GatewayError.from(error);
    if (code !== "invalid_params" && code !== "unknown_resource") throw error;
    await services.views.settled(call.caller);
    return find(call);
  };

  const send = async (call: StageCall, next: Handler, mayReroute: boolean): Promise<Reply> => {
    const { context, readOnlyHold } = call;
    // A parked call's retry goes where the call went, even if a reload has replaced that server.
    const resumed = context.resumes?.route;
    let found: Route;
    try {
      found = resumed ?? find(call);
    } catch (error) {
      found = await findLater(call, error);
    }
    try {
      if (readOnlyHold && !found.entry?.definition.readOnly) {
        throw new GatewayError("refused", `${found.entry?.name} is not read-only; ${readOnlyHold}`);
      }
      context.route = found;
      checkParams(call, found.target);
      if (call.states && stateOf(call, "route") !== addressOf(found)) throw invalidState();
      const given = await next(call);
      const reply = found.source.isOwn ? given : exposed(given, call, found, services.signer);
      return isQuestion(given) && keepsState(given) ? withState(reply, "route", addressOf(found)) : reply;
    } catch (error) {
      if (error === ROUTE_AGAIN) return await send(call, next, mayReroute);
      // The server started for this call and listed the tool otherwise, so the call is judged again.
      if (!mayReroute || GatewayError.from(error).code !== "outdated") throw error;
      return await send(call, next, false);
    } finally {
      if (!resumed) found.lease.release();
    }
  };

  return (next) => (call) => send(call, next, true);
}
