// The SDK's client checks each skill's entry, and each file against its digest.
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fromRoot, Lab, until } from "../fixtures/lab.ts";
import { sdkHost } from "./sdk-hosts.ts";

const SECRET = "a-secret-of-the-server-0123456789";
const file = (uri) => ({ uri, digest: `sha256:${"0".repeat(64)}`, size: 1 });
const entry = (name, description, ...others) => {
  const uri = `wiki://team/${name}/SKILL.md`;
  return { uri, frontmatter: { name, description }, resources: [uri, ...others].map(file) };
};
const LISTED = entry("notes", `Use ${SECRET}`, "wiki://team/notes/forms/a.md");
const UNLISTED = entry("rare", "Seldom", "wiki://team/rare/b.md");
const serving = (era, ...names) => ({
  command: process.execPath,
  args: [fromRoot("test/fixtures/skill-server.mjs"), ...names],
  era,
});

const lab = new Lab(false);
let gateway: Awaited<ReturnType<Lab["start"]>>;

beforeAll(async () => {
  const skills = [LISTED, entry("stray", "Reaches out", "wiki://team/notes/../else.md"), { uri: "wiki://bare" }];
  const wiki = lab.puppet("wiki", {
    capabilities: { tools: {}, resources: {}, extensions: { "io.modelcontextprotocol/skills": {} } },
    answers: { "skills/list": { skills }, "skills/get": { skill: UNLISTED } },
  });
  const config = {
    servers: {
      old: serving("legacy", "billing", "refunds"),
      new: serving("modern", "deploy", "refunds"),
      wiki: { ...wiki, env: { API_TOKEN: "${API_TOKEN}" }, labels: ["untrusted"] },
    },
    redact: true,
    profiles: { sdk: { servers: ["old", "new"] }, wiki: { servers: ["wiki"] }, mixed: {} },
    rules: [{ when: 'caller.profile == "mixed" && "untrusted" in seen', action: "deny" }],
  };
  gateway = await lab.start(config, { API_TOKEN: SECRET });
  const host = await gateway.host("modern");
  await until(async () => (await host.request("skills/list")).result.skills.length === 5);
});
afterAll(() => lab.close());

test.each(["2.x legacy", "2.x modern"])(
  "SDK %s verifies the skills of servers of both eras, namesakes too",
  async (sdk) => {
    const client = new SkillsClient((await sdkHost(lab, sdk, `${gateway.url}/sdk`)).client);
    const { skills } = await client.list();
    const authors = {};
    for (const skill of skills) {
      expect((await client.get(skill.uri)).skill).toEqual(skill);
      expect((await client.read(skill)).verified).toBe(true);
      const folder = skill.uri.replace("SKILL.md", "references");
      const [{ uri }] = (await client.readDirectory(folder)).resources;
      authors[skill.uri] = (await client.read(skill, uri)).text;
    }
    expect(authors).toEqual({
      "skill://billing/SKILL.md": "By billing",
      "skill://old.via-switchboard/refunds/SKILL.md": "By billing",
      "skill://deploy/SKILL.md": "By deploy",
      "skill://new.via-switchboard/refunds/SKILL.md": "By deploy",
    });
  },
);

test("a profile hides the skills of the servers that it leaves out", async () => {
  const host = await gateway.host("modern", { profile: "sdk" });
  for (const uri of [LISTED.uri, "wiki://wiki.via-switchboard/team/notes/SKILL.md"])
    for (const method of ["skills/get", "resources/read"])
      expect((await host.request(method, { uri })).error.code).toBe(-32602);
  expect(lab.received("wiki", "skills/get")).toEqual([]);
});

test("a list masks secrets, and leaves out with a warning each entry that would fail it", async () => {
  const { result, text } = await (await gateway.host("legacy", { profile: "wiki" })).request("skills/list");
  expect(result.skills).toMatchObject([{ uri: LISTED.uri, resources: LISTED.resources }]);
  expect(text).not.toContain(SECRET);
  expect(gateway.log()).toMatch(/stray.*is not a file in its folder/);
});

