// A LangGraph agent on a running gateway: `route` picks a tool and calls it, `respond` words the answer.
// Usage: node langgraph-agent.mjs QUESTION. It saves its graph as graph.mmd in the working directory.
// Settings: OPENAI_API_KEY, and optionally OPENAI_BASE_URL, OPENAI_MODEL and SWITCHBOARD_URL.
import { writeFile } from "node:fs/promises";
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import OpenAI from "openai";

const question = process.argv.slice(2).join(" ");
if (!question || !process.env.OPENAI_API_KEY) {
  console.error('Usage: OPENAI_API_KEY=... node langgraph-agent.mjs "What is the weather in Mumbai?"');
  process.exit(1);
}
const url = process.env.SWITCHBOARD_URL || "http://127.0.0.1:7447/mcp";
const model = process.env.OPENAI_MODEL || "gpt-6-luna";
const openai = new OpenAI();
const gateway = new Client({ name: "langgraph-example", version: "1.0.0" });

/** Words from a model or a tool must not steer the terminal. */
const print = (text) => console.log(text.replace(/(?![\n\t])\p{Cc}/gu, ""));

async function complete(messages, tools) {
  // These models take tools only with reasoning turned off.
  const reasoning_effort = /^gpt-(6-luna|5\.6)/.test(model) ? "none" : undefined;
  const { choices } = await openai.chat.completions.create({ model, messages, tools, reasoning_effort });
  return choices[0].message;
}

/** A failure becomes the result, so that `respond` can explain it. */
async function run({ name, arguments: json }, offered) {
  if (!offered.some((tool) => tool.name === name)) return `Error: there is no tool named ${name}`;
  try {
    const { content, isError } = await gateway.callTool({ name, arguments: JSON.parse(json || "{}") });
    return `${isError ? "Error: " : ""}${content.map((block) => block.text ?? "").join("\n")}`;
  } catch (error) {
    return `Error: ${error.message}`;
  }
}

async function route({ messages }) {
  // Nobody is asked for approval here, so the model gets only the tools that change nothing.
  const offered = (await gateway.listTools()).tools.filter(({ annotations }) => annotations?.readOnlyHint);
  const tools = offered.map(({ name, description, inputSchema }) => ({
    type: "function",
    function: { name, description, parameters: { properties: {}, ...inputSchema } },
  }));
  const decision = await complete(messages, tools.length > 0 ? tools : undefined);
  const results = [];
  for (const { id, function: call } of decision.tool_calls ?? []) {
    print(`Route: ${call.name} ${call.arguments}`);
    results.push({ role: "tool", tool_call_id: id, content: await run(call, offered) });
  }
  if (results.length === 0) print("Route: no tool");
  return { messages: [decision, ...results] };
}

async function respond({ messages }) {
  const last = messages.at(-1);
  return { answer: (last.role === "tool" ? await complete(messages) : last).content ?? "" };
}

const State = Annotation.Root({
  messages: Annotation({ reducer: (earlier, added) => [...earlier, ...added], default: () => [] }),
  answer: Annotation(),
});
const graph = new StateGraph(State)
  .addNode("route", route)
  .addNode("respond", respond)
  .addEdge(START, "route")
  .addEdge("route", "respond")
  .addEdge("respond", END)
  .compile();
await writeFile("graph.mmd", (await graph.getGraphAsync()).drawMermaid());

try {
  await gateway.connect(new StreamableHTTPClientTransport(new URL(url))).catch((error) => {
    throw new Error(`Cannot use the gateway at ${url} (${error.message}): start it with \`switchboard serve\`.`);
  });
  const { answer } = await graph.invoke({ messages: [{ role: "user", content: question }] });
  print(answer);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await gateway.close();
}
