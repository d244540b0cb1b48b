// What hosts and servers send. `JSON.parse` and `split` say what the answers must be.
import { deepStrictEqual as equal, ok } from "node:assert";
import { UriRouter } from "../../dist/src/catalog/uris.js";
import { parseChallenge } from "../../dist/src/http/bearer.js";
import { printable } from "../../dist/src/lib/terminal/output.js";
import { GatewayError } from "../../dist/src/protocol/errors.js";
import { encodeHeader, expectHeader } from "../../dist/src/protocol/headers.js";
import * as json from "../../dist/src/protocol/json.js";
import { parseLargeResult } from "../../dist/src/protocol/large-result.js";
import { splitLines } from "../../dist/src/protocol/lines.js";
import { idOf, parseMessage, requestData, responseText } from "../../dist/src/protocol/messages.js";
import { AWKWARD, unlessRefused } from "./random.mjs";

const { parse } = JSON;
const parsedOr = (text) => unlessRefused(() => parse(text), SyntaxError);
const isNested = (value) => typeof value === "object" && value !== null;
const depthOf = (value) => (isNested(value) ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0);

export const scanner = {
  generate: (random) => random.json(4),
  check(text) {
    const value = parse(text);
    const canonical = json.canonical(text);
    for (const same of [canonical, json.oneLine(text)]) equal(parse(same), value);
    equal(json.canonical(canonical), canonical);
    if (isNested(value)) ok(json.nestsDeeperThan(text, depthOf(value) - 1));
    if (json.isObject(value))
      equal(Object.fromEntries([...json.members(text)].map(([key, item]) => [key, parse(item)])), value);
    if (!Array.isArray(value)) return;
    equal(
      json.elements(text).map((item) => parse(item)),
      value,
    );
    equal(json.isLongerArrayThan(text, 2), value.length > 2);
  },
};

/** The functions that weigh a text before it is known to be JSON. */
export const weighing = {
  generate: (random) => random.pumped([...'{}[]"\\,: 1', '"id":', '"jsonrpc":"2.0",'], 100_000),
  check(text) {
    json.countValues(text);
    ok(json.measureEnvelope(text, 100).length <= text.length);
    json.nestsDeeperThan(text, 8);
    json.isLongerArrayThan(text, 8);
    parseMessage(text);
  },
};

export const edits = {
  generate: (random) => ({
    text: random.object(),
    key: random.pick(["name", "id", "__proto__", random.text()]),
    added: random.json(2),
  }),
  check({ text, key, added }) {
    const [object, value] = [new json.Json(text), parse(text)];
    const { [key]: _, ...rest } = value;
    const changed = { ...value, [key]: parse(added) };
    equal(parse(object.with({ [key]: added }).text), changed);
    const without = object.with({ [key]: undefined });
    equal(parse(without.text), rest);
    equal(parse(without.plus(key, added).text), changed);
    equal(parse(without.plus(key, added).minus(key, added).text), rest);
    equal(parse(object.map(key, (item) => item.with({})).text), value);
  },
};

function message(random) {
  const id = random.pick(["1", "0", "007", "9007199254740993", '"a-1"', random.json(1)]);
  const bodies = [
    '"result":',
    '"result":',
    '"error":',
    '"method":"tools/call","params":',
    `"method":${random.json(0)},"params":`,
  ];
  const body = random.pick(bodies) + (random.oneIn(8) ? random.json() : random.object());
  const parts = random.pick([
    ['"jsonrpc":"2.0"', `"id":${id}`, body],
    [body, '"jsonrpc":"2.0"', `"id":${id}`],
    ['"jsonrpc":"2.0"', body],
  ]);
  if (random.oneIn(6)) parts.push(random.object(2).slice(1, -1));
  const text = `{${parts}}`;
  return random.oneIn(4) ? random.mutated(text) : text;
}

function checkMessage(parsed, value) {
  if (parsed.kind === "invalid") return void parse(parsed.id);
  if (parsed.kind === "notification") return equal(parse(parsed.params.text), value.params ?? {});
  const text =
    parsed.kind === "request" ? requestData(parsed.id, parsed.method, parsed.params) : responseText(parsed.id, parsed);
  ok(!/[\r\n]/.test(text), "it has a line break");
  const id = ["string", "number"].includes(typeof value.id) ? value.id : null;
  const body =
    parsed.kind === "request"
      ? { method: value.method, params: value.params ?? {} }
      : { [parsed.kind]: value[parsed.kind] };
  equal(parse(text), { jsonrpc: "2.0", id, ...body });
}

export const messages = {
  generate: (random) => (random.oneIn(8) ? `[${random.several(3, () => message(random))}]` : message(random)),
  check(text) {
    const [parsed, value] = [parseMessage(text), parsedOr(text)];
    // An id that is guessed goes into a reply as it is.
    parse(idOf(text) ?? "null");
    if (value === undefined) equal(parsed.kind, "invalid");
    else if (Array.isArray(parsed)) for (const [at, one] of parsed.entries()) checkMessage(one, value[at]);
    else checkMessage(parsed, value);
  },
};

