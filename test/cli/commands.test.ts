import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fromRoot, isAlive, Lab, until } from "../fixtures/lab.ts";

const described = { name: "act", description: "Acts \u001b[31m.\nAt length.", inputSchema: { type: "object" } };
const crash = { command: process.execPath, args: ["-e", 'console.error("no licence found"); process.exit(2)'] };

test("--help names the commands and --version the package's version, whatever the config holds", async () => {
  const lab = new Lab();
  lab.write("not: [a config");
  const [help, version, typo] = await Promise.all([["--help"], ["--version"], ["tols"]].map((args) => lab.run(args)));
  expect(help).toMatchObject({
    code: 0,
    out: expect.stringMatching(/--config.*Serve:\s+serve.*stdio.*Use:\s+tools.*call/s),
  });
  expect(version.out.trim()).toBe(JSON.parse(readFileSync(fromRoot("package.json"), "utf8")).version);
  expect(typo).toMatchObject({ code: 1, err: expect.stringContaining("Did you mean tools?") });
});

test("tools prints one harmless line for each tool, or whole definitions, and leaves no server running", async () => {
  const lab = new Lab();
  const file = lab.write({ servers: { a: lab.puppet("a", { tools: [described, "longer"] }) } }, "other.yaml");
  const table = await lab.run(["tools", "--config", file]);
  expect(table).toEqual({ code: 0, out: "a__act     Acts \\u001b[31m.\na__longer\n", err: "" });
  expect(JSON.parse((await lab.run(["--config", file, "tools", "--json"])).out)[0]).toEqual({
    ...described,
    name: "a__act",
  });
  expect(lab.pids("a").filter(isAlive)).toEqual([]);
});

test("call passes numbers as written, and exits 1 on every kind of failure", async () => {
  const lab = new Lab();
  lab.write({ servers: { a: lab.puppet("a", { era: "modern" }) } });
  const giving = (raw, ...more) => lab.run(["call", "a__act", JSON.stringify({ steps: [{ raw }] }), ...more]);
  const [plain, whole, failed, error, unfinished, unknown, malformed] = await Promise.all([
    lab.run(["call", "a__act", '{"n":\n9007199254740993}']),
    giving('"result":{"content":[],"n":1.10}', "--json"),
    giving({
      content: [
        { type: "text", text: "no luck" },
        { type: "image", mimeType: "image/png" },
      ],
      isError: true,
    }),
    giving('"error":{"code":7,"message":"quota"}'),
    giving({ resultType: "input_required", requestState: "s" }),
    lab.run(["call", "a__nope"]),
    lab.run(["call", "a__act", "{n:1}"]),
  ]);
  expect([plain.code, JSON.parse(plain.out).name]).toEqual([0, "act"]);
  expect(
    lab
      .received("a", "tools/call")
      .map(({ text }) => text)
      .join(),
  ).toContain("9007199254740993");
  expect(whole).toMatchObject({ code: 0, out: expect.stringContaining('"n":1.10') });
  expect(failed).toMatchObject({ code: 1, out: "no luck\n[image image/png]\n" });
  expect(error).toEqual({ code: 1, out: "", err: "quota (7)\n" });
  expect(unfinished).toMatchObject({ code: 1, err: expect.stringContaining("did not finish") });
  expect(unknown).toMatchObject({ code: 1, err: "Unknown tool: a__nope (-32602); `switchboard tools` lists them\n" });
  expect(malformed).toMatchObject({ code: 1, err: expect.stringMatching(/^the arguments must be a JSON object.*\n$/) });
});

test.runIf(process.platform === "linux")(
  "the config is the working directory's, else the user's, else the bundled one",
  async () => {
    const lab = new Lab();
    const where = async () => {
      const script = `const { loadConfig } = await import(${JSON.stringify(fromRoot("dist/src/config/load.js"))});
      console.log(JSON.stringify(loadConfig(), ["file", "folder"]))`;
      const child = lab.spawn(process.execPath, ["--input-type=module", "-e", script]);
      await child.closed;
      return JSON.parse(child.out);
    };
    expect(await where()).toEqual({ file: fromRoot("gateway.yaml"), folder: lab.folder });
    const folder = join(lab.folder, ".config/switchboard");
    mkdirSync(folder, { recursive: true });
    const file = lab.write("servers: {}", ".config/switchboard/gateway.yaml");
    expect(await where()).toEqual({ file, folder });
    lab.write("servers: {}");
    expect(await where()).toEqual({ file: lab.configFile, folder: lab.folder });
  },
);

test("serve prints its URL and each server's state, and a second one on its port says why it cannot", async () => {
  const lab = new Lab();
  const served = await lab.serve({
    servers: {
      good: { ...lab.puppet("good"), deny: ["look"] },
      crash,
      absent: { command: "no-such-program" },
      off: { ...crash, enabled: false },
      keyless: { ...crash, env: { K: "${NO_KEY}" } },
    },
  });
  await until(() => served.out.includes("keyless"));
  expect(served.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/mcp$/);
  for (const line of [
    /good +ready, 1 tool\n/,
    /crash +failed: .*code 2.*no licence found/,
    /absent +failed: command not found: no-such-program/,
    /off +disabled\n/,
    /keyless +disabled: NO_KEY is not set \(.*gateway\.yaml:\d+\)/,
  ])
    expect(served.out).toMatch(line);

  const { port } = new URL(served.url);
  const second = await lab.run(["serve", "--port", port, "--config", lab.write("servers: {}", "empty.yaml")]);
  expect(second).toMatchObject({ code: 1, err: expect.stringMatching(new RegExp(`^.*${port}.*in use.*\n$`)) });
  expect(await (await served.host("modern")).names()).toEqual(["good__act"]);
});

test("a mistake in the config is one line, and exits 1", async () => {
  const lab = new Lab();
  lab.write("servers:\n  a:\n    command: node\n    dney: [x]\n");
  const err = `${lab.configFile}:4: servers.a.dney: unknown key; did you mean deny?\n`;
  expect(await lab.run(["tools"])).toEqual({ code: 1, out: "", err });
});
