// What a call costs. "0.8 of" means 0.8 times as many calls for each second of CPU.
import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { legacyHost, modernHost, openSocket, sseHost } from "./hosts.mjs";
import { alternate, row } from "./measure.mjs";
import { echoServer, HUB, startBare, startEcho, startGateway, startHub } from "./subjects.mjs";

const micros = (figures, a, b, figure) =>
  `${figures.of(a, figure).toFixed(0)} µs against ${figures.of(b, figure).toFixed(0)}`;
const versus = (figures, label, other, name = "the bare relay") =>
  `${figures.ratio(other, label)} of ${name} (${micros(figures, label, other)})`;
const asModern = (subject, more) => ({ subject, host: modernHost(subject.url), ...more });

export async function small() {
  const hub = HUB && (await startHub({ a: echoServer() }));
  for (const server of ["legacy", "modern"]) {
    const [bare, gateway] = [
      await startBare(echoServer({ era: server })),
      await startGateway({ servers: { a: echoServer({ era: server }) } }),
    ];
    for (const era of ["legacy", "modern"]) {
      // The relay gets the very same requests.
      const host =
        era === "modern" ? modernHost(gateway.url) : await legacyHost(gateway.url, await openSocket(gateway.url));
      const figures = await alternate({ bare: { subject: bare, host }, gateway: { subject: gateway, host } });
      row(
        `Small calls: ${era} host, ${server} server`,
        `${versus(figures, "gateway", "bare")}; ${figures.of("gateway", "perSecond").toFixed(0)} calls/s`,
      );
    }
    if (!hub || server === "modern") continue;
    const sse = { subject: gateway, host: await sseHost(gateway.url.replace(/mcp$/, "sse")) };
    const figures = await alternate({ sse, hub: { subject: hub, host: hub.host }, streamable: asModern(gateway) });
    row(
      "Small calls beside mcp-hub, both on SSE",
      `${figures.ratio("hub", "sse")} times its calls (${micros(figures, "sse", "hub")}); on Streamable HTTP ${figures.ratio("hub", "streamable")} times`,
    );
    sse.host.close();
  }
}

export async function hits() {
  const server = { ...echoServer(), tools: { cached: { cache: "1h" } } };
  const [bare, gateway] = [await startBare(server), await startGateway({ servers: { a: server } })];
  const load = { name: "a__cached", distinct: 100 };
  const figures = await alternate({ bare: asModern(bare, load), gateway: asModern(gateway, load) });
  const metrics = await (await fetch(new URL("/metrics", gateway.url))).text();
  const misses = Number(/"miss".* (\d+)$/m.exec(metrics)?.[1]);
  if (misses !== load.distinct) throw new Error(`${misses} calls missed the cache`);
  row("Cache hits", versus(figures, "gateway", "bare"));
}

export async function team() {
  const [servers, key] = [{ a: echoServer() }, "a-key-for-the-benchmark-0123456789"];
  const profiles = { reading: { allow: ["a__*"], deny: ["*delete*"] } };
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
  if (statSync(join(dirname(guarded.file), "audit.jsonl")).size < 1e6) throw new Error("the audit log was not written");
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
