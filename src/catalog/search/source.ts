import type { Handler, RoutedCall, Services, Stage } from "../../pipeline/stage.ts";
import { type Reply, resultReply } from "../../protocol/call.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { isObject, Json, quote } from "../../protocol/json.ts";
import type { View } from "../view.ts";
import { DEFAULT_RESULTS, MOST_RESULTS } from "./definitions.ts";
import type { Search } from "./ranking.ts";

const OWN_TOOLS = new Set<unknown>(["search_tools", "call_tool", "call_read_only_tool"]);

/** These become results with `isError`, so that the model can try again. */
const refusal = (why: string): GatewayError => new GatewayError("refused", why);

/** Serves the three tools of a profile in search mode. A call through them goes on like any other. */
export function search(services: Services): Stage {
  const indexes = new WeakMap<View, Promise<Search>>();

  async function searchTools({ caller }: RoutedCall, { value: { query, limit } }: Json): Promise<Reply> {
    if (typeof query !== "string" || query.trim() === "") throw refusal("query must be a few words about the task");
    await services.views.settled(caller);
    const view = services.views.for(caller);
    const index = indexes.get(view) ?? import("./ranking.ts").then(({ indexTools }) => indexTools(view.tools));
    indexes.set(view, index);
    const most = Number(limit) >= 1 ? Math.min(Math.floor(Number(limit)), MOST_RESULTS) : DEFAULT_RESULTS;
    const found = (await index)(query, most).map((entry) => view.describe(entry).text);
    const tools = `{"tools":[${found.join(",")}]}`;
    const text = found.length > 0 ? tools : `${tools}\nNo tool matches. Try other words, or a server's name.`;
    return resultReply(new Json(`{"content":[{"type":"text","text":${quote(text)}}],"structuredContent":${tools}}`));
  }

  async function callTool(call: RoutedCall, input: Json, onlyReads: boolean, next: Handler): Promise<Reply> {
    const { name, arguments: args } = input.value;
    if (typeof name !== "string") throw refusal("name must be a tool's name, as search_tools gave it");
    if (args != null && !isObject(args)) throw refusal("arguments must be a JSON object, not text");
    if (!services.views.for(call.caller).tools.has(name)) await services.views.settled(call.caller);
    const entry = services.views.for(call.caller).tools.get(name);
    if (!entry)
      throw new GatewayError("invalid_params", `Unknown tool: ${name.slice(0, 200)}; find one with search_tools`);
    if (onlyReads && !entry.definition.readOnly) throw refusal(`${name} is not read-only; run it with call_tool`);
    // The call is changed in place, so that `observe` reports the tool that ran.
    call.params = call.params.with({ name: quote(name), arguments: input.object("arguments")?.text ?? "{}" });
    call.headers = undefined;
    return next(call);
  }

  return (next) => (call) => {
    const { name } = call.params.value;
    if (call.method !== "tools/call" || !OWN_TOOLS.has(name) || services.views.for(call.caller).mode !== "search")
      return next(call);
    const input = call.params.object("arguments") ?? Json.empty;
    return name === "search_tools"
      ? searchTools(call, input)
      : callTool(call, input, name === "call_read_only_tool", next);
  };
}
