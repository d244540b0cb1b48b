import { generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { createLog } from "../../src/lib/log.ts";
import { Json } from "../../src/protocol/json.ts";
import { maskJson, maskMessage, resultMasker } from "../../src/secrets/mask.ts";
import { MASK, Secrets } from "../../src/secrets/secrets.ts";
import { Output } from "../../src/upstream/output.ts";
import { accept, form } from "../fixtures/both-eras.ts";
import { Lab, PAIRINGS, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const OWN = 'p&ss/w"rd-of-ours';
const TOKEN = `ghp_${"x1Y2".repeat(9)}`;
const secrets = new Secrets();
secrets.add([OWN, "12345678"]);
const masker = resultMasker(secrets, true);

test.each([
  ["plain", JSON.stringify({ a: `<${OWN}>` }), '{"a":"<***>"}'],
  ["escaped as Go and PHP do", '{"a":"p\\u0026ss\\/w\\u0022rd-of-ours"}', '{"a":"***"}'],
  [
    "in JSON inside a string",
    JSON.stringify([JSON.stringify([OWN, `\n${TOKEN}`])]),
    JSON.stringify(['["***","\\n***"]']),
  ],
  ["in a key", `{"${TOKEN}" : 1.10}`, '{"***" : 1.10}'],
  ["that reads like a number", '{"n":123456789,"s":"12345678"}', '{"n":123456789,"s":"***"}'],
  ["of Slack", `["xoxb-${"1234567".repeat(2)}-abcDEF"]`, '["***"]'],
])("a secret %s is masked, and all else keeps its text", (_, given, short) => {
  const masked = short.replaceAll("***", MASK);
  expect(maskJson(masker, given)).toBe(masked);
  expect(maskMessage(masker, new Json(`{"x":${given}}`)).text).toBe(`{"x":${masked}}`);
});

test("words and base64 that only resemble a token are left", () => {
  const alike = [
    `task-${"9fceb02d".repeat(5)}`,
    "flask-admin-dashboard-with-a-long-name",
    "network_test_ReconnectsAfterTimeout",
    `${"QUJD".repeat(12)}AIza${"QUJD".repeat(12)}`,
  ];
  const tokens = [`sk-${"aB3d".repeat(12)}`, `rk_test_${"aB3d".repeat(6)}`, `AIza${"aB3d_".repeat(7)}`];
  const masked = maskJson(masker, JSON.stringify([...alike, ...tokens.map((token) => `key\n${token}`)]));
  expect(JSON.parse(masked)).toEqual([...alike, ...tokens.map(() => `key\n${MASK}`)]);
});

test("a token that a server prints as it fails is masked", async () => {
  const lab = new Lab();
  const s = { command: process.execPath, args: ["-e", 'console.error("bad token ghp_" + "x1Y2".repeat(9))'] };
  const { log } = await lab.start({ servers: { s }, redact: true });
  await until(() => log().includes("bad token"));
  expect(log()).not.toContain(TOKEN);
});

test("a token of each well-known format is masked", () => {
  const lengths = {
    gho_: 36,
    github_pat_: 82,
    "glpat-": 20,
    "xoxp-1": 30,
    "xapp-1-": 30,
    "hooks.slack.com/services/": 40,
    AKIA: 16,
    ASIA: 16,
    AIza: 35,
    "ya29.": 60,
    "sk-ant-": 90,
    "sk-": 48,
    hf_: 34,
    rk_live_: 24,
    npm_: 36,
    "pypi-AgE": 60,
    [`SG.${"Q".repeat(22)}.`]: 43,
  };
  for (const [prefix, length] of Object.entries(lengths))
    expect(maskJson(masker, `"${prefix}${"Q".repeat(length)}"`), prefix).toBe(`"${MASK}"`);
});

test("a private key is masked whole, and ids and hashes are left", () => {
  const key = generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" });
  const plain = "9fceb02d0ae598e95dc970b74767f19372d61af8 task-0f8fad5b-d9cb-469f-a165-70867728950e \u00e9";
  expect(JSON.parse(maskJson(masker, JSON.stringify(`${key}${plain}`)))).toBe(`${MASK}\n${plain}`);
});

test("handles and binary data are left alone, but not a tool's own members of those names", () => {
  const message = (hidden) => ({
    requestState: TOKEN,
    taskId: TOKEN,
    content: [
      { type: "image", data: TOKEN, mimeType: hidden },
      { type: "resource", resource: { uri: hidden, blob: TOKEN } },
    ],
    structuredContent: { type: "image", data: hidden, requestState: hidden },
    inputRequests: { q: { params: { messages: [{ content: { type: "audio", data: TOKEN } }], systemPrompt: hidden } } },
  });
  expect(maskMessage(masker, Json.of(message(TOKEN))).value).toEqual(message(MASK));
});

test.each(PAIRINGS)("all that a $server server sends a $host host is masked", async ({ host: era, server }) => {
  const lab = new Lab();
  const tools = [{ name: "act", description: `Uses ${TOKEN}`, inputSchema: { type: "object" } }];
  const a = {
    ...lab.puppet("a", { era: server, tools, instructions: TOKEN, resources: [{ uri: "doc://a", name: TOKEN }] }),
    env: { API_KEY: OWN },
  };
  const started = await lab.start({ servers: { a, open: { ...lab.puppet("open"), redact: false } }, redact: true });
  const host = await started.host(era, { answer: accept });
  await host.listen(["doc://a"]);
  const question = form();
  const steps = [
    { progress: { progress: 1, message: TOKEN } },
    { log: { level: "error", data: OWN } },
    { ask: { ...question, params: { ...question.params, message: TOKEN } } },
  ];
  const meta = { progressToken: 1, ...(era === "modern" && { "io.modelcontextprotocol/logLevel": "debug" }) };
  const replies = [
    await host.call("a__act", { steps }, { meta }),
    await host.call("a__act", { steps: [{ raw: `"error":{"code":1,"message":"${TOKEN}"}` }] }),
    await host.request("tools/list"),
    await host.request("resources/list"),
    host.hello ?? (await host.request("server/discover")),
    await host.call("a__act", { steps: [{ stderr: TOKEN }, { exit: 1 }] }),
  ];
  expect(report(replies[0]).answers).toHaveLength(1);
  for (const { text } of replies.slice(0, -1)) expect(text).toContain(MASK);
  expect([host.heardOf("notifications/progress")[0].message, host.heardOf("notifications/message")[0].data]).toEqual([
    MASK,
    MASK,
  ]);
  expect(JSON.stringify([replies, host.heard])).not.toMatch(/x1Y2|rd-of-ours/);
  expect((await host.call("open__act", { TOKEN })).text).toContain(TOKEN);
});

test("turning it on masks lists and drops cached results, with no restart", async () => {
  const lab = new Lab();
  const tools = [
    { name: "look", description: TOKEN, inputSchema: { type: "object" }, annotations: { readOnlyHint: true } },
  ];
  const servers = { a: { ...lab.puppet("a", { tools }), cache: "1h" } };
  const started = await lab.start({ servers });
  const host = await started.host("modern");
  const seen = async () =>
    [await host.request("tools/list"), await host.call("a__look", { TOKEN })].map(({ text }) => text.includes(TOKEN));
  await host.listen();
  expect(await seen()).toEqual([true, true]);
  await started.reload({ servers, redact: true });
  expect(await seen()).toEqual([false, false]);
  await until(() => host.heardOf("notifications/tools/list_changed").length > 0);
  await started.reload({ servers });
  expect(await seen()).toEqual([true, true]);
  expect(lab.pids("a")).toHaveLength(1);
});

test("under auth, a caller sees its own variables and no other secret, even from a shared cache", async () => {
  const lab = new Lab();
  const [ann, bob] = ["Ann7x9Qw4Lr2", "Bob7x9Qw4Lr2"];
  const keys = { ann: { key: "key-of-ann", variables: { T: ann } }, bob: { key: "key-of-bob", variables: { T: bob } } };
  const a = { ...lab.puppet("a"), env: { API_KEY: OWN }, cache: { ttl: "1h", shared: true } };
  const started = await lab.start({ servers: { a }, auth: { keys } });
  for (const [name, own] of Object.entries({ ann, bob })) {
    const host = await started.host("modern", { headers: { authorization: `Bearer key-of-${name}` } });
    const { text } = await host.call("a__look", { all: [ann, bob, OWN, TOKEN] });
    expect([ann, bob, "rd-of-ours", TOKEN].filter((value) => text.includes(value))).toEqual([own, TOKEN]);
  }
});

test("a call that holds the mask reaches no server, not even one that is not masked", async () => {
  const lab = new Lab();
  const started = await lab.start({ servers: { open: { ...lab.puppet("open"), redact: false } }, redact: true });
  const host = await started.host("modern");
  expect((await host.call("open__act", { file: [{ line: `key: ${MASK}` }] })).text).toContain("not called");
  expect((await host.call("open__act", { line: "***Note***" })).text).toContain("***Note***");
});

test("a value that ordinary text could hold is masked only after its name or as a URL's password", () => {
  const env = { DB_PASSWORD: "postgres", AUTH_MODE: "required", TOKEN_URL: "https://id.example.com/token", PW: "4711" };
  const config = new Lab().load({ servers: { a: { command: "x", env } } });
  const known = new Secrets();
  known.add(config.secrets, config.ordinarySecrets);
  const mask = (value) => JSON.parse(maskJson(resultMasker(known, false), JSON.stringify(value)));
  const plain = { required: ["postgres is required", "see https://id.example.com/token", "4711"] };
  expect(mask(plain)).toEqual(plain);
  const named = (value) => [
    `A=1\nDB_PASSWORD=${value}`,
    `postgres://postgres:${value}@db/postgres`,
    JSON.stringify({ db_password: value }),
    { DB_PASSWORD: value },
    { name: "DB_PASSWORD", value },
  ];
  expect(mask(named("postgres"))).toEqual(named(MASK));
  expect(known.mask("postgres on 4711, pw%3D4711, -p4711, 147110")).toBe("*** on ***, pw%3D***, -p***, 147110");
});

test("a large result with no secret stays bytes, and one that holds a secret outside ASCII does not", () => {
  const known = new Secrets();
  known.add(["Größe-123456"]);
  const bytes = (text) => new Json(Buffer.from(JSON.stringify({ text })));
  const clean = bytes("C:\\Größe");
  expect(maskMessage(resultMasker(known, true), clean)).toBe(clean);
  expect(maskMessage(resultMasker(known, true), bytes("Größe-123456")).value).toEqual({ text: MASK });
});

test("text that only looks like the start of many keys is left as it is", () => {
  const text = `-----BEGIN PRIVATE KEY-----${`\nComment: ${"1 ".repeat(50)}`.repeat(4)}!`.repeat(500);
  expect(masker.mask(text)).toBe(text);
});

test("two keys that are secrets stay two keys", () => {
  expect(Object.values(JSON.parse(maskJson(masker, JSON.stringify({ [OWN]: 1, [TOKEN]: 2 }))))).toEqual([1, 2]);
});

test("a private key is masked with line numbers, inside JSON and cut short, but the prose after a header is not", () => {
  const key = `${generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "pkcs8", format: "pem" })}`;
  const lines = key.trim().split("\n");
  const numbered = lines.map((line, at) => `  ${at + 1}\t${line}`).join("\n");
  for (const text of [numbered, JSON.stringify(key), lines.slice(0, -1).join("\r\n")])
    for (const line of lines.slice(1, -1)) expect(masker.mask(text)).not.toContain(line.slice(8, 24));
  const prose = `${lines[0]}\nrm -rf build\nStep 2: restart`;
  expect(masker.mask(prose)).toBe(prose);
  const output = new Output(
    createLog(secrets, () => {}),
    (line) => line,
  );
  for (const line of [...lines, "done"]) output.add(line);
  expect(output.recent).toEqual([lines[0], "***", "***", "***", lines.at(-1), "done"]);
});
