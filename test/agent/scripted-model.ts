import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** One chunk of a streamed reply. */
export const chunk = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] });

/** A step that streams these chunks. */
export const streams =
  (...chunks) =>
  (_request, response) => {
    send(response, ...chunks);
    response.end("data: [DONE]\n\n");
  };

/** A step that answers in words, piece by piece. */
export const says = (...pieces) => streams(...pieces.map((content) => chunk({ content })), chunk({}, "stop"));

/** A step that answers with the tool results that it was last given. */
export const repeatsResults = (request, response) => {
  const results = request.messages.slice(request.messages.findLastIndex(({ role }) => role !== "tool") + 1);
  says(results.map(({ content }) => content).join(" | "))(request, response);
};

/** A step that calls tools as OpenAI does, with arguments in pieces. Each call is `[name, arguments]`. */
export const calls =
  (...wanted) =>
  (request, response) => {
    const chunks = wanted.flatMap(([name, args = {}], index) => {
      const text = typeof args === "string" ? args : JSON.stringify(args);
      const id = `call_${request.messages.length}_${index}`;
      return [
        { index, id, type: "function", function: { name, arguments: "" } },
        { index, function: { arguments: text.slice(0, 3) } },
        { index, function: { arguments: text.slice(3) } },
      ].map((piece) => chunk({ tool_calls: [piece] }));
    });
    streams(...chunks, chunk({}, "tool_calls"))(request, response);
  };

/** A step that fails with this status and body. */
export const fails =
  (status, body, headers = {}) =>
  (_request, response) => {
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
  };

/** A step that starts an answer and never ends it. */
export const stalls = (content) => (_request, response) => send(response, chunk({ content }));

/**
 * An OpenAI-compatible server on loopback. It takes one step for each request and repeats the last. A step is
 * `(requestBody, response) => void`. Like OpenAI, it refuses a request that breaks the API's rules, using no step.
 */
export async function scriptedModel(...steps) {
  const requests = [];
  let taken = 0;
  const server = createServer(async (incoming, response) => {
    const request = { ...(await json(incoming)), path: incoming.url, authorization: incoming.headers.authorization };
    requests.push(request);
    const error = violation(request);
    const step = error ? fails(400, { error }) : steps[Math.min(taken++, steps.length - 1)];
    step(request, response, incoming);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests, close };
}

function send(response, ...chunks) {
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const each of chunks) response.write(`data: ${JSON.stringify(each)}\n\n`);
}

function violation(request) {
  const { model, tools, messages } = request;
  if (/^(gpt-6|gpt-5\.6)/.test(model)) {
    if (tools && request.reasoning_effort !== "none") {
      return { param: "reasoning_effort", message: "For function tools use /v1/responses or an effort of 'none'." };
    }
    const param = ["temperature", "max_tokens"].find((name) => name in request);
    if (param) return { param, message: `Unsupported parameter: '${param}'.` };
  }
  if (tools?.length === 0) return { param: "tools", code: "empty_array", message: "Invalid 'tools': empty array." };
  if (tools?.length > 128) return { param: "tools", code: "array_above_max_length", message: "Array too long." };
  for (const { name, parameters } of tools?.map((tool) => tool.function) ?? []) {
    const badRoot = parameters.type !== "object" || !parameters.properties;
    const combined = parameters.oneOf || parameters.anyOf || parameters.allOf;
    if (!/^[a-zA-Z0-9_-]{1,64}$/.test(name) || badRoot || combined || lacksItems(parameters)) {
      return { message: `Bad tool ${name}.` };
    }
  }
  let unanswered = [];
  for (const message of messages) {
    if (message.role === "tool") {
      if (message.tool_call_id !== unanswered.shift()) return { message: "A tool result has no call." };
    } else if (unanswered.length > 0) break;
    else unanswered = message.tool_calls?.map(({ id }) => id) ?? [];
  }
  if (unanswered.length > 0) return { message: "A tool call has no result." };
}

function lacksItems(schema) {
  if (typeof schema !== "object" || schema === null) return false;
  const isArray = [schema.type].flat().includes("array");
  return (isArray && (!schema.items || Array.isArray(schema.items))) || Object.values(schema).some(lacksItems);
}
