// The three tools that a profile in search mode lists in place of all the others.

import { lazy } from "../../lib/lazy.ts";
import type { BuiltinGateway, Call, Entry, Env, LocalTool, Reply, Services, Setup } from "../../plugin.ts";
import { GatewayError, shownName } from "../../protocol/errors.ts";
import { isObject, Json, quote } from "../../protocol/json.ts";
import { resultReply } from "../../protocol/messages.ts";
import type { Embeddings } from "./embeddings.ts";
import type { EmbeddingSettings } from "./index.ts";
import { MAX_RESULTS, searchInput, searchTools, serversOf } from "./search.ts";

const DEFAULT_RESULTS = 5;

const CALL_INPUT = {
  type: "object",
  properties: {
    name: { type: "string", description: "The tool's exact name, as search_tools gave it." },
    arguments: {
      type: "object",
      description: "Arguments that fit the tool's inputSchema.",
      additionalProperties: true,
    },
  },
  required: ["name"],
};

const describeSearch = (tools: ReadonlyMap<string, Entry>): string =>
  `Finds tools for a task and returns their full definitions, best first. Search before saying that something cannot be done, once for each step of the task, then run a tool with call_read_only_tool or call_tool. The tools come from these servers: ${serversOf(tools.values())}.`;

const SEARCH_TOOLS = {
  name: "search_tools",
  description: "Finds tools for a task.",
  inputSchema: {
    type: "object",
    properties: {
      query: {
        type: "string",
        description: "A few keywords for the action and its object, or a tool's or server's name.",
      },
      limit: {
        type: "integer",
        minimum: 1,
        maximum: MAX_RESULTS,
        default: DEFAULT_RESULTS,
        description: "How many tools to return.",
      },
    },
    required: ["query"],
  },
  outputSchema: {
    type: "object",
    properties: { tools: { type: "array", items: { type: "object" } } },
    required: ["tools"],
  },
  annotations: { readOnlyHint: true, openWorldHint: false },
};

const CALL_TOOL = {
  name: "call_tool",
  description: "Runs any tool that search_tools found. It may change things.",
  inputSchema: CALL_INPUT,
};

const CALL_READ_ONLY_TOOL = {
  name: "call_read_only_tool",
  description:
    "Runs a tool whose annotations have readOnlyHint, and refuses any other. Prefer it to call_tool for those.",
  inputSchema: CALL_INPUT,
  annotations: { readOnlyHint: true },
};

/** These become results with `isError`, so that the model can try again. */
const refusal = (why: string): GatewayError => new GatewayError("refused", why);

/** The three tools of a profile in search mode. A reload replaces `views`, so it is read for each call. */
function searchModeTools(services: Services): LocalTool[] {
  async function search({ caller }: Call, input: Json): Promise<Reply> {
    const { query, limit } = searchInput(input, DEFAULT_RESULTS);
    await services.views.settled(caller);
    const view = services.views.for(caller);
    const found = (await searchTools(services, view, query, limit)).map((entry) => view.describe(entry, false).text);
    const tools = `{"tools":[${found.join(",")}]}`;
    const text = found.length > 0 ? tools : `${tools}\nNo tool matches. Try other words, or a server's name.`;
    return resultReply(new Json(`{"content":[{"type":"text","text":${quote(text)}}],"structuredContent":${tools}}`));
  }

  async function callTool(call: Call, input: Json, onlyReads: boolean): Promise<Reply> {
    const { name, arguments: args, ...others } = input.value;
    if (typeof name !== "string") throw refusal("name must be a tool's name, as search_tools gave it");
    if (args != null && args !== "" && !isObject(args)) throw refusal("arguments must be one valid JSON object");
    const stray = Object.keys(others).find((key) => others[key] !== null);
    if (stray !== undefined)
      throw refusal(`Not called: ${shownName(stray)} is unknown here. All that the tool takes goes inside arguments.`);
    const isListed = (): boolean => services.views.for(call.caller).tools.has(name);
    // Its server may still be starting.
    if (!isListed()) await services.views.settled(call.caller);
    if (!isListed()) throw services.views.for(call.caller).unknownTool(name, true, "; find one with search_tools");
    const params = call.params.with({ name: quote(name), arguments: input.object("arguments")?.text ?? "{}" });
    const readOnlyAdvice = onlyReads ? "run it with call_tool" : undefined;
    return call.context.delegate({ ...call, params, readOnlyAdvice });
  }

  return [
    { definition: SEARCH_TOOLS, describe: describeSearch, run: search },
    { definition: CALL_TOOL, run: (call, input) => callTool(call, input, false) },
    { definition: CALL_READ_ONLY_TOOL, run: (call, input) => callTool(call, input, true) },
  ];
}

/** The HTTP client and the vectors load at the first search. */
function addEmbeddings(gateway: BuiltinGateway, settings: EmbeddingSettings, env: Env): void {
  const { open } = gateway.keep(`embeddings ${quote(settings)} ${env.OPENAI_API_KEY}`, (services) => {
    let opened: Embeddings | undefined;
    return {
      open: lazy(async () => (opened = new (await import("./embeddings.ts")).Embeddings(settings, env, services))),
      close: () => opened?.close(),
    };
  });
  gateway.hook("similarities", async (sections, query) => (await open()).similarities(sections, query));
}

export const setup: Setup = (gateway, { search, env }) => {
  if (search?.embeddings) addEmbeddings(gateway, search.embeddings, env);
  gateway.hook("tools", {
    isListedBy: ({ mode }) => mode === "search",
    hidesOthers: true,
    tools: searchModeTools(gateway.services),
  });
};
