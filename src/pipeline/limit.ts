import { GatewayError } from "../protocol/errors.ts";
import { routeOf } from "./context.ts";
import type { Services, Stage } from "./stage.ts";

/** Holds each caller to its rate limit. */
export function limit(services: Services): Stage {
  return (next) => (call) => {
    const { id, rateLimit } = call.caller.principal;
    const { source } = routeOf(call);
    if (!rateLimit || call.context.isCounted || source.isOwn || call.method === "tasks/cancel") return next(call);
    call.context.isCounted = true;
    // A reload from 100/d to 100/min must not leave the caller in the day's window.
    const window = `${id} ${rateLimit.windowMs}`;
    return Promise.resolve(services.store.count(window, rateLimit.windowMs)).then(({ calls, resetMs }) => {
      if (calls <= rateLimit.calls) return next(call);
      const retryAfter = Math.ceil(resetMs / 1000);
      const why = `not called: this caller's rate limit of ${rateLimit.text} is used up; try again in ${retryAfter} s`;
      throw new GatewayError("limit", why, { server: source.name, data: { retryAfter } });
    });
  };
}
