import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { describe, expect, test } from "vitest";
import { remoteConfig } from "../../src/cli/command-gateway.ts";
import { bridgeConfig } from "../../src/cli/serve.ts";
import { ERAS, Lab, until } from "../fixtures/lab.ts";
import { ALL_CAPABILITIES, modernMeta, report } from "../fixtures/wire-host.ts";
import { reservePort } from "./reserved-port.ts";

const KEY = "a-key-for-the-bridge";
const ANSWER = { action: "accept", content: { name: "Ada" } };
const QUESTION = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } },
};

/** A host on the bridge's stdio that answers every question. */
async function bridged(lab, era, args, env) {
  const child = lab.cli(["stdio", ...args], env);
  const heard = () =>
    child.out
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const answered = new Set();
  let lastId = 0;
  const request = async (method, params = {}) => {
    const id = ++lastId;
    send({ id, method, params: era === "modern" ? { ...params, _meta: modernMeta(ALL_CAPABILITIES) } : params });
    const reply = await until(() => {
      for (const question of heard().filter((message) => message.method && "id" in message)) {
        if (!answered.has(question.id)) send({ id: question.id, result: ANSWER });
        answered.add(question.id);
      }
      return heard().find((message) => message.id === id && !message.method);
    });
    const { inputRequests, requestState } = reply.result ?? {};
    if (!inputRequests) return { ...reply, text: JSON.stringify(reply) };
    const inputResponses = Object.fromEntries(Object.keys(inputRequests).map((key) => [key, ANSWER]));
    return request(method, { ...params, inputResponses, requestState });
  };
  if (era === "legacy") {
    const clientInfo = { name: "host", version: "1" };
    await request("initialize", { protocolVersion: "2025-11-25", capabilities: ALL_CAPABILITIES, clientInfo });
    send({ method: "notifications/initialized" });
  }
  return {
    child,
    heard,
    names: async () => (await request("tools/list")).result.tools.map(({ name }) => name),
    call: (name, steps) => request("tools/call", { name, arguments: { steps } }),
  };
}

describe.each(ERAS)("a %s host behind the bridge", (era) => {
  test("reaches its profile with a key, answers questions, and outlives the gateway's late start and restart", async () => {
    const lab = new Lab();
    const port = await reservePort(lab);
    const origin = `http://127.0.0.1:${port}`;
    const host = await bridged(lab, era, ["--url", origin, "--profile", "work"], { SWITCHBOARD_KEY: KEY });
    expect(await host.names()).toEqual([]);

    lab.write({
      servers: { old: lab.puppet("old"), new: lab.puppet("new", { era: "modern" }) },
      profiles: { work: { allow: "*__act" } },
      auth: { keys: { me: { key: KEY } } },
    });
    const first = await lab.start(undefined, undefined, port);
    await expect.poll(host.names).toEqual(["old__act", "new__act"]);
    if (era === "legacy")
      await expect.poll(() => host.heard().map(({ method }) => method)).toContain("notifications/tools/list_changed");
    for (const tool of ["old__act", "new__act"])
      expect(report(await host.call(tool, [{ ask: QUESTION }])).answers).toEqual([ANSWER]);

    await first.abort();
    expect((await host.call("old__act")).result.isError).toBe(true);
    await lab.start(undefined, undefined, port);
    await until(async () => (await host.call("old__act")).result?.isError !== true);
    expect(report(await host.call("old__act")).pid).toBe(lab.pids("old").at(-1));

    host.child.stdin.end();
    expect(await host.child.closed).toEqual([0, null]);
    expect(host.child.err).not.toContain(KEY);
  });
});

test("a bridge takes no key from the .env of the project that it is started in", async () => {
  const lab = new Lab();
  const { url } = await lab.start({ servers: {}, auth: { keys: { me: { key: KEY } } } });
  writeFileSync(join(lab.folder, ".env"), `SWITCHBOARD_KEY=${KEY}\n`);
  const { child } = await bridged(lab, "legacy", ["--url", url]);
  await until(() => child.err.includes("HTTP 401; set SWITCHBOARD_KEY"));
  expect(child.err).not.toContain(KEY);
});

test("a key with a line break is refused by its variable's name", async () => {
  const args = ["tools", "--url", "http://127.0.0.1:1"];
  const { err } = await new Lab().run(args, { SWITCHBOARD_KEY: `${KEY}\n${KEY}` });
  expect(err).toContain("SWITCHBOARD_KEY holds a line break");
  expect(err).not.toContain(KEY);
});

test("the host's era is read from its whole first message, which stays to be served", async () => {
  const input = new PassThrough();
  const config = bridgeConfig("http://gateway.invalid", undefined, input);
  input.write('{"jsonrpc":"2.0","id":1,"met');
  await new Promise(setImmediate);
  input.write('hod":"initialize"}\n');
  expect((await config).servers[0].era).toBe("legacy");
  expect(String(input.read())).toBe('{"jsonrpc":"2.0","id":1,"method":"initialize"}\n');
});

test("a URL that is none is refused", () => {
  expect(() => remoteConfig("localhost:7447", undefined, "modern")).toThrow(/--url must be a URL/);
});
