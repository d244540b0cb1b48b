// What a call costs. "0.8 of" means 0.8 times as many calls for each second of CPU.
import { legacyHost, modernHost, openSocket } from "./hosts.mjs";
import { alternate, row } from "./measure.mjs";
import { echoServer, HUB, startBare, startEcho, startGateway, startHub } from "./subjects.mjs";

const micros = (figures, a, b, figure) =>
  `${figures.of(a, figure).toFixed(0)} µs against ${figures.of(b, figure).toFixed(0)}`;
const versus = (figures, label, other, name = "the bare relay") =>
  `${figures.ratio(other, label)} of ${name} (${micros(figures, label, other)})`;
const asModern = (subject, more) => ({ subject, host: modernHost(subject.url), ...more });

export async function small() {
  const cached = { ...echoServer(), tools: { cached: { cache: "1h" } } };
  const gateway = await startGateway({ servers: { a: cached, m: echoServer({ era: "modern" }) } });
  const legacy = { subject: gateway, host: await legacyHost(gateway.url, await openSocket(gateway.url)) };
  const hub = HUB && (await startHub({ a: echoServer() }));
  const pairings = {
    "modern host, legacy server": asModern(gateway),
    "legacy host, legacy server": legacy,
    "modern host, modern server": asModern(gateway, { name: "m__echo" }),
    "legacy host, modern server": { ...legacy, name: "m__echo" },
  };
  const figures = await alternate({
    bare: asModern(await startBare(echoServer())),
    ...pairings,
    hit: asModern(gateway, { name: "a__cached", distinct: 100 }),
    ...(hub && { hub: { subject: hub, host: hub.host } }),
  });
  for (const label of Object.keys(pairings)) {
    const beside = hub ? `; ${figures.ratio("hub", label)} times mcp-hub` : "";
    row(
      `Small calls: ${label}`,
      `${versus(figures, label, "bare")}${beside}; ${figures.of(label, "perSecond").toFixed(0)} calls/s`,
    );
  }
  row("Cache hits", versus(figures, "hit", "bare"));
}

export async function team() {
  const [servers, key] = [{ a: echoServer() }, "a-key-for-the-benchmark-0123456789"];
  const profiles = { reading: { readOnly: true, allow: ["a__*"] } };
  const guarded = await startGateway({
    servers,
    profiles,
    auth: { keys: { bench: { key, profile: "reading" } } },
    audit: "audit.jsonl",
  });
  const figures = await alternate({
    plain: asModern(await startGateway({ servers })),
    guarded: { subject: guarded, host: modernHost(guarded.url, key) },
  });
  row("With a key, a profile and the audit log", versus(figures, "guarded", "plain", "the gateway without them"));
}

async function besideBare(server, more) {
  const [bare, gateway] = [await startBare(server), await startGateway({ servers: { a: server } })];
  return alternate({ bare: asModern(bare, more), gateway: asModern(gateway, more) });
}

export async function http() {
  row("HTTP upstream", versus(await besideBare({ url: (await startEcho()).url }), "gateway", "bare"));
}

export async function large() {
  const load = { large: true, connections: 4 };
  row("A 1 MB result, stdio upstream", versus(await besideBare(echoServer(), load), "gateway", "bare"));
  row(
    "A 1 MB result, HTTP upstream",
    versus(await besideBare({ url: (await startEcho()).url }, load), "gateway", "bare"),
  );
}

export async function latency() {
  const figures = await besideBare(echoServer(), { connections: 1 });
  row(
    "One call at a time, median latency",
    `${figures.ratio("gateway", "bare", "latency")} times the bare relay's (${micros(figures, "gateway", "bare", "latency")})`,
  );
}
