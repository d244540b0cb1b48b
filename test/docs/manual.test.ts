import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/server/validators/ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { generated } from "../../scripts/reference.mjs";
import { fromRoot, Lab } from "../fixtures/lab.ts";

const read = (file) => readFileSync(fromRoot(file), "utf8");
const pages = [
  ...readdirSync(fromRoot(".")),
  ...readdirSync(fromRoot("docs"), { recursive: true }).map((name) => `docs/${name.replaceAll("\\", "/")}`),
].filter((name) => name.endsWith(".md"));
const configs = [
  ...pages.flatMap((page) =>
    [...read(page).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text], at) => [`${page}, example ${at + 1}`, text]),
  ),
  ...["gateway.yaml", "deploy/gateway.yaml"].map((file) => [file, read(file)]),
];
const validate = new AjvJsonSchemaValidator().getValidator(JSON.parse(generated["gateway.schema.json"]));

test.each(configs)("the config in %s loads whole, and fits the editors' schema", (_, text) => {
  const lab = new Lab();
  const valueFor = (name) =>
    /REDIS/.test(name) ? "redis://127.0.0.1" : /URL/.test(name) ? "http://127.0.0.1" : `a-value-for-${name}-in-tests`;
  const env = Object.fromEntries([...text.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, valueFor(name)]));
  const secretFile = lab.write("a-secret-from-a-file", "secret");
  const config = lab.load(
    text.replace(/\$\{file:[^}]+\}/g, () => `\${file:${secretFile}}`),
    env,
  );
  expect(config.disabled.filter(({ problem }) => problem)).toEqual([]);
  expect(validate(parse(text, { merge: true })).errorMessage).toBeUndefined();
});

test("the editors' schema catches a misspelt key and a bare duration", () => {
  expect(validate({ servers: { a: { command: "x", timeout: "5s", env: { N: 1 }, cache: "1m" } } }).valid).toBe(true);
  expect(validate({ servers: { a: { comand: "x" } } }).valid).toBe(false);
  expect(validate({ mcpServers: { a: { command: "x", timeout: 5 } } }).valid).toBe(false);
});

test("the editors' schema takes `true` for a section with its defaults", () => {
  const config = { servers: { a: { command: "x", sandbox: true } }, history: true, telemetry: true };
  expect(validate(config).errorMessage).toBeUndefined();
});

test.each(Object.keys(generated))("%s is what `npm run reference` makes of the source", (file) => {
  expect(read(file)).toBe(generated[file]);
});

test("every link between the pages leads to a file and a heading", () => {
  const anchorsOf = (file) =>
    [...read(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const file = path ? join(dirname(page), path) : page;
      return existsSync(fromRoot(file)) && (!anchor || anchorsOf(file).includes(anchor)) ? [] : [`${page}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});

test("the Caddyfile in the manual is the one that the tests run", () => {
  expect(read("docs/how-to/serve-over-https.md")).toContain(read("deploy/Caddyfile").replace(/^#.*\n/gm, ""));
});

test("the index leads to every page", () => {
  const index = read("docs/README.md");
  const others = pages.filter((page) => !page.endsWith("README.md"));
  expect(others.filter((page) => !index.includes(`](${posix.relative("docs", page)})`))).toEqual([]);
});

test("the manual has under 14,000 words outside its reference", () => {
  const outside = pages.filter((page) => /^(README|docs\/(?!reference\/))/.test(page));
  expect(outside.flatMap((page) => read(page).match(/\S+/g)).length).toBeLessThan(14_000);
});
