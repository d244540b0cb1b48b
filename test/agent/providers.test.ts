import { describe, expect, test } from "vitest";
import { calls, chunk, fails, repeatsResults, says, streams } from "./scripted-model.ts";
import { KEY, setup } from "./setup.ts";
import { reader, text, weather } from "./tool-server.ts";

const call = (city, more) => ({ function: { name: "get_weather", arguments: JSON.stringify({ city }) }, ...more });
const pieces = (...list) => list.map((piece) => chunk({ tool_calls: [piece] }));
const refuses = (status, error, headers) => fails(status, { error }, headers);
const manyTools = (count) => Array.from({ length: count }, (_, n) => reader(`tool_${n}`));

describe("requests", () => {
  test.each([
    [{}, { model: "gpt-6-luna", reasoning_effort: "none" }],
    [{ model: "gpt-5.6-mini" }, { reasoning_effort: "none" }],
    [{ maxTokens: 9 }, { model: "gpt-6-luna", reasoning_effort: "none", max_completion_tokens: 9 }],
    [{ model: "llama3.2" }, {}],
    [
      { model: "qwen3", temperature: 0, maxTokens: 9, reasoningEffort: "low" },
      { temperature: 0, max_tokens: 9, reasoning_effort: "low" },
    ],
  ])("the settings %j send %j and nothing else", async (settings, expected) => {
    const { ask, requests } = await setup([says("Hi.")], { settings });
    await ask();
    const always = {
      model: settings.model,
      stream: true,
      path: "/v1/chat/completions",
      authorization: `Bearer ${KEY}`,
    };
    expect(requests.map(({ messages, tools, ...rest }) => rest)).toEqual([{ ...always, ...expected }]);
  });

  test("a model that turns out to need no reasoning is asked again, and that is remembered", async () => {
    const { ask, requests } = await setup([says("Hi.")], { settings: { model: "gpt-6-new" } });
    await ask();
    await ask();
    expect(requests.map((request) => request.reasoning_effort)).toEqual([undefined, "none", "none"]);
  });
});

describe("streams", () => {
  const halves = (index, city) => [
    { index, id: city, function: { name: "get_weather", arguments: '{"city":' } },
    { index, function: { arguments: `"${city}"}` } },
  ];
  const [a, b] = [halves(0, "A"), halves(1, "B")];

  test.each([
    ["no index, as from Gemini", [call("A", { id: "a" }), call("B", { id: "b" })]],
    ["index 0 for all, as from Ollama", [...halves(0, "A"), ...halves(0, "B")]],
    ["interleaved pieces", [a[0], b[0], a[1], b[1]]],
    ["no ids", [call("A", { id: "" }), call("B")]],
    ["one id for all", [call("A", { id: "a", index: 0 }), call("B", { id: "a", index: 1 })]],
  ])("calls with %s are told apart and run, though the reply says stop", async (_, list) => {
    const reply = streams(...pieces(...list), chunk({}, "stop"), { choices: [] }, { usage: { total_tokens: 9 } });
    const { ask, requests } = await setup([reply, repeatsResults]);
    expect(await ask()).toBe("A: 31 °C | B: 31 °C");
    expect(new Set(requests[1].messages[2].tool_calls.map(({ id }) => id)).size).toBe(2);
  });

  test("a call goes back as it came, with Gemini's extra_content", async () => {
    const signed = call("A", { id: "a", type: "function", extra_content: { google: { thought_signature: "c2ln" } } });
    const { ask, requests } = await setup([streams(...pieces(signed)), repeatsResults]);
    await ask();
    expect(requests[1].messages[2].tool_calls).toEqual([signed]);
  });

  test("an answer that stopped at the token limit says so", async () => {
    const { ask, heard } = await setup([streams(chunk({ content: "It is" }, "length"))]);
    expect(await ask()).toBe("It is");
    expect(heard.notices).toEqual([expect.stringContaining("token limit")]);
  });
});