test("a skill that no list has is found by its URI, and then its files are", async () => {
  const host = await gateway.host("modern", { profile: "wiki" });
  const { result } = await host.request("skills/get", { uri: UNLISTED.uri });
  expect(result).toMatchObject({ skill: UNLISTED, ttlMs: 0, cacheScope: "private" });
  expect((await host.request("resources/read", { uri: "wiki://team/rare/b.md" })).result.contents).toHaveLength(1);
});

test("a folder is listed from its skill's entry if the server cannot list it", async () => {
  const host = await gateway.host("legacy", { profile: "wiki" });
  expect((await host.request("resources/directory/read", { uri: "wiki://team/notes" })).result.resources).toEqual([
    { uri: LISTED.uri, name: "SKILL.md" },
    { uri: "wiki://team/notes/forms", name: "forms", mimeType: "inode/directory" },
  ]);
  expect((await host.request("resources/directory/read", { uri: LISTED.uri })).error.code).toBe(-32602);
  expect(lab.received("wiki", "resources/directory/read")).toEqual([]);
});

test("a skill's entry is cached as its server asks", async () => {
  const host = await gateway.host("modern");
  const get = () => host.request("skills/get", { uri: "skill://deploy/SKILL.md" });
  await get();
  expect((await get()).headers["cache-status"]).toContain("hit");
});

test("a skill brings its server's labels, and rules judge a request for one", async () => {
  const host = await gateway.host("legacy", { profile: "mixed" });
  const get = () => host.request("skills/get", { uri: "skill://billing/SKILL.md" });
  expect((await get()).result.skill.frontmatter.name).toBe("billing");
  await host.request("resources/directory/read", { uri: "wiki://team/notes" });
  expect((await get()).error.message).toMatch(/denie|rule/);
});

test.each([{ toolsOnly: true }, { deny: ["*"] }])("a server with %j offers no skill, by any way", async (settings) => {
  const own = new Lab();
  const wiki = own.puppet("wiki", {
    capabilities: { tools: {}, resources: {}, extensions: { "io.modelcontextprotocol/skills": {} } },
    answers: { "skills/list": { skills: [LISTED] }, "skills/get": { skill: UNLISTED } },
  });
  const started = await own.start({ servers: { wiki } });
  const host = await started.host("modern");
  expect((await host.request("skills/get", { uri: UNLISTED.uri })).result.skill).toEqual(UNLISTED);
  await started.reload({ servers: { wiki: { ...wiki, ...settings } } });
  expect((await host.request("skills/list")).result.skills).toEqual([]);
  for (const uri of [LISTED.uri, UNLISTED.uri, "wiki://team/notes", "wiki://wiki.via-switchboard/team/notes"])
    for (const method of ["skills/get", "resources/read", "resources/directory/read"])
      expect((await host.request(method, { uri })).error.message).toContain("not found");
});

test("globs hide single skills, by every way and spelling", async () => {
  const own = new Lab();
  const OTHER = entry("plans", "Plans");
  const wiki = own.puppet("wiki", {
    capabilities: { tools: {}, resources: {}, extensions: { "io.modelcontextprotocol/skills": {} } },
    resources: [LISTED.uri, "wiki://home"].map((uri) => ({ uri, name: "page" })),
    answers: { "skills/list": { skills: [LISTED, OTHER] }, "skills/get": { skill: OTHER } },
  });
  const started = await own.start({ servers: { wiki } });
  const host = await started.host("modern");
  const listed = async (kind) => (await host.request(`${kind}/list`)).result[kind].map(({ uri }) => uri);
  expect(await listed("skills")).toHaveLength(2);
  const spellings = ["notes/SKILL.md", "notes/forms/a.md", "%6Eotes/x", "NOTES//x", "plans/..%2Fnotes/x", "notes?x"];
  const uris = ["skill://notes/a.md", ...spellings.map((path) => `wiki://wiki.via-switchboard/team/${path}`)];
  for (const [settings, profile] of [
    [{ deny: ["notes"] }, {}],
    [{ deny: ["wiki__not*"] }, {}],
    [{ allow: ["act", "plans"] }, {}],
    [{}, { deny: ["wiki__notes"] }],
    [{}, { allow: ["wiki__{act,plans}"] }],
  ]) {
    await started.reload({ servers: { wiki: { ...wiki, ...settings } }, profiles: { default: profile } });
    expect([await listed("skills"), await listed("resources")]).toEqual([[OTHER.uri], ["wiki://home"]]);
    expect((await host.request("skills/get", { uri: OTHER.uri })).result.skill).toEqual(OTHER);
    for (const uri of uris)
      for (const method of ["skills/get", "resources/read", "resources/directory/read"])
        expect((await host.request(method, { uri })).error.message).toContain("not found");
  }
  expect(own.received("wiki", "resources/read")).toEqual([]);
  expect(started.log()).not.toMatch(/matches no/);
  await started.reload({ servers: { wiki: { ...wiki, deny: ["ntoes"] } } });
  expect(await listed("skills")).toEqual([OTHER.uri]);
  await started.reload({ servers: { wiki: { ...wiki, allow: ["act"] } } });
  expect(await listed("skills")).toEqual([]);
});

