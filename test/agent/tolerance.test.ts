import { expect, onTestFinished, test, vi } from "vitest";
import { chunk, says, streams } from "./scripted-model.ts";
import { KEY, setup } from "./setup.ts";
import { reader, weather } from "./tool-server.ts";

const call = { index: 0, id: "a", function: { name: "get_weather", arguments: "{}" } };

test("what the environment holds for OpenAI goes to no other address", async () => {
  vi.stubEnv("OPENAI_ORG_ID", "for-openai");
  vi.stubEnv("OPENAI_PROJECT_ID", "for-openai");
  vi.stubEnv("OPENAI_CUSTOM_HEADERS", "X-Team: for-openai\nAuthorization: for-openai");
  onTestFinished(() => vi.unstubAllEnvs());
  const { ask } = await setup([(body, response, { headers }) => says(JSON.stringify(headers))(body, response)]);
  const headers = await ask();
  expect(headers).toContain(KEY);
  expect(headers).not.toContain("for-openai");
});

test("reasoning goes back with the calls that it led to, and is not shown", async () => {
  const thinks = ["Let me ", "look."].map((reasoning_content) => chunk({ reasoning_content }));
  const { ask, requests, heard } = await setup([streams(...thinks, chunk({ tool_calls: [call] })), says("Warm.")]);
  await ask();
  expect(requests[1].messages.at(-2)).toMatchObject({ role: "assistant", reasoning_content: "Let me look." });
  expect(heard.text).toEqual(["Warm."]);
});

test("content may be a list of parts", async () => {
  const thinking = { type: "thinking", thinking: [{ type: "text", text: "Hm." }] };
  const { ask } = await setup([says([thinking, { type: "text", text: "It is " }], "warm.")]);
  expect(await ask()).toBe("It is warm.");
});

test.each([
  ["text", chunk({ content: "It is" })],
  ["a call", chunk({ tool_calls: [call] })],
  ["the provider's failure", chunk({ content: "It is" }, "error")],
])("a stream that stops after %s is no answer, and runs nothing", async (_, last) => {
  const { ask, server } = await setup([(_body, response) => response.end(`data: ${JSON.stringify(last)}\n\n`)]);
  await expect(ask()).rejects.toThrow("broke off");
  expect(server.received).toEqual([]);
});

test("a tool that is for its app alone is not offered", async () => {
  const tools = [weather, reader("refresh", undefined, { _meta: { ui: { visibility: ["app"] } } })];
  const { ask, requests } = await setup([says("Hi.")], { tools });
  await ask();
  expect(requests[0].tools.map((tool) => tool.function.name)).toEqual(["get_weather"]);
});
