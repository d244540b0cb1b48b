// Runs each pair of a client and a server directly and through the gateway, and fails at any unexplained difference.
import { checksFor } from "./checks.mjs";
import { canMeetDirectly, gapFor, isPossible } from "./gaps.mjs";
import { Client, gateway, httpServer, PATIENCE_MS, SDKS } from "./peers.mjs";
import { REAL_PROGRAMS } from "./real-programs.mjs";

/** How long to wait for a notification that is not expected to come. */
const GLANCE_MS = 300;

const known = [...Object.keys(SDKS), ...Object.keys(REAL_PROGRAMS)];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : known;
const unknown = chosen.find((name) => !known.includes(name));
if (unknown) {
  console.error(`There is no peer ${unknown}; known: ${known.join(", ")}`);
  process.exit(1);
}
const sdks = Object.keys(SDKS).filter((name) => chosen.includes(name));
const clients = Object.fromEntries(sdks.map((name) => [name, new Client(name)]));
const servers = Object.fromEntries(await Promise.all(sdks.map(async (name) => [name, await httpServer(name)])));
let [passed, failed] = [0, 0];

function fail(message) {
  failed++;
  console.error(`FAILED ${message}`);
}

const wantsSession = ({ mode, via }) => mode === "legacy" || via === "hostEra: legacy";

/** Runs the checks on one connection. A known gap must fail, so that the list of them stays true. */
async function attempt(route, target, seen) {
  const client = clients[route.client];
  const label = `${route.client} (${route.mode}) → ${route.via} → ${route.server} on ${route.transport}`;
  const gaps = [];
  try {
    client.events = [];
    const version = await client.send("connect", { ...target, mode: route.mode });
    const hostEra = version < "2026" ? "legacy" : "modern";
    // On stdio, a client that tires of waiting for a slow start falls back to a session.
    if (route.via !== "direct" && route.transport === "http" && (hostEra === "legacy") !== wantsSession(route))
      fail(`${label}: it speaks ${version}`);
    const serverEra = { direct: hostEra, "era: modern": "modern" }[route.via] ?? "legacy";
    const prefix = route.via === "direct" ? "" : "peer__";
    const httpServer = route.transport === "http" ? servers[route.server] : undefined;
    for (const [check, run] of Object.entries(checksFor(client, { prefix, httpServer, seen }))) {
      const facts = { ...route, hostEra, serverEra, check };
      if (!isPossible(facts)) continue;
      const gap = gapFor(facts);
      const error = await run(gap ? GLANCE_MS : PATIENCE_MS).then(
        () => undefined,
        (thrown) => thrown,
      );
      if (gap && error) gaps.push(check);
      else if (gap) fail(`${label}: ${check} works, though it is listed as a gap: ${gap}`);
      else if (error) fail(`${label}: ${check}: ${error.message}`);
      else passed++;
    }
    await client.send("close");
  } catch (error) {
    fail(`${label}: ${error.message}`);
  }
  console.log(label + (gaps.length > 0 ? `; without ${gaps.join(", ")}` : ""));
}

async function compare(route, vias) {
  const [command, ...args] = SDKS[route.server].server;
  const target = route.transport === "http" ? { url: servers[route.server].url } : { command, args };
  const seen = {};
  if (canMeetDirectly(route)) await attempt({ ...route, via: "direct" }, target, seen);
  for (const via of vias) {
    const peer = { ...target, startTimeout: "1m", era: via === "era: modern" ? "modern" : undefined };
    const config = { servers: { peer }, hostEra: via === "hostEra: legacy" ? "legacy" : undefined };
    const running = await gateway(config, route.transport);
    await attempt({ ...route, via }, running.target, seen);
    await running.close?.();
  }
}

/** Every pair meets on HTTP. Stdio and restarts cost a process each, so they are tried within each SDK. */
async function meet(client, server) {
  const modes = SDKS[client].isLegacyOnly ? ["legacy"] : ["legacy", "modern"];
  // Java has no modern client of its own.
  const isThorough = client === server || (client === "go" && server === "java");
  for (const transport of isThorough ? ["http", "stdio"] : ["http"]) {
    // On HTTP, the Go SDK speaks the modern era only if it gives up sessions.
    const hasModern = !SDKS[server].isLegacyOnly && !(server === "go" && transport === "http");
    for (const mode of modes) {
      const vias = hasModern && (transport === "http" || mode === "modern") ? ["gateway", "era: modern"] : ["gateway"];
      await compare({ client, server, transport, mode, isThorough }, vias);
    }
    // With a legacy server, such a client gets without asking what the gateway may send only when asked.
    if (SDKS[server].isLegacyOnly && !SDKS[client].isLegacyOnly)
      await compare({ client, server, transport, mode: "plain" }, ["gateway", "hostEra: legacy"]);
  }
}

// In each round, every client and every server is in one pair, so that no pair disturbs another.
for (const round of sdks.keys())
  await Promise.all(sdks.map((client, at) => meet(client, sdks[(at + round) % sdks.length])));

for (const name of Object.keys(REAL_PROGRAMS).filter((one) => chosen.includes(one))) {
  try {
    await REAL_PROGRAMS[name]();
    passed++;
    console.log(`${name}: the same directly and through the gateway`);
  } catch (error) {
    fail(`${name}: ${error.message}`);
  }
}

console.log(`${passed} checks passed and ${failed} failed.`);
process.exit(failed > 0 ? 1 : 0);
