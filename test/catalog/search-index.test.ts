import { expect, test } from "vitest";
import { Views } from "../../src/catalog/views.ts";
import { indexOf } from "../../src/plugins/search/ranking.ts";
import { searchTools } from "../../src/plugins/search/search.ts";
import { Json } from "../../src/protocol/json.ts";
import { Lab } from "../fixtures/lab.ts";

function source(name, descriptions) {
  const tools = Object.entries(descriptions).map(([id, description]) => ({ id, json: Json.of({ description }) }));
  const listing = { lists: { tools, prompts: [], skills: [] } };
  return { name, settings: { prefix: name, tools: {} }, listingFor: () => listing };
}

const found = async (view, query) => (await searchTools({ hooks: () => [] }, view, query, 10)).map(({ name }) => name);

test("a change of one server's tools leaves the others' indexes as they are", async () => {
  const sources = [source("a", { one: "Sends mail." }), source("b", { old: "Reads mail." })];
  const views = new Views({ limits: { nameLength: 64 } }, sources, () => []);
  const before = views.create({});
  sources[1].listingFor = source("b", { new: "Reads mail." }).listingFor;
  const after = views.create({});
  expect(await found(before, "read mail")).toEqual(["b__old", "a__one"]);
  expect(await found(after, "read mail")).toEqual(["b__new", "a__one"]);
  expect(await indexOf(after.toolSections[0])).toBe(await indexOf(before.toolSections[0]));
});

test("the next config keeps a server's index, unless it has other limits or edits definitions", async () => {
  const [sources, limits] = [[source("a", { one: "Sends mail." })], { nameLength: 64 }];
  const indexIn = (config, edits = []) => {
    const views = new Views(config, sources, (hook) => (hook === "definitions" ? edits : []));
    return indexOf(views.create({}).toolSections[0]);
  };
  const first = await indexIn({ limits });
  expect(await indexIn({ limits })).toBe(first);
  expect(await indexIn({ limits: { nameLength: 32 } })).not.toBe(first);
  expect(await indexIn({ limits }, [(tools) => tools])).not.toBe(first);
});

/** What `search_tools` finds among servers that are each given as descriptions by tool name. */
async function search(servers, query) {
  const lab = new Lab();
  const entries = Object.entries(servers).map(([server, descriptions]) => {
    const tools = Object.entries(descriptions).map(([name, description]) => ({
      name,
      description,
      inputSchema: { type: "object" },
    }));
    return [server, lab.puppet(server, { tools })];
  });
  const started = await lab.start({ servers: Object.fromEntries(entries), profiles: { default: { mode: "search" } } });
  await started.listed();
  const { result } = await (await started.host("modern")).call("search_tools", { query });
  return result.structuredContent.tools.map(({ name }) => name);
}

test("how rare a word is counts over all of a view's servers", async () => {
  const a = { one: "Handles invoices.", two: "Handles tickets." };
  const bestAmong = async (description) =>
    (await search({ a, b: { x: description, y: description } }, "invoices tickets"))[0];
  expect(await bestAmong("Many invoices.")).toBe("a__two");
  expect(await bestAmong("Many tickets.")).toBe("a__one");
});

test("a word's start finds it, after the word itself", async () => {
  const a = { long: "Lists repositories.", short: "Lists repos." };
  expect(await search({ a }, "repo")).toEqual(["a__short", "a__long"]);
});

test("a synonym finds a tool, after the word itself", async () => {
  const sources = [source("a", { one: "Lists a directory.", two: "Lists a folder.", three: "Lists a queue." })];
  const view = new Views({ limits: { nameLength: 64 } }, sources, () => []).create({});
  expect(await found(view, "folders")).toEqual(["a__two", "a__one"]);
});
