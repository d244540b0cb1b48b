// What counts against a rate limit, and what the audit log says of it.
import { describe, expect, test } from "vitest";
import { form } from "../fixtures/both-eras.ts";
import { ERAS, Lab, PAIRINGS, until } from "../fixtures/lab.ts";
import { as, audited, keysFor, whyFailed } from "../fixtures/team.ts";
import { report } from "../fixtures/wire-host.ts";

const audit = "audit.jsonl";
const limitedTo = (rateLimit) => keysFor(["ann"], () => ({ rateLimit }));

describe.each(ERAS)("a %s host's", (era) => {
  test.each(["call_tool", "call_read_only_tool"])(
    "%s counts once, and is recorded as the tool that ran",
    async (tool) => {
      const lab = new Lab();
      const profiles = { default: { mode: "search" } };
      const started = await lab.start({ servers: { a: lab.puppet("a") }, profiles, auth: limitedTo("3/h"), audit });
      const host = await started.host(era, as("ann"));
      const call = () => host.call(tool, { name: "a__look" });
      for (let count = 0; count < 3; count++) report(await call());
      expect(whyFailed(await call())).toContain("rate limit");
      await started.gateway.close();
      const record = { principal: "key:ann", method: "tools/call", server: "a", name: "a__look" };
      expect(audited(lab)).toMatchObject(["ok", "ok", "ok", "limit"].map((outcome) => ({ ...record, outcome })));
    },
  );

  test("subscriptions are rate-limited and recorded", async () => {
    const lab = new Lab();
    const a = lab.puppet("a", { era, resourceTemplates: [{ name: "doc", uriTemplate: "doc://{id}" }] });
    const started = await lab.start({ servers: { a }, auth: limitedTo("2/h"), audit });
    const host = await started.host(era, as("ann"));
    await host.names();
    const uris = ["doc://1", "doc://2", "doc://3"];
    for (const uri of uris) await host.listen([uri]);
    await until(() => audited(lab).length >= 3);
    const record = { principal: "key:ann", method: expect.stringContaining("subscri"), server: "a" };
    expect(audited(lab)).toMatchObject(
      ["ok", "ok", "limit"].map((outcome, at) => ({ ...record, name: uris[at], outcome })),
    );
    expect(uris.filter((uri) => lab.events("a").some(({ text }) => text?.includes(uri)))).toEqual(uris.slice(0, 2));
  });
});

// A modern server holds nothing while a modern host thinks, so nothing times out between those two.
test.each(PAIRINGS.filter(({ host, server }) => host === "legacy" || server === "legacy"))(
  "a $server server's question that a $host host leaves unanswered is recorded once as a timeout",
  async ({ host: era, server }) => {
    const lab = new Lab();
    const servers = { a: lab.puppet("a", { era: server }) };
    const started = await lab.start({ servers, auth: keysFor(["ann"]), limits: { questionTimeout: "200ms" }, audit });
    await (await started.host(era, as("ann"))).call("a__act", { steps: [{ ask: form() }] });
    const endings = () => audited(lab).filter(({ outcome }) => outcome !== "input_required");
    await until(() => endings().length > 0);
    await started.gateway.close();
    expect(endings()).toMatchObject([{ principal: "key:ann", server: "a", name: "a__act", outcome: "timeout" }]);
  },
);

test("a listen stream counts once, however many topics it has", async () => {
  const lab = new Lab();
  const a = lab.puppet("a", { resourceTemplates: [{ name: "doc", uriTemplate: "doc://{id}" }] });
  const host = await (await lab.start({ servers: { a }, auth: limitedTo("2/h") })).host("modern", as("ann"));
  const uris = ["doc://1", "doc://2", "doc://3"];
  await host.listen(["unknown://first", ...uris]);
  expect((await until(() => host.heard[0])).params.notifications.resourceSubscriptions).toEqual(uris);
  report(await host.call("a__look"));
  expect(whyFailed(await host.call("a__look"))).toContain("rate limit");
});
