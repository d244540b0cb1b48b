import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { bothEras } from "../fixtures/both-eras.ts";
import { connectHost, HOSTS } from "../fixtures/channel-host.ts";
import { modernMeta, send } from "../fixtures/wire-host.ts";

const shared = bothEras();
const ID = "the same";

/** Starts three calls under one id. Gives a function that lists those which the server was not told to cancel. */
async function startCalls(host) {
  const _meta = host.era === "modern" ? modernMeta() : undefined;
  const call = (tag, steps) => {
    const params = { name: "legacy__act", arguments: { tag, steps }, _meta };
    host.post({ id: ID, method: "tools/call", params }).catch(() => {});
    return shared.arrival("legacy", tag);
  };
  const held = [];
  for (let count = 0; count < 3; count++) held.push(await call(randomUUID(), [{ wait: "never" }]));
  // One that ends must not take the others' entry with it.
  await call(randomUUID(), []);
  await host.call("legacy__act");
  const cancelled = () =>
    shared.lab.received("legacy", "notifications/cancelled").map(({ params }) => params.requestId);
  return () => held.filter(({ id }) => !cancelled().includes(id));
}

// Each request of a modern HTTP host stands alone.
const WITH_SESSIONS = HOSTS.filter(({ era, transport }) => era === "legacy" || transport !== "http");

describe.each(WITH_SESSIONS)("calls of a $era host on $transport that share one id", (kind) => {
  test("are all cancelled by notifications/cancelled", async () => {
    const host = await connectHost(shared, kind);
    const running = await startCalls(host);
    expect(running()).toHaveLength(3);
    await host.post({ method: "notifications/cancelled", params: { requestId: ID } });
    await expect.poll(running).toEqual([]);
  });

  // The end of stdin lets calls finish.
  if (kind.transport === "stdio") return;

  test("are all cancelled when the session ends", async () => {
    const host = await connectHost(shared, kind);
    const running = await startCalls(host);
    await (host.close?.() ?? send(host.url, { method: "DELETE", headers: host.headersFor() }));
    await expect.poll(running).toEqual([]);
  });
});
