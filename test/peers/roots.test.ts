import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { filesystem } from "./reference-servers.ts";
import { sdkHost, stdioCommand } from "./sdk-hosts.ts";

function makeFolders(lab, ...names) {
  for (const name of names) mkdirSync(join(lab.folder, name));
  return names.map((name) => join(lab.folder, name));
}

/** The server takes up new roots in its own time. */
const expectFolders = (host, server) =>
  expect.poll(async () => (await host.text(`${server}__list_allowed_directories`)).split("\n").slice(1));

test("server-filesystem gets the folders of its roots setting, and never a host's", async () => {
  const lab = new Lab();
  const [own, listed, hosts] = makeFolders(lab, "own", "ghi chú #1", "hosts");
  const { url } = await lab.start({
    servers: { plain: filesystem(own), rooted: { ...filesystem(own), roots: ["./ghi chú #1"] } },
  });
  for (const sdk of ["1.x", "2.x modern"]) {
    const host = await sdkHost(lab, sdk, url, [hosts]);
    if (sdk === "1.x") await host.client.sendRootsListChanged();
    await expectFolders(host, "rooted").toEqual([listed]);
    await expectFolders(host, "plain").toEqual([own]);
    expect(host.questions).toEqual([]);
  }
});

test("with roots: host each isolated host has its own folders, and can change them", async () => {
  const lab = new Lab();
  const [own, first, second, later] = makeFolders(lab, "own", "first", "second", "later");
  const { url } = await lab.start({ servers: { files: { ...filesystem(own), roots: "host", isolation: "client" } } });
  const changing = [first];
  const [one, two] = await Promise.all([sdkHost(lab, "1.x", url, changing), sdkHost(lab, "2.x legacy", url, [second])]);
  await Promise.all([expectFolders(one, "files").toEqual([first]), expectFolders(two, "files").toEqual([second])]);
  changing[0] = later;
  await one.client.sendRootsListChanged();
  await expectFolders(one, "files").toEqual([later]);
  await expect(two.text("files__list_directory", { path: later })).rejects.toThrow(/Access denied/);
});

test.each(["1.x", "2.x modern"])("with roots: host the stdio command passes on the folders of SDK %s", async (sdk) => {
  const lab = new Lab();
  const [project] = makeFolders(lab, "project");
  lab.write({ servers: { files: { ...filesystem(), roots: "host" } } });
  await expectFolders(await sdkHost(lab, sdk, stdioCommand(lab), [project]), "files").toEqual([project]);
});
