// Follows each tutorial as a reader would: it types the page's commands, saves its files and compares its output.
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "../fixtures/cluster.ts";
import { CLI, fromRoot, Lab, until } from "../fixtures/lab.ts";

const read = (file) => readFileSync(file, "utf8");
const pageOf = (name) => read(fromRoot(`docs/tutorials/${name}.md`));

/** Each block but those of output, with the paragraph before it and the output that follows it. */
const stepsOf = (page) =>
  [...page.matchAll(/([^\n]*)\n\n```(?!text)(\w+)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?/gms)].map(
    ([, prose, kind, body, shown]) => ({ prose, kind, body, shown }),
  );

/** Takes out what differs from run to run. */
const linesOf = (text) =>
  text
    .replace(/^\d+ s: waiting for .*\n/gm, "")
    .replace(/ +[\d.,]+ (ms|s)\b/g, " TIME")
    .replace(/[\d,]+ (MB|tokens)\b/g, "N $1")
    .replace(/\b(pid|id) [\da-f-]+/g, "$1 N")
    .replace(/^[\d-]{10} [\d:]{8}/gm, "DATE")
    .replace(/:\d+\/#token/g, ":PORT/#token")
    .split("\n")
    .filter(Boolean);

/** `…` stands for any text in a line, or alone for any lines. Servers answer in any order, so the order is free. */
function expectShown(printed, shown) {
  const [actual, expected] = [linesOf(printed), linesOf(shown)];
  for (const line of expected.filter((one) => one !== "…")) {
    const pattern = line.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("…", ".*");
    expect(actual, printed).toContainEqual(expect.stringMatching(`^${pattern}$`));
  }
  if (!expected.includes("…")) expect(actual).toHaveLength(expected.length);
}

/** A reader's machine, whose `switchboard` is this build and whose `npx` runs the packages that are installed here. */
class Desk extends Lab {
  isTrusted = false;
  env = { PATH: `${this.folder}/bin:${process.env.PATH}`, HOME: this.folder, BROWSER: "true" };

  constructor() {
    super();
    mkdirSync(join(this.folder, "bin"));
    const programs = {
      switchboard: `exec "${process.execPath}" "${CLI}" "$@"`,
      npx: `name=$2; shift 2; exec "${process.execPath}" "${fromRoot("node_modules")}/$name/dist/index.js" "$@"`,
    };
    for (const [name, text] of Object.entries(programs))
      chmodSync(this.write(`#!/bin/sh\n${text}\n`, `bin/${name}`), 0o755);
  }

  begin(line) {
    return this.spawn("sh", ["-c", `exec ${line} 2>&1`]);
  }

  async type(line) {
    const child = this.begin(line);
    await child.closed;
    return child.out;
  }

  /** Saves a block as, or adds it to, the file in `folder` that its paragraph names. */
  save({ prose, body }, folder) {
    const file = join(folder, /`([\w.]*\.(?:yaml|env))`/.exec(prose)[1]);
    const below = /below `(\w+)`/.exec(prose)?.[1];
    if (below) writeFileSync(file, read(file).replace(new RegExp(`^ *${below}:.*\n`, "m"), `$&${body}`));
    else writeFileSync(file, body, { flag: prose.includes("at the end of") ? "a" : "w" });
  }
}

/** scripts/check-install.sh and test/windows install the package, which takes too long here. */
const commandsOf = ({ body }) => body.split("\n").filter((line) => line && !/^(npm|cd) /.test(line));

/** Does what Cursor would: starts the entry in its config, and calls a tool. */
async function searchNotes(desk, configFile) {
  const { command, args, env } = JSON.parse(read(configFile)).mcpServers.switchboard;
  const filled = args.map((one) => one.replace("${workspaceFolder}", desk.folder));
  const gateway = desk.spawn(command, filled, env);
  const send = (message) => gateway.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const clientInfo = { name: "cursor", version: "1" };
  send({ id: 1, method: "initialize", params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo } });
  await until(() => gateway.out.includes('"id":1'));
  send({ method: "notifications/initialized" });
  send({ id: 2, method: "tools/call", params: { name: "notes__search_nodes", arguments: { query: "Ann" } } });
  await until(() => gateway.out.includes('"id":2'));
  expect(gateway.out).toContain('"entities":[]');
}

// The page shows where Linux keeps the config.
const isLinux = process.platform === "linux";

