import { LRUCache } from "lru-cache";
import { exposeResult } from "../../catalog/expose.ts";
import { isQuestion, type Reply, resultReply } from "../../protocol/call.ts";
import { GatewayError, RPC } from "../../protocol/errors.ts";
import { expectHeader } from "../../protocol/headers.ts";
import { dig, isObject, Json, quote } from "../../protocol/json.ts";
import type { Route, RoutedCall, Services, Stage } from "../stage.ts";
import { destination } from "./destinations.ts";

const NO_COMPLETIONS = resultReply(Json.of({ completion: { values: [] } }));

function check({ method, params, headers }: RoutedCall, { target }: Route): void {
  const { arguments: args, requestState, inputResponses } = params.value;
  const invalid = (why: string): GatewayError => new GatewayError("invalid_params", `Invalid params: ${why}`);
  if (method === "tools/call" && args != null && !isObject(args)) throw invalid("arguments must be an object");
  if (requestState !== undefined && typeof requestState !== "string") throw invalid("requestState must be a string");
  if (inputResponses !== undefined && !(isObject(inputResponses) && Object.values(inputResponses).every(isObject))) {
    throw invalid("inputResponses must be an object of results");
  }
  if (!headers) return;
  for (const { header, path } of target.mirrored ?? []) expectHeader(header, headers[header], dig(args, ...path));
}

/** Rewrites the server's URIs so that they route back to it. */
function exposed(reply: Reply, { method, params }: RoutedCall, { view, upstream, target }: Route): Reply {
  if (reply.kind === "error") {
    // The gateway offers completion for every server, so one that has none just has nothing to suggest.
    return method === "completion/complete" && reply.body.value.code === RPC.methodNotFound ? NO_COMPLETIONS : reply;
  }
  const body = exposeResult(reply.body, (uri) =>
    quote(uri) === target.changes.uri ? String(params.value.uri) : view.uris.expose(upstream, uri),
  );
  return body === reply.body ? reply : { ...reply, body };
}

/** Finds a call's server in the caller's view, by the table and never by splitting a name. */
export function route(services: Services): Stage {
  // A parked call's retry must reach the instance that holds it, even if a reload has replaced that.
  const parked = new LRUCache<string, Route>({ maxSize: 4096, sizeCalculation: () => 1 });
  const parkingKey = ({ caller }: RoutedCall, state: unknown): string => `${caller.principal.id} ${state}`;

  const find = (call: RoutedCall): Route => {
    const { requestState } = call.params.value;
    const resumed = requestState !== undefined && parked.get(parkingKey(call, requestState));
    if (resumed) return resumed;
    const view = services.views.for(call.caller);
    const { upstream, target, entry } = destination(view, call, services.signer);
    return { view, upstream, target, entry, instance: upstream.instanceFor(call.caller) };
  };

  return (next) => async (call) => {
    let found: Route;
    try {
      found = find(call);
    } catch (error) {
      const { code } = GatewayError.from(error);
      if (code !== "invalid_params" && code !== "unknown_resource") throw error;
      // The name may be of a server that is still starting, or that has just announced it.
      await services.views.settled(call.caller);
      found = find(call);
    }
    call.route = found;
    check(call, found);
    const { requestState } = call.params.value;
    const reply = await next(call);
    if (requestState !== undefined) parked.delete(parkingKey(call, requestState));
    if (reply.era === "legacy" && isQuestion(reply)) {
      parked.set(parkingKey(call, reply.body.value.requestState), found, {
        ttl: services.config.limits.questionTimeout,
      });
    }
    return exposed(reply, call, found);
  };
}
