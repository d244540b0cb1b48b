import fc from "fast-check";
import { expect, test } from "vitest";
import { secretsInArguments, secretsInValue } from "../../src/secrets/patterns.ts";
import { Secrets, StringSet } from "../../src/secrets/secrets.ts";
import { Lab } from "../fixtures/lab.ts";

const S = "hunter2-hunter2";
const base64 = (text) => Buffer.from(text).toString("base64");
function maskOf(entry, env) {
  const secrets = new Secrets();
  secrets.add(new Lab().load({ servers: { a: entry.url ? entry : { command: "x", ...entry } } }, env).secrets);
  return (text) => secrets.mask(text);
}

test.each([
  { args: ["--header", `Authorization: Bearer ${S}`] },
  { args: ["--header", "Authorization:Bearer ${GH}"] },
  { args: [`--header=X-Api-Key: ${S}`] },
  { args: ["-H", `Authorization: token ${S}`] },
  { args: ["run", "-e", `TOKEN=${S}`] },
  { args: [`--env=DB_PASSWORD=${S}`] },
  { args: ["--token", S] },
  { args: ["-u", `ann:${S}`] },
  { args: ["-c", `server --api-key ${S} --verbose`] },
  { args: ["--config", JSON.stringify({ apiKey: S })] },
  { args: [`--db=postgres://ann:${S}@db/x`] },
  { env: { HEADERS: JSON.stringify({ Authorization: `Bearer ${S}` }) } },
  { env: { CONFIG: JSON.stringify({ db: [{ password: S }] }) } },
  { env: { CREDENTIALS: JSON.stringify({ private_key: `first line\n${S}\n` }) } },
  { env: { DB: `Server=db;User Id=ann;Password=${S};Encrypt=true` } },
  { env: { DB: `Driver={x};Pwd={${S}}` } },
  { env: { DB: `host=db password='${S}' user=ann` } },
  { env: { DB: `jdbc:mysql://db/x?user=ann&password=${S}&ssl=1` } },
  { env: { DB: `ann:${S}@tcp(db:3306)/x` } },
  { env: { DB_DSN: `mongodb://ann:${S}@one:1,two:2/x` } },
  { url: "http://example.test:8080", headers: { Cookie: `a=1; session=${S}` } },
  { url: "http://example.test:8080", headers: { Authorization: `Basic ${base64(`ann:${S}`)}` } },
])("the secret in %j is masked when it is printed alone", (entry) => {
  expect(maskOf(entry, { GH: S })(`got ${S}.`)).toBe("got ***.");
});

test("a URL's password is masked in each encoding", () => {
  const password = 'p@ss/w "ö&rd';
  const url = `http://ann:${encodeURIComponent(password)}@example.test:8080/`;
  for (const mask of [maskOf({ url }), maskOf({ env: { URL: url } }), maskOf({ args: [url] })]) {
    const printed = [password, encodeURIComponent(password), base64(`ann:${password}`), 'p@ss/w \\"ö\\u0026rd'];
    expect(printed.map(mask)).toEqual(["***", "***", "***", "***"]);
  }
});

test("a short secret is masked in a log with no name before it, but not inside a longer word", () => {
  const config = new Lab().load({ servers: { a: { command: "x", env: { DB_PASSWORD: "test", API_KEY: "x9Kq2" } } } });
  const secrets = new Secrets();
  secrets.add(config.secrets, config.ordinarySecrets);
  expect(secrets.mask('got "test", \\ntest and ax9Kq2b in the latest')).toBe(
    'got "***", \\n*** and a***b in the latest',
  );
});

test.each(["3f2b8c1e-7a4d-4e9b-b6c2-5d8e1f0a9c37", "9f86d081884c7d65", "bot123456:abc-def1234ghikl", "k3j4h5g6f7d8"])(
  "%s in a server's URL is masked in errors, and in results only as a part of that URL",
  (token) => {
    const url = `https://example.test/mcp/${token}/streamable-http`;
    for (const a of [{ url }, { command: "x", args: [url] }]) {
      const config = new Lab().load({ servers: { a } });
      const secrets = new Secrets();
      secrets.add(config.secrets, config.ordinarySecrets);
      expect(secrets.mask(`Cannot POST /mcp/${token}/streamable-http`)).toBe("Cannot POST /mcp/***/streamable-http");
      expect(secrets.maskResult(`${url} /mcp/${token}`)).not.toContain(token);
      expect(secrets.maskResult(`id: ${token}`)).toContain(token);
    }
  },
);

test("ordinary settings stay readable", () => {
  const args = ["--no-auth", "./folder", "-e", "REGION=europe-west", "http://localhost:8080/@scope/name"];
  const env = { DB: "Server=database;User Id=annabel", CONFIG: '{"region":"europe-north"}' };
  const text = [...args, ...Object.values(env)].join(" ");
  expect(maskOf({ args, env })(text)).toBe(text);
});

test("secrets are found as they are written, so that they can be replaced", () => {
  expect(secretsInArguments(["-e", `TOKEN=${S}`, "image"])).toEqual([S]);
  expect(secretsInValue("DB", "postgres://ann:p%40ssword@db/x")).toEqual(["p%40ssword"]);
});

test("a login's old tokens are forgotten, but not its recent ones or another login's", () => {
  const secrets = new Secrets();
  secrets.add(["from-the-config"]);
  secrets.rotate("quiet", ["quiet-token"]);
  for (let n = 0; n < 100; n++) {
    secrets.rotate("busy", ["client-secret", `access-${n}.`, `refresh-${n}.`]);
    expect(secrets.mask(`access-${n}.`)).toBe("***");
  }
  const text = "from-the-config quiet-token client-secret refresh-95. access-0.";
  expect(secrets.mask(text)).toBe("*** *** *** *** access-0.");
});

test("one pass hides exactly what a search for each string finds, overlaps included", () => {
  const letters = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("a", "b", "語"), minLength, maxLength });
  const cases = fc.integer({ min: 4, max: 13 }).chain((least) => fc.array(letters(least, least + 3), { minLength: 1 }));
  fc.assert(
    fc.property(cases, fc.array(fc.tuple(fc.nat(), letters(0, 5))), (strings, parts) => {
      const text = parts.map(([pick, between]) => between + strings[pick % strings.length]).join("");
      const left = [...text];
      for (let at = 0; at < text.length; at++)
        for (const string of strings) if (text.startsWith(string, at)) left.fill("", at, at + string.length);
      expect(new StringSet(strings).replaceIn(text, "")).toBe(left.join(""));
    }),
    { numRuns: 500 },
  );
});

test("a token that comes after the first search is masked, however short it is", () => {
  const secrets = new Secrets();
  secrets.rotate("ann", ["the-long-token-of-ann"]);
  for (const token of ["the/long/token/of/bob", "short7", "the-tökén-of-eve"]) {
    secrets.mask("");
    secrets.rotate(token, [token]);
    for (const pad of ["", "a", "abc", "abcdefg"])
      expect(secrets.mask(`${pad} ${token} ${encodeURIComponent(token)}`)).toBe(`${pad} *** ***`);
  }
});