describe("odd tools", () => {
  test.each(["auto", "legacy"])("odd names and schemas are accepted and can be called (protocol: %s)", async (mode) => {
    const schemas = {
      "a.b": { type: "object" },
      "a/b": { type: "object", properties: { list: { type: "array" } } },
      "9 lives": { type: "object", oneOf: [{ properties: { a: { type: "string" } } }] },
      ["x".repeat(80)]: { type: "object", allOf: [{ required: ["a"] }] },
      // The SDK lets a tool that breaks the specification through only on a legacy connection.
      ...(mode === "legacy" && { untyped: { anyOf: [{ type: "object" }] }, bare: undefined }),
    };
    const tools = Object.entries(schemas).map(([name, inputSchema]) => reader(name, () => text(name), { inputSchema }));
    const callsAll = (request, response) =>
      calls(...request.tools.map((tool) => [tool.function.name]))(request, response);
    const { ask, requests } = await setup([callsAll, repeatsResults], { tools, mode });
    expect((await ask()).split(" | ")).toEqual(Object.keys(schemas));
    for (const tool of requests[0].tools) expect(tool.function.name).toMatch(/^[A-Za-z_]/);
  });

  test.each([
    { param: "tools[1].function.parameters", message: "Invalid schema." },
    { message: "Invalid schema for function 'odd': not a regex." },
    { message: "tools.1.custom.input_schema: JSON schema is invalid." },
    { message: "Unknown name at 'tools[0].function_declarations[1].parameters'." },
  ])("a tool that the API still refuses is left out: $message", async (error) => {
    const { ask, heard, requests } = await setup([refuses(400, error), says("Hi.")], {
      tools: [weather, reader("odd")],
    });
    expect(await ask()).toBe("Hi.");
    expect(requests[1].tools.map((tool) => tool.function.name)).toEqual(["get_weather"]);
    expect(heard.notices).toEqual([expect.stringContaining("Leaving out odd")]);
  });
});

describe("failures", () => {
  const now = { "retry-after": "0" };
  const breaksOff = (_request, response) => {
    response.write(`data: ${JSON.stringify(chunk({ content: "It" }))}\n\n`, () => response.destroy());
  };

  test.each([
    ["a refused key", refuses(401, { message: `Incorrect key: ${KEY}` }), /refused the API key.*OPENAI_API_KEY/],
    ["Gemini's refused key", fails(400, [{ error: { message: "API key not valid." } }]), /refused the API key/],
    ["a key without access", refuses(403, { message: `${KEY} may\nnot.` }), /denied access \(403 \*\*\* may not\)/],
    ["an unknown model", refuses(404, { code: "model_not_found", message: "No." }), /no model "gpt-6-luna".*--model/],
    ["Ollama's unknown model", refuses(404, { message: "model not found, try pulling it" }), /pulling it.*--model/],
    ["a wrong path", fails(404, "404 page not found"), /check OPENAI_BASE_URL/],
    ["a rate limit", refuses(429, { message: "Slow down." }, now), /rate limit.*wait a minute/],
    ["a long rate limit", refuses(429, { message: "Slow down." }, { "retry-after": "3600" }), /wait 3600 s/],
    ["an empty account", refuses(429, { code: "insufficient_quota", message: "No." }), /add credit/],
    ["a Responses-only model", refuses(404, { message: "This model is only in v1/responses." }), /Responses API/],
    ["a model that no effort suits", refuses(400, { param: "reasoning_effort", message: "No." }), /Responses API/],
    ["a model without tools", refuses(400, { message: "gemma does not support tools" }), /cannot call tools/],
    ["a full context", refuses(400, { code: "context_length_exceeded", message: "No." }), /agent\.maxHistoryLength/],
    ["an outage", fails(503, { message: "Overloaded" }, now), /503 Overloaded.*later/],
    ["an error in the stream", streams({ error: { message: "Overloaded" } }), /Overloaded.*later/],
    ["a stream that breaks off", breaksOff, /broke off/],
    ["a web page", (_request, response) => response.end("<html>"), /no chat stream.*OPENAI_BASE_URL/],
    ["an empty reply", says(), /empty reply/],
  ])("%s gives one sentence that says what to do", async (_, step, sentence) => {
    const { ask } = await setup([step]);
    const { message } = await ask().catch((error) => error);
    expect(message).toMatch(sentence);
    expect(message).toMatch(/^[^\n]+\.$/);
    expect(message).not.toContain(KEY);
  });

  test.each([
    [{ temperature: 1 }, /remove agent\.temperature/],
    [{ reasoningEffort: "high" }, /remove agent\.reasoningEffort/],
  ])("a refusal of %j names the setting", async (settings, sentence) => {
    const { ask } = await setup([says("Hi.")], { settings });
    await expect(ask()).rejects.toThrow(sentence);
  });

  test("too many tools are refused before the model is asked", async () => {
    const { ask, requests } = await setup([says("Hi.")], { tools: manyTools(129) });
    await expect(ask()).rejects.toThrow(/129 tools but the model takes 128.*mode: search/);
    expect(requests).toEqual([]);
  });

  test("the API's own refusal of too many tools gets the same advice", async () => {
    const { ask } = await setup([says("Hi.")], { tools: manyTools(129), settings: { maxTools: 512 } });
    await expect(ask()).rejects.toThrow(/this many tools.*mode: search/);
  });

  test("a passing rate limit or outage is retried", async () => {
    const { ask } = await setup([refuses(429, {}, now), refuses(500, {}, now), says("Hi.")]);
    expect(await ask()).toBe("Hi.");
  });
});
