// The tools of code mode, and servers of stored scripts. The engine loads with the first search or script.

import { lazy } from "../../lib/lazy.ts";
import type { Call, Entry, Reply, Setup } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Json } from "../../protocol/json.ts";
import { resultReply } from "../../protocol/messages.ts";
import { resultOf, textBlock } from "../../protocol/results.ts";
import { MAX_RESULTS, searchInput, serversOf } from "../search/search.ts";
import { scriptsOf } from "./scripts.ts";

const READS = { readOnlyHint: true, openWorldHint: false };
const CODE_INPUT = { type: "object", properties: { code: { type: "string" } }, required: ["code"] };

const describeSearch = (tools: ReadonlyMap<string, Entry>): string =>
  `Finds tools for run_code and gives their TypeScript signatures, best first. Search with a few keywords for each step of the task, before saying that it cannot be done. A tool's exact name gives its whole signature. Servers: ${serversOf(tools.values())}.`;

const SEARCH_TOOLS = {
  name: "search_tools",
  inputSchema: {
    type: "object",
    properties: {
      query: { type: "string" },
      limit: { type: "integer", minimum: 1, maximum: MAX_RESULTS, description: "The most tools to name." },
    },
    required: ["query"],
  },
  annotations: READS,
};

const RUN_CODE = {
  name: "run_code",
  description: `Runs the body of an async JavaScript or TypeScript function that calls the tools from search_tools. You see only what it returns and logs, so filter, join and count in the script:
const issues = await tools.github__list_issues({ repo: "shop" });
return issues.filter((issue) => !issue.assignee).map((issue) => issue.title);
A call gives parsed JSON or text, and throws if it fails; tools.NAME.raw(…) gives the whole MCP result, and images that you return are shown. await results[id] gives a kept result. If you do not know a result's shape, return a sample first. There is no fetch or import, and nothing lasts between scripts.`,
  inputSchema: CODE_INPUT,
};

const RUN_READ_ONLY_CODE = {
  name: "run_read_only_code",
  description: "Like run_code, but can call only the tools marked read-only. Prefer it for those.",
  inputSchema: CODE_INPUT,
  annotations: { readOnlyHint: true },
};

/** What code mode lists for a profile with these tools. */
export const codeModeDefinitions = (tools: ReadonlyMap<string, Entry>): object[] => [
  { ...SEARCH_TOOLS, description: describeSearch(tools) },
  RUN_CODE,
  RUN_READ_ONLY_CODE,
];

const loadSignatures = lazy(() => import("./signatures.ts"));

export const setup: Setup = async (gateway, config) => {
  const { services } = gateway;
  const scripts = scriptsOf(gateway);

  async function search({ caller }: Call, input: Json): Promise<Reply> {
    const { query, limit } = searchInput(input, MAX_RESULTS);
    const [{ searchReply }] = await Promise.all([loadSignatures(), services.views.settled(caller)]);
    const text = await searchReply(services, services.views.for(caller), query, limit);
    // A script nearly always follows, and its thread can start while the model writes it.
    scripts.warmUp();
    return resultReply(resultOf([textBlock(text)]));
  }

  async function run(call: Call, { value: { code } }: Json, readOnlyAdvice?: string): Promise<Reply> {
    if (typeof code !== "string")
      throw new GatewayError("refused", "code must be the body of an async function, such as: return 1 + 1");
    return scripts.run(call, { code, readOnlyAdvice });
  }

  gateway.hook("tools", {
    isListedBy: ({ mode }) => mode === "code",
    hidesOthers: true,
    tools: [
      { definition: SEARCH_TOOLS, describe: describeSearch, run: search },
      { definition: RUN_CODE, run },
      { definition: RUN_READ_ONLY_CODE, run: (call, input) => run(call, input, "use run_code") },
    ],
  });
  if (!config.servers.some(({ scripts }) => scripts)) return;
  const { openScripts, serversReadBy } = await import("./stored.ts");
  gateway.hook("readsFrom", (tool) => serversReadBy(tool, services.servers));
  gateway.hook("backend", (next) => async (context, cancellation) => {
    const { launch } = context.settings();
    return launch.kind === "scripts" ? openScripts(scripts, launch.scripts, context) : next(context, cancellation);
  });
};
