import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { accept } from "../fixtures/both-eras.ts";
import { connectHost } from "../fixtures/channel-host.ts";
import { freePort, startRedis } from "../fixtures/cluster.ts";
import { ERAS, fromRoot, Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { report, send, WireHost } from "../fixtures/wire-host.ts";

const REDIS = findProgram("redis-server");
const [ANN, BOB, LIMITED] = ["ann-0123456789abcdef", "bob-0123456789abcdef", "limited-0123456789abcdef"];

/** Two replicas of one config, with the remote server `r`. */
async function replicas(lab, redis, servers = {}, limits = {}) {
  const remote = await lab.remotePuppet("r", { era: "modern" });
  const config = {
    servers: { r: { url: remote.url, cache: "10m" }, ...servers },
    auth: { keys: { ann: { key: ANN }, bob: { key: BOB }, limited: { key: LIMITED, rateLimit: "3/h" } } },
    profiles: { other: {}, short: { maxResult: "2kb" } },
    limits,
    redis,
    secret: "a secret of both replicas",
  };
  return [await lab.start(config), await lab.start(config)];
}

const call = (replica, name, args, key = ANN) => new WireHost(replica.url, "modern", { key }).call(name, args);
const look = async (replica) => report(await call(replica, "r__look"));
const remember = async (replica, text) => report(await call(replica, "r__act", { steps: [{ remember: text }] }));
const isHit = (reply) => reply.headers["cache-status"]?.includes("hit") ?? false;
const at = (replica, host, changes) => new WireHost(replica.url, "legacy", { ...host, url: replica.url, ...changes });
const end = (host) => send(host.url, { method: "DELETE", headers: host.headersFor() });
const times = (replica, text) => replica.log().split(text).length - 1;

/** Waits until the replicas share the cache again. No answer meanwhile may be older than `memory`. */
const sharing = (one, two, memory) =>
  until(async () => {
    const [first, second] = [await look(one), await look(two)];
    expect([first.memory, second.memory]).toEqual([memory, memory]);
    return first.run === second.run;
  });

describe.skipIf(!REDIS)("replicas on one Redis", () => {
  test.each([
    ["limits.cacheSize", "1MB", "0"],
    ["a quarter of its memory", "64MB", "4mb"],
  ])("keep their cached results within %s, and drop the oldest", async (_bound, cacheSize, maxmemory) => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS, { args: ["--maxmemory", maxmemory] });
    const [one, two] = await replicas(lab, redis.url, {}, { cacheSize });
    const large = (replica, n) => call(replica, "r__look", { n, pad: "x".repeat(200_000) });
    for (let n = 0; n < 8; n++) await large(n % 2 ? one : two, n);
    expect(await redis.ask("KEYS", "switchboard:result:*")).toHaveLength(5);
    expect([isHit(await large(two, 7)), isHit(await large(two, 0))]).toEqual([true, false]);
  });

  test("keep sessions and kept results within a quarter of its memory, at the cost of the caller who has most", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS, { args: ["--maxmemory", "6mb"] });
    const [one, two] = await replicas(lab, redis.url);
    const begin = async (key, length) => {
      const host = await one.host("legacy", { key, profile: "short", capabilities: { pad: "x".repeat(length) } });
      const { text } = await host.call("r__act", { steps: [{ pad: length }] });
      return { host, id: /\b[\da-f]{24}\b/.exec(text)[0] };
    };
    const bob = await begin(BOB, 5000);
    const anns = [];
    for (let n = 0; n < 6; n++) anns.push(await begin(ANN, 350_000));
    for (const name of ["session", "kept"]) expect(await redis.ask("KEYS", `switchboard:${name}:*`)).toHaveLength(5);
    const elsewhere = ({ host }) => at(two, host, { url: `${two.url}/short` });
    const read = async (reader, { id }) =>
      (await elsewhere(reader).call("read_result", { id })).result.isError ?? false;
    expect([await read(bob, bob), await read(anns[5], anns[5]), await read(anns[5], anns[0])]).toEqual([
      false,
      false,
      true,
    ]);
    expect((await elsewhere(anns[0]).request("ping")).status).toBe(404);
  });

  test("share results and their invalidation, but not a child's results or another caller's", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const [one, two] = await replicas(lab, redis.url, {
      child: { ...lab.puppet("child"), cache: "10m" },
      open: { ...lab.puppet("open"), tools: { look: { cache: { ttl: "10m", shared: true } } } },
    });
    const exact = '"content":[],"structuredContent":{"n":123456789012345678901,"s":"\\ud83d é"}';
    const raw = { steps: [{ raw: `"result":{${exact}}` }] };
    await call(one, "r__look", raw);
    const served = await call(two, "r__look", raw);
    expect([isHit(served), served.text.includes(exact)]).toEqual([true, true]);
    expect(isHit(await call(two, "r__look", raw, BOB))).toBe(false);

    await look(one);
    await remember(two, "new");
    expect((await look(one)).memory).toBe("new");

    const own = [await call(one, "child__look"), await call(two, "child__look"), await call(one, "child__look")];
    expect(own.map(isHit)).toEqual([false, false, true]);
    expect(report(own[0]).pid).not.toBe(report(own[1]).pid);
    expect(report(await call(one, "open__look"))).toEqual(report(await call(two, "open__look", {}, BOB)));

    // An evicted generation, a value of another format and a damaged one are all misses.
    await redis.ask("del", "switchboard:generations");
    expect(isHit(await call(two, "r__look"))).toBe(false);
    for (const spoil of [(value) => value.replace("1:", "2:"), (value) => value.slice(0, 20)]) {
      expect(isHit(await call(two, "r__look"))).toBe(true);
      for (const key of await redis.ask("keys", "switchboard:result:*"))
        await redis.ask("set", key, spoil(await redis.ask("get", key)));
      const reply = await call(two, "r__look");
      expect([isHit(reply), report(reply).memory]).toEqual([false, "new"]);
    }
  });

  test("share rate limits and sessions, which stay their owner's and stay ended", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const [one, two] = await replicas(lab, redis.url);
    for (const replica of [one, two, one]) report(await call(replica, "r__act", {}, LIMITED));
    expect((await call(two, "r__act", {}, LIMITED)).text).toContain("rate limit of 3/h");

    const host = await one.host("legacy", { key: ANN, answer: () => ({ action: "decline" }) });
    expect((await at(two, host, { key: BOB }).request("ping")).status).toBe(404);
    expect((await end(at(two, host, { key: BOB }))).status).toBe(404);
    expect((await at(two, host, { url: `${two.url}/other` }).request("ping")).status).toBe(404);
    // Only a replica that knows the host's capabilities asks it anything.
    const ask = { method: "elicitation/create", params: { message: "?", requestedSchema: { type: "object" } } };
    expect(report(await at(two, host).call("r__act", { steps: [{ ask }] })).answers).toEqual([{ action: "decline" }]);

    await call(one, "r__look", { about: "private" });
    const keys = (await redis.ask("keys", "*")).filter(
      (key) => !/:(order|entries|owners):2:(result|session)$/.test(key),
    );
    expect(keys).toHaveLength(4);
    for (const key of keys) expect(key).toMatch(/^switchboard:(generations|(result|session|rate):[0-9a-f]{64})$/);
    const record = await redis.ask(
      "get",
      keys.find((key) => key.includes("session")),
    );
    expect(record + one.log() + two.log()).not.toMatch(new RegExp(`${ANN}|${host.session}`));

    expect((await end(at(two, host))).status).toBe(200);
    for (const replica of [one, two]) expect((await at(replica, host).request("ping")).status).toBe(404);
  });

  test("go on uncached while it is frozen, and then serve nothing from before a write that it missed", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const [one, two] = await replicas(lab, redis.url);
    await sharing(one, two, null);
    const ended = await one.host("legacy", { key: ANN });
    for (let made = 0; made < 2; made++) report(await call(one, "r__look", {}, LIMITED));

    redis.kill("SIGSTOP");
    expect(isHit(await call(one, "r__look"))).toBe(false);
    await remember(one, "meanwhile");
    report(await call(one, "r__look", {}, LIMITED));
    expect((await call(one, "r__look", {}, LIMITED)).text).toContain("rate limit of 3/h");
    const begun = await one.host("legacy", { key: ANN });
    await end(ended);
    // The idle replica notices by itself.
    await until(() => two.log().includes("Redis is unavailable"));

    redis.kill("SIGCONT");
    await sharing(two, one, "meanwhile");
    expect((await at(two, begun).request("ping")).status).toBe(200);
    expect((await at(two, ended).request("ping")).status).toBe(404);
    for (const replica of [one, two])
      expect([times(replica, "Redis is unavailable"), times(replica, "Redis is back")]).toEqual([1, 1]);
  });

  test("start without it, and trust nothing in a snapshot that it comes back with", async () => {
    const lab = new Lab();
    const port = await freePort();
    const [one, two] = await replicas(lab, `redis://127.0.0.1:${port}`);
    expect((await look(one)).run).not.toBe((await look(one)).run);
    expect(one.log()).toContain("ECONNREFUSED");

    const redis = await startRedis(lab, REDIS, { port });
    await sharing(one, two, null);
    await redis.ask("save");
    await remember(one, "after the snapshot");
    redis.kill("SIGKILL");
    await redis.closed;
    expect((await startRedis(lab, REDIS, { port })).out).toContain("DB loaded from disk");
    await sharing(one, two, "after the snapshot");
  });

  test("keep their cache when another starts or `check` runs", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const [one, two] = await replicas(lab, redis.url);
    await sharing(one, two, null);
    const { run } = await look(one);
    expect((await lab.run(["check"])).code).toBe(0);
    expect([(await look(await lab.start())).run, (await look(one)).run]).toEqual([run, run]);
  });

  test("serve a child's shared result only while that child runs", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const cache = { ttl: "10m", shared: true };
    const killed = await lab.serve({ servers: { r: { ...lab.puppet("r"), cache } }, redis: redis.url });
    const pidAt = async (replica) => (await look(replica)).pid;
    const first = await pidAt(killed);
    const [reader, closed] = [await lab.start(), await lab.start()];
    expect(await pidAt(reader)).toBe(first);

    process.kill(first, "SIGKILL");
    await until(async () => (await redis.ask("keys", "switchboard:process:*")).length === 0);
    const second = await pidAt(killed);
    expect([second === first, await pidAt(reader)]).toEqual([false, second]);

    killed.kill("SIGKILL");
    await killed.closed;
    const third = await pidAt(closed);
    expect([third === second, await pidAt(reader)]).toEqual([false, third]);

    await closed.gateway.close();
    expect(await pidAt(reader)).not.toBe(third);
    expect(isHit(await call(reader, "r__look"))).toBe(true);
  });

  test("hear of the writes of one that started while it could not reach Redis", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const [one, two] = await replicas(lab, redis.url);
    await sharing(one, two, null);
    const config = JSON.parse(readFileSync(lab.configFile, "utf8"));
    const late = await lab.start({ ...config, redis: redis.url.replace("//", "//late:password@") });
    await remember(late, "unheard");
    await redis.ask("acl", "setuser", "late", "on", ">password", "~*", "+@all", "-info");
    await until(() => late.log().includes("Redis is back"));
    expect((await look(one)).memory).toBe("unheard");
  });

  test("trust nothing in a snapshot that it came back with while none of them ran", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const [one, two] = await replicas(lab, redis.url);
    await sharing(one, two, null);
    await redis.ask("save");
    await remember(one, "after the snapshot");
    await Promise.all([one.gateway.close(), two.gateway.close()]);
    redis.kill("SIGKILL");
    await redis.closed;
    await startRedis(lab, REDIS, { port: redis.port });
    expect((await look(await lab.start())).memory).toBe("after the snapshot");
  });

  test("offer legacy tasks only to a session that cannot move, and run a tool that requires one for any host", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const jobs = { command: process.execPath, args: [fromRoot("test/fixtures/task-server.mjs")] };
    const replica = await lab.start({ servers: { jobs }, redis: redis.url, secret: "a secret of both replicas" });
    await replica.listed();
    for (const era of ERAS) {
      const host = await replica.host(era, { answer: accept });
      expect(host.hello?.result.capabilities.tasks).toBeUndefined();
      const { result } = await host.call("jobs__work", { text: "Who?", asks: true });
      expect(result.content).toEqual([{ type: "text", text: "Who?" }]);
    }
    for (const transport of ["stdio", "sse"]) {
      const host = await connectHost(replica, { era: "legacy", transport });
      const { result } = await host.request("tools/call", {
        name: "jobs__work",
        arguments: { text: "kept" },
        task: {},
      });
      expect((await host.request("tasks/result", result.task)).result?.content, transport).toMatchObject([
        { text: "kept" },
      ]);
    }
  });

  test("go on, and say why once, when it is full or refuses their password", async () => {
    const lab = new Lab();
    const redis = await startRedis(lab, REDIS);
    const [one, two] = await replicas(lab, redis.url);
    await sharing(one, two, null);
    await redis.ask("config", "set", "maxmemory", "1");
    await remember(two, "while full");
    for (const replica of [one, one]) expect((await look(replica)).memory).toBe("while full");
    expect(times(one, "OOM")).toBe(1);
    await redis.ask("config", "set", "maxmemory", "0");
    await sharing(one, two, "while full");

    await redis.ask("config", "set", "requirepass", "the-right-password");
    const config = { servers: {}, redis: `redis://:the-wrong-password@127.0.0.1:${redis.port}` };
    const refused = await lab.start(config);
    expect((await (await refused.host("legacy")).request("ping")).status).toBe(200);
    expect([times(refused, "WRONGPASS"), times(refused, "the-wrong-password")]).toEqual([1, 0]);
  });
});
