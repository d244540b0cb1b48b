import { once } from "node:events";
import { expect, test } from "vitest";
import { calls, fails, repeatsResults, says, stalls } from "./scripted-model.ts";
import { setup } from "./setup.ts";
import { reader, save, text, weather } from "./tool-server.ts";

const mumbai = ["get_weather", { city: "Mumbai" }];
const roles = (request) => request.messages.map(({ role }) => role).join(" ");

test("a question that needs no tool is answered directly, piece by piece", async () => {
  const { ask, heard, requests } = await setup([says("Fo", "ur.")], { settings: { instructions: "Be brief." } });
  expect(await ask("2 + 2?")).toBe("Four.");
  expect(heard).toEqual({ text: ["Fo", "ur."], calls: [], notices: [] });
  expect(requests[0].messages[0].content).toMatch(/untrusted.*Use °C\..*Be brief\./s);
});

test.each(["auto", "legacy"])("an answer is built on several steps of calls (protocol: %s)", async (mode) => {
  const steps = [calls(mumbai), calls(["get_weather", { city: "Hà Nội" }]), repeatsResults];
  const { ask, heard, requests } = await setup(steps, { mode });
  expect(await ask()).toBe("Hà Nội: 31 °C");
  expect(roles(requests[2])).toBe("system user assistant tool assistant tool");
  expect(heard.calls[0]).toMatchObject({ name: "get_weather", arguments: { city: "Mumbai" }, status: "ok" });
});

test("the calls of one reply run side by side and are answered in order", async () => {
  const events = new EventTarget();
  const released = once(events, "second");
  const tools = [
    reader("first", () => released.then(() => text("one"))),
    reader("second", () => events.dispatchEvent(new Event("second")) && text("two")),
  ];
  const { ask } = await setup([calls(["first"], ["second"]), repeatsResults], { tools });
  expect(await ask()).toBe("one | two");
});

