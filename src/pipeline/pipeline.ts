import { search } from "../catalog/search/source.ts";
import { GatewayError } from "../protocol/errors.ts";
import { cache } from "./cache/cache.ts";
import { handles } from "./continuations.ts";
import { limit } from "./limit.ts";
import { list } from "./list.ts";
import { observe } from "./observe.ts";
import { route } from "./route/route.ts";
import { type Handler, routeOf, type Services } from "./stage.ts";

/** Every call takes these stages, in this order. */
const STAGES = [observe, list, search, route, handles, limit, cache];

export function createPipeline(services: Services): Handler {
  const relay: Handler = (call) => {
    const { instance, target, upstream } = routeOf(call);
    return instance.call(call, target).catch((thrown) => {
      const { code, message, details } = GatewayError.from(thrown);
      throw new GatewayError(code, services.secrets.mask(message), { ...details, server: upstream.name });
    });
  };
  return STAGES.reduceRight((next, stage) => stage(services)(next), relay);
}
