import fc from "fast-check";
import { expect, test } from "vitest";
import { UriRouter } from "../../src/catalog/uris.ts";

// Few pieces, so that servers' URIs and templates collide, overlap and imitate markers often.
const scheme = fc.constantFrom("", "file:", "file://", "file:///", "ui://", "urn:");
const PIECES = ["x", "y", "/", ".txt", "?q=$&", "a.via-switchboard/"];
const text = (pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 3 }).map((parts) => parts.join(""));
const uri = fc.tuple(scheme, text(PIECES)).map((parts) => parts.join(""));
const template = fc.tuple(scheme, text([...PIECES, "{v}", "{+v}"])).map((parts) => parts.join(""));
const offer = fc.record({
  resources: fc.array(uri, { maxLength: 3 }),
  templates: fc.array(template, { maxLength: 2 }),
});
const catalog = fc.tuple(offer, offer, offer).map((offers) => {
  const defined = (ids) => ids.map((id) => ({ id }));
  const members = offers.map(({ resources, templates }, at) => ({
    source: { name: ["a", "My Server", "my server"][at] },
    listing: { lists: { resources: defined(resources), resourceTemplates: defined(templates), skills: [] } },
  }));
  return { members, router: new UriRouter(members) };
});

test("whatever servers list, any URI that one issues resolves back to it and keeps its scheme", () => {
  const property = fc.property(catalog, uri, ({ members, router }, unlisted) => {
    for (const { source, listing } of members) {
      for (const own of [unlisted, ...listing.lists.resources.map(({ id }) => id)]) {
        const exposed = router.expose(source, own);
        expect(router.find(exposed)).toEqual([{ source, uri: own }]);
        expect(/^\w+:/.exec(exposed)?.[0]).toBe(/^\w+:/.exec(own)?.[0]);
      }
    }
  });
  fc.assert(property, { numRuns: 500 });
});

test("whatever servers list, a template's expansion resolves back to its server", () => {
  const property = fc.property(catalog, fc.constantFrom("", "x", "y/x.txt", "/y"), ({ members, router }, value) => {
    const expand = (one) => one.replace(/\{\+?v\}/g, value);
    for (const { source, listing } of members) {
      for (const { id } of listing.lists.resourceTemplates)
        expect(router.find(expand(router.exposeTemplate(source, id)))).toEqual([{ source, uri: expand(id) }]);
    }
  });
  fc.assert(property, { numRuns: 500 });
});