export const bytes = {
  generate: (random) => ({
    // Any string may become a long one: a value, a key or the id.
    text: message(random).replace(/"(?=\w)/g, (quote) => (random.oneIn(4) ? `"${"x".repeat(4100)}` : quote)),
    brokenAt: random.oneIn(8) ? random.below(200) : -1,
  }),
  check({ text, brokenAt }) {
    const line = Buffer.from(text);
    if (brokenAt >= 0) line[brokenAt] = 0xc3;
    const large = parseLargeResult(line);
    if (!large) return;
    const { id, result } = parse(line.toString());
    if (large.id !== "null") equal(parse(large.id), id);
    equal(large.body.value, result);
    const marked = large.body.plus("mark", "1");
    for (const value of [marked.value, parse(marked.text)]) equal(value, { ...result, mark: 1 });
    equal(parse(marked.minus("mark", "1").toData().toString()), result);
  },
};

/** Long strings are checked by a scanner of their own, four bytes at a time. */
export const longStrings = {
  generate(random) {
    const text = random.quoted("x".repeat(4100 + random.below(40)) + random.text(AWKWARD, 30));
    const [kept, end] = [text.slice(0, 4100), text.slice(4100)];
    return `{"id":1,"result":{"a":${kept}${random.oneIn(2) ? random.mutated(end) : end},"b":1}}`;
  },
  check(text) {
    const line = Buffer.from(text);
    const [large, value] = [parseLargeResult(line), parsedOr(line.toString())];
    if (large) equal(parse(large.body.text), value.result);
    else ok(value === undefined || /[\r\n]/.test(text) || Object.keys(value).length > 2);
  },
};

export const lines = {
  generate: (random) => ({
    text: random.several(5, () => random.pumped(AWKWARD, 70_000)).join("\n"),
    limit: random.pick([8, 40, 2 ** 20]),
    chunkSizes: [1 + random.below(9), ...random.several(3, () => random.pick([1, 2, 7, 5000, 70_000]))],
  }),
  check({ text, limit, chunkSizes }) {
    const [stream, got] = [Buffer.from(`${text}\n`), []];
    const feed = splitLines(() => limit, {
      line: (line) => got.push(line),
      longLine: (line) => got.push(line.toString()),
      overflow: (_head, _tail, size) => got.push(size),
    });
    for (let at = 0, turn = 0; at < stream.length; turn++) {
      const size = turn < 500 ? chunkSizes[turn % chunkSizes.length] : 4096;
      feed(stream.subarray(at, at + size));
      at += size;
    }
    const expected = text.toWellFormed().split("\n");
    equal(
      got,
      expected.map((line) => (Buffer.byteLength(line) > limit ? Buffer.byteLength(line) : line)),
    );
  },
};

export const headers = {
  generate: (random) =>
    random.pumped(["=?base64?", "?=", "aGk=", "Bearer ", "scope", "=", '"', "\\", ",", " ", "a"], 16_000),
  check(text) {
    const encoded = encodeHeader(text);
    ok(/^[ -~]*$/.test(encoded) && encoded === encoded.trim(), "a header cannot hold it");
    expectHeader("Mcp-Name", encoded, text.toWellFormed());
    unlessRefused(() => expectHeader("Mcp-Name", text, "other"), GatewayError);
    parseChallenge(() => text);
  },
};

const URI = ["file:", "//", "/", "a", "b", ".", "{x}", "{+y}", "{", "}", "a.via-switchboard/", "$&"];

export const uris = {
  generate: (random) => ({
    servers: ["a", "B c"].map((name) => ({
      name,
      resources: random.several(2, () => random.text(URI, 4)),
      resourceTemplates: random.several(2, () => random.text(URI, 5)),
    })),
    uri: random.pumped(URI, 50_000),
  }),
  check({ servers, uri }) {
    const listed = (ids) => ids.map((id) => ({ id }));
    const router = new UriRouter(
      servers.map((source) => ({
        source,
        listing: {
          lists: {
            resources: listed(source.resources),
            resourceTemplates: listed(source.resourceTemplates),
            skills: [],
          },
        },
      })),
    );
    for (const source of servers) {
      for (const one of [uri, ...source.resources])
        equal(router.find(router.expose(source, one)), [{ source, uri: one }]);
      for (const template of source.resourceTemplates)
        equal(router.find(router.exposeTemplate(source, template)), [{ source, uri: template }]);
    }
  },
};

export const terminal = {
  generate: (random) => random.pumped([...AWKWARD, "\x9b", "\u202e"], 50_000),
  check(text) {
    ok(!/[^\P{Cc}\n\t]|\u202e/u.test(printable(text)), "a control character is left");
    equal(parse(printable(JSON.stringify(text))), text);
  },
};
