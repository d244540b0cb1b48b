import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { bothEras } from "../fixtures/both-eras.ts";
import { PAIRINGS, until } from "../fixtures/lab.ts";

const UPDATED = "notifications/resources/updated";
const shared = bothEras((era) => ({ resourceTemplates: [{ name: "file", uriTemplate: `${era}://{+path}` }] }));

describe.each(PAIRINGS)("a $host host and a $server server", ({ host: era, server }) => {
  /** Announces each URI, and gives what each host has heard once a last update has reached it. */
  async function announce(hosts, uris, last) {
    const steps = [...uris, last].map((uri) => ({ announce: UPDATED, params: { uri } }));
    await hosts[0].call(`${server}__act`, { steps });
    const heard = () => hosts.map((host) => host.heardOf(UPDATED).map(({ uri }) => uri));
    await until(() => heard().every((own) => own.includes(last)));
    return heard().map((own) => own.filter((uri) => uri !== last));
  }
  const names = () => {
    const folder = `${server}://${randomUUID()}/`;
    return [folder, `${folder}file`, `${server}://${randomUUID()}`];
  };

  test("each update comes once to a host that watches both a folder and its file", async () => {
    const [folder, file, last] = names();
    const host = await shared.host(era);
    await host.listen([folder, file, last]);
    const updates = [file, file, `${folder}other`];
    expect(await announce([host], updates, last)).toEqual([updates]);
  });

  test("an update comes once to each of two hosts, of which one watches the folder and one the file", async () => {
    const [folder, file, last] = names();
    const hosts = [await shared.host(era), await shared.host(era)];
    await hosts[0].listen([folder, last]);
    await hosts[1].listen([file, last]);
    expect(await announce(hosts, [file], last)).toEqual([[file], [file]]);
  });
});
