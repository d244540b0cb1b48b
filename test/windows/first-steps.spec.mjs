// The manual's first steps, word for word, from the package that `npm pack` has made.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Desk, fromRoot, hostOf, IS_WINE, outputOf, until } from "./desk.mjs";

const blocks = [...fs.readFileSync(fromRoot("docs/how-to/install.md"), "utf8").matchAll(/^```sh\r?\n(.*?)^```/gms)];
const [installing, starting] = blocks.map(([, text]) =>
  text
    .trim()
    .split(/\r?\n/)
    .map((line) => line.replace(/ +#.*/, "")),
);

test("a new user installs the command, adds a server, calls it and connects a host", async (t) => {
  const desk = new Desk(t);
  const prefix = join(desk.env.APPDATA, "npm");
  Object.assign(desk.env, { npm_config_prefix: prefix, Path: `${prefix};${desk.env.Path}` });
  // A server gets none of npm's variables.
  const settings = ["cache", "offline", "registry"].filter((name) => process.env[`npm_config_${name}`]);
  desk.write(".npmrc", settings.map((name) => `${name}=${process.env[`npm_config_${name}`]}\n`).join(""));
  // Wine has no PowerShell.
  const type = (line, cwd) =>
    outputOf(
      IS_WINE
        ? desk.spawn(line, [], { cwd, shell: true })
        : desk.spawn("powershell", ["-NoProfile", "-ExecutionPolicy", "RemoteSigned", "-Command", line], { cwd }),
    );

  await type(installing.at(-1), process.env.PACKED_IN ?? fromRoot(""));
  const folder = fs.mkdtempSync(join(process.env.PACKED_IN ?? desk.home, "try-"));
  // scripts/windows.sh has put the server there, without its batch file.
  if (IS_WINE) await type("npm rebuild @modelcontextprotocol/server-memory", folder);
  let printed = "";
  for (const line of starting) {
    const startedAt = Date.now();
    printed += await type(line, folder);
    t.diagnostic(`${line}: ${Math.round((Date.now() - startedAt) / 1000)} s`);
  }
  assert.match(printed, /"entities": \[\]/);

  const { command, args, env } = JSON.parse(fs.readFileSync(join(desk.home, ".cursor/mcp.json"))).mcpServers
    .switchboard;
  const { Path, ...others } = desk.env;
  const host = await hostOf(desk.spawn(command, args, { env: { ...others, ...env } }));
  assert.match(JSON.stringify(await host.call("memory__read_graph")), /entities/);
});

test("a clone serves its tools to its own user, or refuses where the system does not say who calls", async (t) => {
  const desk = new Desk(t);
  desk.config = fromRoot("gateway.yaml");
  const serving = desk.cli(["serve", "--port", "0"]);
  const [url] = await until(() => /http\S+\/mcp(?=\n)/.exec(serving.out));
  if (IS_WINE) {
    // Wine's netstat names no process.
    const reply = await fetch(url, { method: "POST" });
    assert.equal(reply.status, 403);
  } else await until(async () => (await desk.run("tools", "--url", url)).includes("weather__get_weather"));
});
