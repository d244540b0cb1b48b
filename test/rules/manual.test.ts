// The manual's five rules, read from the page itself.
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { fromRoot, Lab } from "../fixtures/lab.ts";
import { filesystem } from "../peers/reference-servers.ts";

const lab = new Lab(false);
const at = (path) => join(lab.folder, path);
const page = readFileSync(fromRoot("docs/how-to/copy-a-rule.md"), "utf8").replaceAll("/home/me", lab.folder);
const rules = Object.fromEntries(
  [...page.matchAll(/^## ([^\n]*)\n.*?```yaml\n(.*?)```/gms)].map(([, title, text]) => [title, parse(text).rules]),
);
const { "Ask before anything destructive": asking, ...denying } = rules;
const [asked, answers] = [[], []];
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  asked.push(params.message);
  return { action: answers.shift() ?? "accept", content: { approve: true } };
});

beforeAll(async () => {
  mkdirSync(at("notes"));
  const tools = ["execute_sql", "fetch", "issue_write", "search_code"];
  const standIns = ["db", "web", "github"].map((name) => [name, lab.puppet(name, { tools })]);
  const servers = { files: filesystem(lab.folder), ...Object.fromEntries(standIns) };
  const { url } = await lab.start({ servers, rules: [...Object.values(denying), asking].flat() });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  lab.defer(() => client.close());
});
afterAll(() => lab.close());

async function expectOnly(name, allowed, refused) {
  const ran = [];
  for (const args of [...allowed, ...refused])
    if (!(await client.callTool({ name, arguments: args })).isError) ran.push(args);
  expect(ran).toEqual(allowed);
}

test("writes only under a folder", async () => {
  const writing = (...paths) => paths.map((path) => ({ path, content: "x" }));
  const outside = [at("a"), `${at("notes")}/../a`, at("notes-old"), "a"];
  await expectOnly("files__write_file", writing(at("notes/a")), writing(...outside));
  const moves = [
    { source: at("notes/b"), destination: at("a"), path: at("notes/b") },
    { source: lab.configFile, destination: at("notes/c") },
  ];
  await expectOnly("files__move_file", [{ source: at("notes/a"), destination: at("notes/b") }], moves);
  await expectOnly("files__read_text_file", [{ path: lab.configFile }], []);
  expect(["notes/b", "notes/c", "a"].map((path) => existsSync(at(path)))).toEqual([true, false, false]);
});

test("read-only SQL", async () => {
  const queries = (...texts) => texts.map((sql) => ({ sql }));
  await expectOnly(
    "db__execute_sql",
    queries(
      "SELECT last_update, created_at FROM t;",
      "select count(*) from t where a in (1, (2))",
      " with a as (select 1)\nselect * from a",
    ),
    queries(
      "DELETE FROM t",
      "select setval('s', 1)",
      'select "setval" (1)',
      "select setval -- ,\n('s', 1)",
      "select (123).pg_terminate_backend",
      "select my_count(1)",
      "select 1; drop table t",
      "select 1;\npragma writable_schema = 1",
      "SELECT * INTO u FROM t",
      "select 1into u",
      "with a as (delete from t returning *) select * from a",
      "/* select */ vacuum",
      `select ${"1, ".repeat(20_000)}1`,
    ),
  );
});

test("fetch only from listed hosts", async () => {
  const urls = (...texts) => texts.map((url) => ({ url }));
  await expectOnly(
    "web__fetch",
    urls("https://nodejs.org/api", "https://DOCS.python.org"),
    urls("https://nodejs.org.a.test", "https://nodejs.org@a.test", "https://nodejs.org\\@a.test", "http://nodejs.org"),
  );
});

test("ask before anything destructive", async () => {
  asked.length = 0;
  await expectOnly("files__list_directory", [{ path: at("notes") }], []);
  await expectOnly("files__create_directory", [{ path: at("notes/new") }], []);
  expect(asked).toEqual([]);
  answers.push("decline");
  await expectOnly("files__write_file", [], [{ path: at("notes/kept"), content: "" }]);
  expect([asked, existsSync(at("notes/kept"))]).toEqual([[expect.stringContaining("notes/kept")], false]);
});

test("one repository only", async () => {
  const shop = { owner: "acme", repo: "shop" };
  await expectOnly("github__issue_write", [shop], [{ ...shop, repo: "vault" }, { ...shop, owner: "other" }, {}]);
  await expectOnly("github__search_code", [], [{ ...shop, query: "repo:acme/vault" }]);
});
