// A stand-in for a model, in the four hosts' APIs. Each turn it calls the tool that `decide` names, or ends the conversation.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

function anthropic(call, id) {
  const block = call ? { type: "tool_use", id, name: call.name, input: {} } : { type: "text", text: "Done." };
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    { type: "message_start", message: { id, type: "message", role: "assistant", model: "m", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function responses(call, id) {
  const item = call
    ? { type: "function_call", call_id: id, ...call, arguments: "{}" }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] };
  return [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id } },
  ];
}

function google(call) {
  const parts = [call ? { functionCall: { name: call.name, args: {} } } : { text: "Done." }];
  return [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }] }];
}

function chat(call, id) {
  const calls = call && [{ index: 0, id, type: "function", function: { name: call.name, arguments: "{}" } }];
  const delta = { role: "assistant", ...(calls ? { tool_calls: calls } : { content: "Done." }) };
  return [{ id, choices: [{ index: 0, delta, finish_reason: call ? "tool_calls" : "stop" }] }];
}

const APIS = [
  [/\/messages(\?|$)/, anthropic],
  [/\/responses$/, responses],
  [/:streamGenerateContent/, google],
  [/\/chat\/completions$/, chat],
];

const toolsIn = ({ tools = [] }) =>
  tools.flatMap((tool) => {
    if (tool.type === "namespace") return tool.tools.map(({ name }) => ({ name, namespace: tool.name }));
    return (tool.functionDeclarations ?? [tool.function ?? tool]).map(({ name = "" }) => ({ name }));
  });

/** `decide` gets the tools on offer and the request's text. A request with no tools, as for a title, is not a turn. */
export async function startModel(decide) {
  let serial = 0;
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const [, reply] = APIS.find(([path]) => request.method === "POST" && path.test(request.url)) ?? [];
    if (!reply) return response.writeHead(404).end("{}");
    const tools = toolsIn(JSON.parse(body));
    const call = tools.length > 0 ? await decide(tools, body) : undefined;
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of reply(call, `call_${++serial}`))
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}
