import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { bodyOf, documentOf, STRING, site } from "./site.ts";

const OBJECT = { type: "object" };
const FILE = { type: "string", format: "binary" };
const query = (name, schema = STRING, more = {}) => ({ name, in: "query", schema, ...more });
const patches = {
  "application/json-patch+json": { schema: { type: "array" } },
  "application/merge-patch+json": { schema: OBJECT },
};
const ROWS = {
  type: "object",
  properties: {
    rows: { type: "array", items: OBJECT },
    any: { anyOf: [OBJECT, {}] },
    word: { oneOf: [OBJECT, { enum: ["{}"] }] },
    text: STRING,
  },
};
const PATHS = {
  "/list": {
    get: {
      operationId: "list",
      parameters: [
        ...["Sent", "Sent<", "f[a]", "f_a", "$org"].map((name) => query(name)),
        query("size", { type: "integer", maximum: "100", default: "20" }, { required: true }),
        query("page", { type: "integer", default: 1 }),
        { name: "Version", in: "header", schema: { type: "string", default: 2 } },
      ],
    },
    post: { operationId: "add", requestBody: bodyOf("application/json", OBJECT) },
    put: { operationId: "any", requestBody: bodyOf("application/json", {}) },
    patch: { operationId: "edit", requestBody: { content: patches } },
    query: { operationId: "find", requestBody: bodyOf("application/json", STRING) },
    additionalOperations: {
      COPY: {
        operationId: "copy",
        parameters: [
          { name: "q", in: "querystring", content: { "application/x-www-form-urlencoded": { schema: OBJECT } } },
        ],
      },
    },
  },
  "/rows": { post: { operationId: "rows", requestBody: bodyOf("application/json", ROWS) } },
  "/files": {
    put: { operationId: "put", requestBody: bodyOf("image/*", FILE) },
    post: { operationId: "attach", requestBody: bodyOf("multipart/form-data", { properties: { file: FILE } }) },
  },
};

const lab = new Lab(false);
let host = null;
let api = null;
let gateway = null;

beforeAll(async () => {
  api = await site(lab);
  lab.write(JSON.stringify(documentOf(PATHS, { openapi: "3.2.0" })), "api.json");
  gateway = await lab.start({
    servers: { a: { openapi: "api.json", url: api.origin, tools: { list: { arguments: { $org: "ours" } } } } },
    profiles: { default: { mode: "search", direct: ["a__l*"] }, code: { mode: "code" } },
    rules: [
      { tools: ["a__add", "a__any"], when: "has(args.body.admin)", action: "deny" },
      { tools: ["a__list"], when: "has(args.Sent_lt) && args.Sent_lt == 'never'", action: "deny" },
    ],
  });
  host = await gateway.host("modern");
});
afterAll(() => lab.close());

/** The request that a call makes, as text, or else its reply. */
async function sent(name, args) {
  api.seen.length = 0;
  const { text } = await host.call(name, args);
  const [{ method, url, headers, body } = {}] = api.seen;
  return method ? `${method} ${url} ${headers["content-type"] ?? headers.version} ${body}` : `unsent ${text}`;
}

test("a direct tool is listed with plain argument names, and with bounds that were quoted", async () => {
  const [{ name, inputSchema }, next] = (await host.request("tools/list")).result.tools;
  expect([name, next.name]).toEqual(["a__list", "search_tools"]);
  expect(Object.keys(inputSchema.properties)).toEqual(["Sent", "Sent_lt", "f_a_2", "f_a", "size", "page", "Version"]);
  expect(inputSchema.properties.size).toEqual({ type: "integer", maximum: 100, default: 20 });
  expect(inputSchema.required).toBeUndefined();
});

test.each([
  ["a__list", { Sent_lt: "1", "f[a]": "2", org: "theirs" }, "GET /list?Sent%3C=1&f%5Ba%5D=2&%24org=ours&size=20 2"],
  ["a__list", { "Sent<": "never" }, /^unsent.*Not called/],
  ["a__list", { "Sent<": "never", Sent_lt: "1" }, /^unsent.*one argument/],
  ["a__add", { body: '{\n"id":9007199254740993}' }, /json \{\s*"id":9007199254740993\}/],
  ["a__add", { body: '{"admin":true}' }, /^unsent.*Not called/],
  ["a__any", { body: '{"admin":true}' }, /^unsent.*Not called/],
  ["a__rows", { body: { rows: ['{"n":1}', { n: 2 }], text: "{}" } }, '{"rows":[{"n":1},{"n":2}],"text":"{}"}'],
  ["a__rows", { body: { any: "{}", word: "{}" } }, '{"any":"{}","word":"{}"}'],
  ["a__edit", { body: '{"cut":' }, /^unsent.*not valid JSON/],
  ["a__edit", { body: { a: 1 } }, "merge-patch+json"],
  ["a__edit", { body: [{ op: "remove", path: "/a" }] }, "json-patch+json"],
  ["a__find", { body: "{}" }, 'QUERY /list application/json "{}"'],
  ["a__copy", { q: '{"to":"b"}' }, "COPY /list?to=b"],
  ["a__put", { body: "iVBORw0KGgo=" }, "PUT /files image/png"],
  ["a__attach", { body: { file: "a.csv:aGk=" } }, "Content-Type: text/csv"],
  ["a__attach", { body: { file: "data:text/plain;base64,aGk=" } }, "text/plain\r\n\r\nhi"],
  ["call_tool", { name: "a__any", arguments: '{"body":"[1]"}' }, "PUT /list application/json [1]"],
  ["call_tool", { name: "a__list", Sent: "1" }, /^unsent.*inside arguments/],
  ["call_tool", { name: "a__lsit" }, /^unsent.*did you mean a__list/],
])("%s with %j is sent as it was meant, or not at all", async (name, args, expected) => {
  expect(await sent(name, args)).toMatch(expected);
});

test("a call with too many arguments to mend does not pass a rule that way", async () => {
  const many = Object.fromEntries(Array.from({ length: 10_000 }, (_, at) => [`k${at}`, 0]));
  expect(await sent("a__list", { "Sent<": "never", ...many })).toMatch(/^unsent/);
});

test("a script's report counts a call whose arguments do not fit as refused", async () => {
  const coder = await gateway.host("modern", { profile: "code" });
  const { text } = await coder.call("run_code", { code: "await tools.a__list({ nope: 1 })" });
  expect(text).toMatch(/No call ran.*refused, and did not run: a__list/);
});
