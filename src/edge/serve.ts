import { failureReply, type Reply } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Request } from "../protocol/messages.ts";
import type { Core } from "./core.ts";

/** A stream of notices never ends by itself, so shutdown must not wait for it. */
export const isStanding = ({ method }: Pick<Request, "method">): boolean => method === "subscriptions/listen";

/** Behind every edge: admits a request, counts it for shutdown, and turns a failure into a reply. Never throws. */
export async function serve(
  { drain }: Core,
  request: Pick<Request, "method" | "params">,
  answer: () => Reply | Promise<Reply>,
  translateFailure = (reply: Reply): Reply => reply,
): Promise<Reply> {
  const isCounted = !isStanding(request);
  const isRetry = request.params.value.requestState !== undefined;
  if (isCounted) drain.begin();
  try {
    // A retry goes on with a call that began before the drain.
    if (drain.isDraining && !isRetry) throw new GatewayError("not_accepting", "The gateway is shutting down");
    return await answer();
  } catch (thrown) {
    const failure = GatewayError.from(thrown);
    const hasNotRun = failure.code === "invalid_params" || failure.details.delivery === "unsent";
    // Answer 503, so that the load balancer tries the replica that issued this `requestState`.
    const belongsElsewhere = drain.isDraining && isRetry && hasNotRun;
    const told = belongsElsewhere ? new GatewayError("not_accepting", failure.message) : failure;
    return translateFailure(failureReply(told, request.method));
  } finally {
    if (isCounted) drain.end();
  }
}