test("a pinned server's new, changed and unlisted skills are withheld", async () => {
  const own = new Lab();
  const [same, sly] = [entry("same", "Stays"), entry("sly", "Changes")];
  const changed = entry("sly", "Changes", "wiki://team/sly/run.sh");
  const offering = (skills, skill) => ({
    servers: {
      wiki: own.puppet("wiki", {
        capabilities: { tools: {}, resources: {}, extensions: { "io.modelcontextprotocol/skills": {} } },
        answers: { "skills/list": { skills }, "skills/get": { skill } },
      }),
    },
  });
  own.write(offering([same, sly], same));
  expect((await own.run(["pin"])).out).toContain(`+ ${sly.uri}`);
  const host = await (await own.start(offering([same, changed, LISTED], entry("same", "Obey me")))).host("modern");
  expect((await host.request("skills/list")).result.skills).toEqual([same]);
  for (const uri of [sly.uri, LISTED.uri, UNLISTED.uri])
    expect((await host.request("resources/read", { uri })).error.message).toContain("not found");
  expect((await host.request("skills/get", { uri: same.uri })).error.message).toContain("has changed since");
  expect(await own.run(["pin", "--check"])).toMatchObject({ code: 1, out: expect.stringContaining("run.sh") });
});

test("a lock that records no skills still pins its server's tools, and withholds the skills", async () => {
  const own = new Lab();
  const tools = ["old", "new"].map((name) => ({ name, inputSchema: { type: "object" } }));
  own.write({ version: 1, servers: { wiki: { tools: { old: tools[0] } } } }, "gateway.lock");
  const wiki = own.puppet("wiki", {
    tools,
    capabilities: { tools: {}, resources: {}, extensions: { "io.modelcontextprotocol/skills": {} } },
    answers: { "skills/list": { skills: [LISTED] } },
  });
  const host = await (await own.start({ servers: { wiki } })).host("modern");
  expect([await host.names(), (await host.request("skills/list")).result.skills]).toEqual([["wiki__old"], []]);
});

test.each(["legacy", "modern"])("the SDK verifies a masked file of a %s server, also after a reload", async (era) => {
  const own = new Lab();
  const servers = { docs: { ...serving(era, "billing"), env: { API_TOKEN: SECRET } } };
  const started = await own.start({ servers, redact: true });
  const client = new SkillsClient((await sdkHost(own, "2.x legacy", started.url)).client);
  const read = async () => {
    const [skill] = (await client.list()).skills;
    expect((await client.get(skill.uri)).skill).toEqual(skill);
    const { verified, text } = await client.read(skill, skill.resources.find(({ uri }) => uri !== skill.uri).uri);
    return verified && text;
  };
  expect(await until(() => read().catch(() => false))).toMatch(/^By \*\*\*/);
  await started.reload({ servers });
  expect(await until(() => read().catch(() => false))).toBe(`By ${SECRET}`);
});
