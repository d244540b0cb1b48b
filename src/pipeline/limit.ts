import { GatewayError } from "../protocol/errors.ts";
import { routeOf, type Services, type Stage } from "./stage.ts";

/** Holds each caller to its rate limit. */
export function limit(services: Services): Stage {
  return (next) => (call) => {
    const { id, rateLimit } = call.caller.principal;
    // The retry of a parked call goes on with one that was already counted, and can be used only once.
    const resumes =
      call.params.value.requestState !== undefined && routeOf(call).instance.listing?.greeting.era === "legacy";
    if (!rateLimit || resumes || call.method === "tasks/cancel") return next(call);
    // A reload from 100/d to 100/min must not leave the caller in the day's window.
    const window = `${id} ${rateLimit.windowMs}`;
    return Promise.resolve(services.store.count(window, rateLimit.windowMs)).then(({ calls, resetMs }) => {
      if (calls <= rateLimit.calls) return next(call);
      const retryAfter = Math.ceil(resetMs / 1000);
      const why = `not called: this caller's rate limit of ${rateLimit.text} is used up; try again in ${retryAfter} s`;
      throw new GatewayError("limit", why, { server: routeOf(call).upstream.name, data: { retryAfter } });
    });
  };
}
