import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { agent } from "../../src/cli/agent.ts";
import { printable } from "../../src/cli/printable.ts";
import { agentSchema } from "../../src/config/agent.ts";
import { calls, fails, repeatsResults, says, scriptedModel, stalls } from "./scripted-model.ts";
import { save, toolServer, weather } from "./tool-server.ts";

const DRIVER = fileURLToPath(new URL("driver.mjs", import.meta.url));
const HOSTILE = "\u001b[2J\u009b\u202eX";

async function start(steps, options, ...question) {
  const [api, server] = await Promise.all([scriptedModel(...steps), toolServer([weather, save])]);
  const env = { OPENAI_API_KEY: "k", OPENAI_BASE_URL: api.url };
  const child = spawn(process.execPath, [DRIVER, server.url, JSON.stringify(options), ...question], { env });
  onTestFinished(() => {
    child.kill("SIGKILL");
    api.close();
    server.close();
  });
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  return { child, seen, api, server, exitCode: once(child, "close").then(([code]) => code) };
}

test("unsafe characters are spelt out, while text, newlines and the meaning of JSON stay", () => {
  expect(printable(`a\tb\r\n👩‍💻 é${HOSTILE}\rc\u0007`)).toBe("a\tb\n👩‍💻 é\\u001b[2J\\u009b\\u202eX\\u000dc\\u0007");
  expect(JSON.parse(printable(JSON.stringify(HOSTILE)))).toBe(HOSTILE);
});

test("a missing key is reported before connecting", async () => {
  const context = { settings: agentSchema.parse({}), env: {}, connect: () => Promise.reject(new Error("connected")) };
  await expect(agent("Hi", {}, context)).rejects.toThrow(/OPENAI_API_KEY/);
});

test("a piped chat streams safe answers, declines a write, survives SIGINT and ends on SIGTERM", async () => {
  const steps = [calls(["get_weather", { city: HOSTILE }], ["save"]), repeatsResults, stalls("Once"), says("Bye.")];
  const { child, seen, api, server, exitCode } = await start(steps, {});
  child.stdin.write("Weather?\n\nA story\n");
  await expect.poll(() => seen.stdout).toContain("Once");
  child.kill("SIGINT");
  child.stdin.write("Thanks\n/clear\nHello\n");
  await expect.poll(() => seen.stdout).toMatch(/31 °C \| The user declined.*\nOnce\nBye\.\nBye\.\n$/);
  child.kill("SIGTERM");
  expect(await exitCode).toBe(143);
  expect(seen.stderr).toMatch(/--yes.*\[1\] get_weather \{"city":.*took \d+ ms\nCancelled\.\nclosed\n$/s);
  expect(printable(seen.stdout + seen.stderr)).toBe(seen.stdout + seen.stderr);
  expect(server.received).toEqual(["get_weather"]);
  expect(api.requests.slice(3).map(({ messages }) => messages.length)).toEqual([7, 2]);
});

test("--json gives each answer with its calls, and the calls of a turn that failed", async () => {
  const write = calls(["save", { note: HOSTILE }]);
  const steps = [write, says("Done."), write, fails(400, { error: { message: HOSTILE } })];
  const { child, seen, api, exitCode } = await start(steps, { json: true, yes: true, model: "other" });
  child.stdin.write("Save\nAgain\nNever asked\n");
  expect(await exitCode).toBe(1);
  const made = [{ name: "save", arguments: { note: HOSTILE }, status: "ok", result: "saved" }];
  expect(seen.stdout.trim().split("\n").map(JSON.parse)).toMatchObject([
    { answer: "Done.", calls: made },
    { answer: null, error: expect.stringContaining("refused the request"), calls: made },
  ]);
  expect(seen.stderr).toMatch(/closed\n.*refused the request/);
  expect(printable(seen.stdout + seen.stderr)).toBe(seen.stdout + seen.stderr);
  expect(api.requests.map(({ model }) => model)).toEqual(Array(4).fill("other"));
});

test("SIGINT during a single question closes the connection and exits with 130", async () => {
  const { child, seen, exitCode } = await start([stalls("Once")], {}, "A story");
  await expect.poll(() => seen.stdout).toBe("Once");
  child.kill("SIGINT");
  expect(await exitCode).toBe(130);
  expect(seen.stderr).toBe("Cancelled.\nclosed\n");
});
