// Usage: npm run bench [-- NAME… TOOLS.json TASKS.json | openapi DOCUMENT.json | start idle OTHER/BUILD | peers NAME=PATH…].
// Prints the figures of docs/reference/performance.md. Linux only, as it reads /proc.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import * as calls from "./calls.mjs";
import { commands } from "./commands.mjs";
import { company } from "./company.mjs";
import { context } from "./context.mjs";
import { features } from "./features.mjs";
import { inputs } from "./inputs.mjs";
import { message } from "./message.mjs";
import { openapi } from "./openapi.mjs";
import { PEERS, peers } from "./peers.mjs";
import { redis } from "./redis.mjs";
import { rules } from "./rules.mjs";
import { history, redaction } from "./safeguards.mjs";
import { sandbox } from "./sandbox.mjs";
import * as scale from "./scale.mjs";
import { sessions } from "./sessions.mjs";
import { stall } from "./stall.mjs";
import { stop } from "./subjects.mjs";

const { small, hits, team, http, large, latency } = calls;
const { catalog, start, idle, hosts, soak } = scale;
const BENCHMARKS = {
  sessions,
  peers,
  commands,
  small,
  hits,
  team,
  company,
  features,
  rules,
  history,
  redaction,
  sandbox,
  http,
  large,
  message,
  redis,
  latency,
  catalog,
  stall,
  inputs,
  start,
  idle,
  hosts,
  soak,
  context,
  openapi,
};
const WITH_HUB = ["small", "start", "idle"];
const ISOLATED = [
  "--net",
  "--map-root-user",
  "sh",
  "-c",
  'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"',
  "sh",
];

const given = process.argv.slice(2);
const files = given.filter((argument) => argument.endsWith(".json"));
const programs = given.flatMap((argument) => {
  const [, name, path] = /^([\w-]+)=(.+)/.exec(argument) ?? [];
  return name ? [[name, resolve(path)]] : [];
});
const rest = given.filter((argument) => !files.includes(argument) && !argument.includes("="));
const otherBuild = rest.find((argument) => argument.includes("/"));
const otherCli = otherBuild && resolve(otherBuild, "dist/bin/switchboard.js");
const chosen = rest.filter((argument) => argument !== otherBuild);
const names = chosen.length > 0 ? chosen : Object.keys(BENCHMARKS);
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown || process.platform !== "linux") {
  console.error(
    unknown
      ? `There is no benchmark ${unknown}. Choose from: ${Object.keys(BENCHMARKS).join(" ")}`
      : "The benchmark needs Linux.",
  );
  process.exit(1);
}

if (otherCli && !existsSync(otherCli)) {
  console.error(`There is no ${otherCli}. Run \`npm ci\` in that clone.`);
  process.exit(1);
}

for (const [name, path] of programs) {
  if (Object.hasOwn(PEERS, name) && existsSync(path)) continue;
  console.error(`There is no ${name} at ${path}. The peers are: ${Object.keys(PEERS).join(" ")}`);
  process.exit(1);
}

function installHub() {
  const folder = mkdtempSync(join(tmpdir(), "mcp-hub-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  execFileSync("npm", ["install", "--silent", "--ignore-scripts", "--prefix", folder, "mcp-hub@4.2.1"], {
    stdio: "inherit",
  });
  return join(folder, "node_modules/mcp-hub/dist/cli.js");
}

// Peers listen on every interface and may call the internet, so they run only where there is nothing but loopback.
const isIsolated = process.env.BENCH_ISOLATED === "1";
const needsHub = names.some((name) => WITH_HUB.includes(name));
if (!isIsolated && (needsHub || programs.length > 0)) {
  if (spawnSync("unshare", [...ISOLATED, "true"]).status === 0) {
    // npx needs the registry, so this one runs out here.
    if (names.includes("sessions")) await sessions();
    const env = { ...process.env, BENCH_ISOLATED: "1", ...(needsHub && { BENCH_HUB: installHub() }) };
    process.exit(spawnSync("unshare", [...ISOLATED, ...process.argv], { env, stdio: "inherit" }).status ?? 1);
  }
  console.log("Skipping the peers: `unshare --net` and `ip` cannot make a network namespace here.\n");
  programs.length = 0;
}

console.log(`Node ${process.version}, ${cpus().length} cores of ${cpus()[0].model}\n\n| Work | Result |\n|---|---|`);
for (const name of names.filter((one) => !isIsolated || one !== "sessions")) {
  await BENCHMARKS[name]({ files, otherCli, programs });
  await stop();
}
process.exit();
