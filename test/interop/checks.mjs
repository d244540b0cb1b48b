// What a client tries with a server. The same checks run directly and through the gateway, in this order.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { until } from "./peers.mjs";

const textOf = (result) => result.content.map(({ text }) => text).join("");
let lastTool = 0;

/** Gives the checks for one connection. Each takes how long it may wait for a notification. */
export function checksFor(client, { prefix, httpServer, seen }) {
  const call = (name, args = {}) => client.send("call", { name: prefix + name, arguments: args });
  const says = async (name, text) => assert.equal(textOf(await call(name)), text);
  async function state() {
    const result = await call("state");
    assert(!result.isError, textOf(result));
    return result.structuredContent;
  }
  const heard = (kind) => client.events.filter(({ event }) => event === kind).map(({ value }) => value);
  const list = async (kind) => (await client.send(kind))[kind];
  const has = async (kind, name) => (await list(kind)).some((entry) => entry.name === name);

  return {
    async lists() {
      // The gateway holds a first list back for only 5 s, and a busy machine may take longer to start the server.
      await until("the server's tools", () => has("tools", `${prefix}add`));
      const { inputSchema, outputSchema } = (await list("tools")).find(({ name }) => name === `${prefix}add`);
      // The direct run comes first, and the gateway must list the same.
      seen.schemas ??= { inputSchema, outputSchema };
      assert.deepEqual({ inputSchema, outputSchema }, seen.schemas);
      assert(await has("prompts", `${prefix}greet`));
      const prompt = await client.send("prompt", { name: `${prefix}greet`, arguments: { name: "Ada" } });
      assert.equal(prompt.messages[0].content.text, "Hello, Ada");
      assert((await list("resources")).some(({ uri }) => uri === "note://hello"));
      assert.equal((await client.send("read", { name: "note://hello" })).contents[0].text, "A note");
    },
    async results() {
      assert.deepEqual((await call("add", { a: 2, b: 3 })).structuredContent, { sum: 5 });
      assert.equal((await call("fail")).isError, true);
    },
    async arrays() {
      const { structuredContent } = await call("digits");
      assert.deepEqual(structuredContent.result ?? structuredContent, [1, 2, 3]);
    },
    async progress(ms) {
      await says("count", "done");
      await until("three reports", () => [1, 2, 3].every((step) => heard("progress").includes(step)), ms);
    },
    async logs(ms) {
      // A message that comes on a stream of its own can miss a modern host's call, so the call is repeated.
      const isHeard = () => JSON.stringify(heard("log")).includes("counted");
      await until("a log message", () => isHeard() || says("count", "done"), ms);
    },
    elicitation: () => says("ask", "Ada"),
    input_required: () => says("ask_first", "Ada"),
    sampling: () => says("sample", "Hello"),
    async changes(ms) {
      const [name, before] = [`grown${++lastTool}`, heard("tools").length];
      await call("grow", { name });
      await until("a notice of the change", () => heard("tools").length > before, ms);
      assert(await has("tools", prefix + name));
    },
    async cancellation(ms) {
      const { cancelled } = await state();
      // Some SDKs report a cancelled call as an error.
      await client.send("abandon", { name: `${prefix}wait`, arguments: {} }).catch(() => {});
      await until("the tool to be cancelled", async () => (await state()).cancelled > cancelled, ms);
    },
    async restart() {
      const { pid } = await state();
      if (httpServer) await httpServer.restart();
      else process.kill(pid, "SIGKILL");
      await until("the server's end", () => !existsSync(`/proc/${pid}`));
      assert.notEqual((await state()).pid, pid);
    },
  };
}
