import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { get } from "node:http";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";

function records(state) {
  const folder = join(state, "running");
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith(".json")) : [];
  return names.map((name) => JSON.parse(readFileSync(join(folder, name), "utf8")));
}

test("status, logs and dashboard reach a gateway on stdio beside one on HTTP, and --config chooses", async () => {
  const lab = new Lab();
  const noisy = { command: process.execPath, args: ["-e", "console.error('no licence for ' + process.env.API_TOKEN)"] };
  const other = lab.write({ servers: { noisy: { ...noisy, env: { API_TOKEN: "hunter2hunter2" } } } }, "other.yaml");
  const served = await lab.serve({ servers: { off: { command: "x", enabled: false } } });
  const hosted = lab.cli(["stdio", "--config", other]);
  await until(() => hosted.err.includes("no licence") && records(lab.env.SWITCHBOARD_STATE_DIR).length === 2);

  expect(JSON.parse((await lab.run(["status", "--json"])).out)).toMatchObject([
    { pid: served.pid, config: lab.configFile, url: served.url, servers: [{ name: "off", state: "disabled" }] },
    { pid: hosted.pid, config: other, servers: [{ name: "noisy" }] },
  ]);
  const { out } = await lab.run(["logs", "noisy"]);
  expect(out).toContain("no licence for");
  expect(out).not.toContain("hunter2");
  expect(await lab.run(["logs", "noisy", "--config", "gateway.yaml"])).toMatchObject({
    code: 1,
    err: "no running gateway has a server noisy; there are: off\n",
  });

  const link = new URL((await lab.run(["dashboard", "--no-browser", "--config", other])).out);
  const headers = { authorization: `Bearer ${link.hash.replace("#token=", "")}` };
  const statusOf = async (path, options) => (await fetch(new URL(path, link), options)).status;
  expect(await statusOf("/")).toBe(200);
  expect(await statusOf("/api/state", { headers })).toBe(200);
  expect(await statusOf("/api/state")).toBe(401);
  expect(await statusOf("/mcp", { method: "POST", headers })).toBe(404);

  hosted.stdin.end();
  await hosted.closed;
  expect(records(lab.env.SWITCHBOARD_STATE_DIR).map(({ pid }) => pid)).toEqual([served.pid]);
});

test.skipIf(process.platform === "win32")(
  "a socket is its user's alone, even under a long state folder, and is removed after a kill",
  async () => {
    const lab = new Lab();
    const state = join(lab.folder, "long".repeat(40));
    lab.env.SWITCHBOARD_STATE_DIR = state;
    const served = await lab.serve({ servers: {} });
    const [{ socket }] = records(state);
    for (const path of [socket, dirname(socket), join(state, "running")]) expect(statSync(path).mode & 0o077).toBe(0);
    const [refused] = await once(get({ socketPath: socket, path: "/api/state", agent: false }), "response");
    expect(refused.resume().statusCode).toBe(401);
    expect((await lab.run(["status"])).out).toContain(served.url);

    served.kill("SIGKILL");
    await served.closed;
    expect(await lab.run(["status", "--json"])).toMatchObject({ code: 1, out: "[]\n" });
    expect([records(state), existsSync(dirname(socket))]).toEqual([[], false]);
  },
);

test.skipIf(process.platform === "win32")("a .env that cannot be read stops neither status nor history", async () => {
  const lab = new Lab();
  const served = await lab.serve({ servers: {} });
  const elsewhere = new Lab();
  // Not even root can read a socket as a file.
  const unreadable = createServer().listen(join(elsewhere.folder, ".env"));
  elsewhere.defer(() => unreadable.close());
  await once(unreadable, "listening");
  const [status, history] = await Promise.all(["status", "history"].map((name) => elsewhere.run([name], lab.env)));
  expect(status).toEqual({ code: 0, out: expect.stringContaining(served.url), err: expect.stringContaining(".env") });
  expect(history.code).toBe(0);
});