test.runIf(isLinux)(
  "a developer who follows the tutorial sees what it shows, and gets their client's servers back",
  async () => {
    const desk = new Desk();
    const npx = (name, ...args) => ({ command: "npx", args: ["-y", `@modelcontextprotocol/server-${name}`, ...args] });
    const mcpServers = {
      files: npx("filesystem", desk.folder),
      demo: { ...npx("everything"), env: { DEMO_API_KEY: "a-made-up-key-12345678" } },
    };
    mkdirSync(join(desk.folder, ".cursor"));
    const cursorConfig = desk.write({ mcpServers }, ".cursor/mcp.json");

    for (const step of stepsOf(pageOf("developer"))) {
      if (step.kind !== "sh") desk.save(step, join(desk.folder, ".config/switchboard"));
      else
        for (const line of commandsOf(step)) {
          expectShown((await desk.type(line)).replaceAll(desk.folder, "/home/ann"), step.shown);
          if (line.includes(" connect ")) await searchNotes(desk, cursorConfig);
        }
    }
    expect(JSON.parse(read(cursorConfig))).toEqual({ mcpServers });
  },
);

test.runIf(isLinux)(
  "a developer who has no servers is told how to add one, and the tutorial's steps connect it",
  async () => {
    const desk = new Desk();
    const commands = stepsOf(pageOf("developer")).flatMap(commandsOf);
    const type = (name) => desk.type(commands.find((line) => line.startsWith(`switchboard ${name}`)));
    expect(await type("import")).toContain("`switchboard add`");
    expect(await type("add")).toContain("ok    notes");
    expect(await type("connect")).toContain("Connected.");
  },
);

/** Does what a person in a browser would: goes on at the gateway's page, and clicks their name at the provider's. */
async function signIn(address, email) {
  const cookies = new Map();
  for (let [url, method] = [address, "POST"]; url; method = "GET") {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(url, { method, headers, redirect: "manual" });
    const page = await response.text();
    expect(response.status, page).toBeLessThan(400);
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const next = response.headers.get("location") ?? new RegExp(`href="([^"]+)">${email}`).exec(page)?.[1];
    url = next && new URL(next, url);
  }
}

test.skipIf(process.platform === "win32")(
  "an admin who follows the company's tutorial sees what it shows",
  async () => {
    const desk = new Desk();
    const ports = { 7447: await freePort(), 7448: await freePort() };
    const page = pageOf("company").replace(/\b744[78]\b/g, (port) => ports[port]);
    let gateway: ReturnType<Desk["begin"]> | undefined;

    async function type(line, { prose, shown }) {
      // A reader is slower than the audit log, whose lines wait a moment for others.
      if (line === "cat audit.log")
        await until(() => linesOf(read(join(desk.folder, "audit.log"))).length >= linesOf(shown).length);
      if (line.startsWith("node ")) {
        const moved = `--port ${ports[7448]} --gateway http://127.0.0.1:${ports[7447]}`;
        const company = desk.begin(`${line.replace("docs/", fromRoot("docs/"))} ${moved}`);
        return until(() => company.out.includes("MCP servers") && company.out);
      }
      if (line === "switchboard serve") {
        gateway = desk.begin(`${line} --port ${ports[7447]}`);
        return until(() => gateway.out.includes("(sign in with your company account)") && gateway.out);
      }
      if (line.includes(" login ")) {
        const login = desk.begin(line);
        await signIn((await until(() => /^http\S+(?=\n)/m.exec(login.out)))[0], /choose \*\*(.*?)\*\*/.exec(prose)[1]);
        await login.closed;
        return login.out;
      }
      return desk.type(line);
    }

    /** A reader is slower than a reload, so this waits for one if `work` has changed what the gateway reads. */
    async function unhurried(work, isChange) {
      const reloads = () => gateway?.out.split("reloaded the config").length;
      const before = reloads();
      const result = await work();
      if (gateway && isChange) await until(() => reloads() > before);
      return result;
    }

    for (const step of stepsOf(page)) {
      let printed = "";
      if (step.kind !== "sh")
        await unhurried(() => desk.save(step, desk.folder), step.prose.includes("`gateway.yaml`"));
      else
        for (const line of commandsOf(step))
          printed += await unhurried(() => type(line, step), / pin |gateway\.yaml$/.test(line));
      if (step.shown) expectShown(printed, step.shown);
      // Billing gets each caller's own header, so `check` must not advise sharing one connection.
      expect(printed).not.toContain("note  billing");
    }
  },
);
