import type { Call, Reply } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import { Json } from "../protocol/json.ts";
import { LIST_BY_METHOD, type ListKind } from "../protocol/lists.ts";
import type { Services, Stage } from "./stage.ts";

/** Answers the four lists from the caller's view, each as one page, since some hosts ignore `nextCursor`. */
export function list(services: Services): Stage {
  const hints = ({ caller }: Call, kind: ListKind): string => {
    const all = services.views.sources.flatMap((source) => source.hints(caller, kind) ?? []);
    const least = Math.min(...all.map((one) => one.ttlMs));
    const isPrivate = services.config.auth || all.some((one) => one.isPrivate);
    return `"ttlMs":${Number.isFinite(least) ? least : 0},"cacheScope":"${isPrivate ? "private" : "public"}"`;
  };

  const answer = async (call: Call, kind: ListKind): Promise<Reply> => {
    if (call.params.value.cursor) throw new GatewayError("invalid_params", "Invalid cursor: this list has one page");
    await services.views.settled(call.caller);
    const { era } = call.client;
    let view = services.views.for(call.caller);
    // A view that changes meanwhile is prepared too, or its whole list would be written in one turn.
    for (let tries = 0; tries < 3; tries++) {
      const prepared = view;
      await prepared.prepare(kind, era);
      view = services.views.for(call.caller);
      if (view === prepared) break;
    }
    const entries = `"${kind}":${view.list(kind, era)}`;
    const text = era === "legacy" ? `{${entries}}` : `{"resultType":"complete",${entries},${hints(call, kind)}}`;
    return { kind: "result", body: new Json(text), era };
  };

  return (next) => (call) => {
    const kind = LIST_BY_METHOD.get(call.method);
    return kind ? answer(call, kind) : next(call);
  };
}
