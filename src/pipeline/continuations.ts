import { ANONYMOUS, isQuestion, type Reply } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import { quote } from "../protocol/json.ts";
import { type RoutedCall, routeOf, type Services, type Stage } from "./stage.ts";

/** Binds task ids and `requestState` to the caller that gets them. A server sees all callers as one, so it cannot. */
export function handles(services: Services): Stage {
  const { signer } = services;
  // Anonymous callers cannot be told apart, so their state passes as it is and outlives a restart.
  const bindsState = ({ caller }: RoutedCall): boolean => caller.principal !== ANONYMOUS;
  const purposeOf = (call: RoutedCall): string =>
    quote([call.method, routeOf(call).upstream.name, routeOf(call).target.changes]);

  const unsealed = (call: RoutedCall): RoutedCall => {
    const [state, expiresAt] = signer.open(purposeOf(call), call.caller, call.params.value.requestState) ?? [];
    if (state === undefined || Number(expiresAt) < Date.now()) {
      throw new GatewayError("invalid_params", "Invalid requestState: it is unknown, expired or another call's");
    }
    return { ...call, params: call.params.with({ requestState: quote(state) }) };
  };

  const sealed = (call: RoutedCall, reply: Reply): Reply => {
    if (reply.kind === "error") return reply;
    const { resultType, taskId, requestState } = reply.body.value;
    if (typeof taskId === "string" && (resultType === "task" || call.method.startsWith("tasks/"))) {
      const handle = signer.seal("task", call.caller, [routeOf(call).upstream.name, taskId]);
      return { ...reply, body: reply.body.with({ taskId: quote(handle) }) };
    }
    if (typeof requestState !== "string" || !isQuestion(reply) || !bindsState(call)) return reply;
    const expiresAt = String(Date.now() + services.config.limits.questionTimeout);
    const handle = signer.seal(purposeOf(call), call.caller, [requestState, expiresAt]);
    return { ...reply, body: reply.body.with({ requestState: quote(handle) }) };
  };

  return (next) => (call) => {
    const hasState = call.params.value.requestState !== undefined && bindsState(call);
    return next(hasState ? unsealed(call) : call).then((reply) => sealed(call, reply));
  };
}
