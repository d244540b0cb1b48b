// Runs the official MCP conformance suite through the built gateway, in all four pairings of era.
// Usage: node test/conformance/run.mjs [FOLDER], where FOLDER already has the suite in its node_modules.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import crossSpawn from "cross-spawn";
import { parse } from "yaml";

const SUITE = "@modelcontextprotocol/conformance";
const VERSION = "0.2.0-alpha.12";
const PAIRINGS = [
  { revision: "2025-11-25", era: "legacy" },
  { revision: "2026-07-28", era: "modern" },
  { revision: "2025-11-25", era: "modern" },
];
/**
 * The suite is an anonymous host that walks away from questions. While such a call is parked, a shared legacy
 * server's questions are refused, so in this pairing a scenario that fails is run again on a gateway of its own.
 */
const MODERN_ON_LEGACY = {
  revision: "2026-07-28",
  era: "legacy",
  retriesAlone: true,
  inapplicable: {
    "server-stateless": "needs error -32021, which a legacy server does not have",
    "input-required-result-basic-elicitation": "needs a question's key, which a legacy server cannot choose",
    "input-required-result-ignore-extra-params": "needs a question's key, which a legacy server cannot choose",
    "input-required-result-basic-list-roots": "a shared legacy server is not given a host's roots",
    "input-required-result-multiple-input-requests": "a shared legacy server is not given a host's roots",
  },
};

if (Number.parseInt(process.versions.node, 10) < 22) {
  console.error(`The conformance suite needs Node 22 or later, and this is Node ${process.versions.node}.`);
  process.exit(1);
}
const { createGateway, loadConfig } = await import("mcp-switchboard");
const scratch = mkdtempSync(join(tmpdir(), "switchboard-conformance-"));

function findSuite(folder) {
  if (!folder) {
    console.log(`Installing ${SUITE}@${VERSION} in a temporary folder`);
    const args = ["install", "--prefix", scratch, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
    const { status } = crossSpawn.sync("npm", [...args, `${SUITE}@${VERSION}`], { stdio: "inherit" });
    if (status !== 0) throw new Error(`npm could not install ${SUITE}`);
  }
  const suite = resolve(folder ?? scratch, "node_modules", SUITE);
  const { version } = JSON.parse(readFileSync(join(suite, "package.json"), "utf8"));
  if (version !== VERSION) throw new Error(`${suite} is version ${version}, not ${VERSION}`);
  return suite;
}

/** Gives the folder of the suite's results, its exit code and the gateway's log. */
async function runSuite(suite, era, selection) {
  const results = mkdtempSync(join(scratch, "results-"));
  const file = join(results, "gateway.yaml");
  const args = [fileURLToPath(new URL("server.mjs", import.meta.url)), era];
  const fixture = { command: process.execPath, args, prefix: false };
  // Shutdown would wait for the answers to questions that the suite has left open.
  writeFileSync(file, JSON.stringify({ servers: { fixture }, limits: { drainTimeout: "100ms" } }));
  const log = [];
  const config = loadConfig(file, { ...process.env, SWITCHBOARD_STATE_DIR: results });
  const gateway = await createGateway(config, { log: (line) => log.push(line) });
  try {
    const options = ["--url", await gateway.listen({ port: 0 }), ...selection, "--output-dir", results];
    const child = spawn(process.execPath, [join(suite, "dist/index.js"), "server", ...options], { stdio: "ignore" });
    const [code] = await once(child, "exit");
    return { results, code, log };
  } finally {
    await gateway.close();
  }
}

/** The checks of one scenario that failed or warned. */
function faultsOf(results, scenario) {
  const folder = readdirSync(results).find((name) => new RegExp(`^server-${scenario}-\\d{4}-`).test(name));
  if (!readdirSync(join(results, folder ?? ".")).includes("checks.json")) return ["it did not run to its end"];
  return JSON.parse(readFileSync(join(results, folder, "checks.json"), "utf8"))
    .filter(({ status }) => status === "FAILURE" || status === "WARNING")
    .map(({ status, id, errorMessage }) => `${status} ${id}: ${errorMessage}`);
}

async function passes(suite, { revision, era, retriesAlone, inapplicable = {} }) {
  const required = parse(readFileSync(join(suite, "requirements", `${revision}.yaml`), "utf8")).server;
  const applicable = required.filter((scenario) => !inapplicable[scenario]);
  const whole = await runSuite(suite, era, ["--requirements", revision]);
  const failures = [];
  for (const scenario of applicable) {
    const isRetried = retriesAlone && faultsOf(whole.results, scenario).length > 0;
    const run = isRetried ? await runSuite(suite, era, ["--scenario", scenario, "--spec-version", revision]) : whole;
    const faults = faultsOf(run.results, scenario);
    if (faults.length > 0) failures.push([scenario, ...faults].join("\n    "));
  }
  console.log(`${revision} host, ${era} server: ${applicable.length - failures.length} of ${required.length} passed`);
  for (const [scenario, why] of Object.entries(inapplicable)) console.log(`  not applicable: ${scenario} (${why})`);
  for (const failure of failures) console.log(`  FAILED: ${failure}`);
  if (failures.length === 0 && (whole.code === 0 || retriesAlone)) return true;
  console.log(`The suite exited with ${whole.code}. The gateway's log:\n${whole.log.join("")}`);
  return false;
}

try {
  const suite = findSuite(process.argv[2]);
  for (const pairing of [...PAIRINGS, MODERN_ON_LEGACY]) if (!(await passes(suite, pairing))) process.exitCode = 1;
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