test("failed calls, unknown tools and malformed arguments go back to the model", async () => {
  const tools = [
    weather,
    reader("refuses", () => ({ ...text("no such city"), isError: true })),
    reader("throws", () => Promise.reject(new Error("disk on fire"))),
  ];
  const wanted = [["refuses"], ["throws"], ["invented"], ["get_weather", '{"city": Mum'], ["get_weather", "[1]"]];
  const { ask, heard, server, requests } = await setup([calls(...wanted), repeatsResults], { tools });
  expect((await ask()).split(" | ")).toEqual([
    "Error: no such city",
    expect.stringContaining("disk on fire"),
    'Error: there is no tool named "invented".',
    expect.stringMatching(/not a valid JSON object.*\{"city": Mum$/),
    expect.stringContaining("not a valid JSON object"),
  ]);
  expect(heard.calls.map(({ status }) => status)).toEqual(Array(5).fill("failed"));
  expect(server.received).not.toContain("get_weather");
  expect(requests[1].messages[2].tool_calls[3].function.arguments).toBe("{}");
});

test("empty arguments mean none", async () => {
  const tools = [reader("echo", (args) => text(JSON.stringify(args)))];
  const { ask } = await setup([calls(["echo", ""]), repeatsResults], { tools });
  expect(await ask()).toBe("{}");
});

test("at the step limit the model is told to answer, and further calls do not run", async () => {
  const { ask, server, requests } = await setup([calls(mumbai)], { settings: { maxSteps: 2 } });
  await expect(ask()).rejects.toThrow(/2 steps.*agent\.maxSteps/);
  expect(server.received).toHaveLength(2);
  expect(requests.map(({ messages }) => messages[0].content.includes("Answer now"))).toEqual([false, false, true]);
});

test("an oversized result is cut, with a note for the model and one for the user", async () => {
  const tools = [reader("big", () => text("😀".repeat(500)))];
  const { ask, heard } = await setup([calls(["big"]), repeatsResults], { tools, settings: { maxResultLength: 5 } });
  expect(await ask()).toBe("😀😀\ufffd\n[Cut: only the first 5 of 1000 characters are shown.]");
  expect(heard.notices).toEqual([expect.stringMatching(/big was cut from 1000 to 5/)]);
});

test("every kind of content reaches the model as text, and structured data only once", async () => {
  const content = [
    { type: "image", data: "AAAA", mimeType: "image/png" },
    { type: "resource", resource: { uri: "file:///a", text: "inside" } },
    { type: "resource_link", uri: "file:///b", name: "b" },
  ];
  const tools = [
    reader("mixed", () => ({ content })),
    reader("repeated", () => ({ ...text('{"n":7}'), structuredContent: { n: 7 } })),
    reader("summarised", () => ({ ...text("One hit"), structuredContent: { hits: ["x"] } })),
    reader("strays", () => text("plain"), { outputSchema: { type: "object", required: ["n"] } }),
    reader("silent", () => ({ content: [] })),
  ];
  const { ask } = await setup([calls(...tools.map(({ name }) => [name])), repeatsResults], { tools });
  expect((await ask()).split(" | ")).toEqual([
    "[image (image/png), not shown]\n[file:///a]\ninside\n[Link to b: file:///b]",
    '{"n":7}',
    'One hit\n{"hits":["x"]}',
    "plain",
    "(no output)",
  ]);
});

test("only a tool that is not read-only needs approval, and a declined call never runs", async () => {
  const steps = [calls(mumbai, ["save", { ok: false }], ["save", { ok: true }]), repeatsResults];
  const { ask, server } = await setup(steps, { tools: [weather, save] });
  const asked = [];
  const approve = async (call) => asked.push(call.name) && call.arguments.ok;
  expect(await ask("Go", { approve })).toMatch(/^Mumbai: 31 °C \| The user declined.* \| saved$/);
  expect(asked).toEqual(["save", "save"]);
  expect(server.received.toSorted()).toEqual(["get_weather", "save"]);
});

test("a tool added during a chat is offered with the next question", async () => {
  const tools = [];
  const { ask, requests } = await setup([says("Hi.")], { tools });
  await ask();
  tools.push(weather);
  await ask();
  expect(requests.map((request) => request.tools?.length)).toEqual([undefined, 1]);
});

test("old turns are forgotten whole, and the current one is kept whatever its size", async () => {
  const step = (request, response) =>
    (request.messages.at(-1).role === "user" ? calls(mumbai) : repeatsResults)(request, response);
  const { ask, requests } = await setup([step], { settings: { maxHistoryLength: 800 } });
  const questions = () => requests.at(-1).messages.flatMap(({ role, content }) => (role === "user" ? content : []));
  for (const question of ["one", "two", "three"]) await ask(question);
  expect(questions()).toEqual(["two", "three"]);
  expect(roles(requests.at(-1))).toBe("system user assistant tool assistant user assistant tool");
  await ask("x".repeat(900));
  expect(questions()).toEqual(["x".repeat(900)]);
});

test("a turn that was cancelled or failed before any call leaves no trace", async () => {
  const { ask, requests } = await setup([stalls("Once"), fails(400, { error: { message: "No." } }), says("Hi.")]);
  const turn = new AbortController();
  await expect(ask("Story", { signal: turn.signal, onText: () => turn.abort() })).rejects.toThrow(/abort/);
  await expect(ask()).rejects.toThrow(/refused the request/);
  expect(await ask()).toBe("Hi.");
  expect(roles(requests[2])).toBe("system user");
});

test("cancelling a call reaches the server, and the chat goes on knowing of it", async () => {
  const turn = new AbortController();
  const stopped = [];
  const slow = reader("slow", (_args, signal) => {
    stopped.push(once(signal, "abort"));
    turn.abort();
    return stopped[0].then(() => text("late"));
  });
  const { ask, requests } = await setup([calls(["slow"]), says("Hi.")], { tools: [slow] });
  await expect(ask("Go", { signal: turn.signal })).rejects.toThrow(/abort/);
  expect(await Promise.all(stopped)).toHaveLength(1);
  expect(await ask()).toBe("Hi.");
  expect(requests[1].messages[3].content).toMatch(/cancelled/);
});

test("a gateway that has gone away is named as the cause", async () => {
  const { ask, server } = await setup([says("Hi.")]);
  server.close();
  await expect(ask()).rejects.toThrow(/Cannot list the gateway's tools/);
});

test("half an emoji in a result is mended before the model's API sees it", async () => {
  const tools = [reader("snippet", () => text("Cut short \ud83d"))];
  const { ask, heard } = await setup([calls(["snippet"]), repeatsResults], { tools });
  expect(await ask()).toBe("Cut short \ufffd");
  expect(heard.notices).toEqual([]);
});
