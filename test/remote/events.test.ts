import fc from "fast-check";
import { expect, test } from "vitest";
import { readEvents } from "../../src/upstream/transports/event-stream.ts";

const line = fc.string({ unit: fc.constantFrom(..."a :{é\u2028€😀"), maxLength: 20 });
const events = fc.array(
  fc.record({
    id: fc.option(fc.stringMatching(/^\w{1,5}$/), { nil: undefined }),
    event: fc.constantFrom(undefined, "message", "endpoint"),
    data: fc.array(line, { minLength: 1, maxLength: 3 }).map((lines) => lines.join("\n")),
  }),
  { maxLength: 20 },
);
const cuts = fc.array(fc.nat());

function write(sent, lineEnd, start = "") {
  const lines = sent.flatMap(({ id, event, data }) => [
    ...data.split("\n").map((one) => `data: ${one}`),
    ": a comment",
    ...(id ? [`id: ${id}`] : []),
    ...(event ? [`event: ${event}`] : []),
    "",
  ]);
  return Buffer.from(start + lines.map((one) => one + lineEnd).join(""));
}

/** The stream stays open, as a host must not wait for its end to get an event. */
function read(bytes, at, maxBytes = Infinity) {
  const got = [];
  const bounds = { maxBytes, tooLarge: () => new Error("too large") };
  const reader = readEvents(bounds, { event: (one) => got.push(one), end() {} });
  const ends = [...new Set([...at.map((cut) => cut % (bytes.length + 1)), bytes.length])].sort((a, b) => a - b);
  for (const [index, end] of ends.entries()) reader.data(bytes.subarray(ends[index - 1] ?? 0, end));
  return got;
}

test.each(["\n", "\r\n", "\r"])("any split of a stream whose lines end in %j gives its events", (lineEnd) => {
  fc.assert(fc.property(events, cuts, (sent, at) => void expect(read(write(sent, lineEnd), at)).toEqual(sent)));
});

test("a byte order mark does not cost the first event, however it is split", () => {
  fc.assert(fc.property(events, cuts, (sent, at) => void expect(read(write(sent, "\n", "\ufeff"), at)).toEqual(sent)));
});

test("the size limit is for each event, however many come in one chunk", () => {
  fc.assert(fc.property(events, cuts, (sent, at) => void expect(read(write(sent, "\n"), at, 400)).toEqual(sent)));
  expect(() => read(write([{ data: "a".repeat(400) }], "\n"), [], 400)).toThrow("too large");
});

test.each(["\n", "\r\n", "\r"])("long data comes whole among short events whose lines end in %j", (lineEnd) => {
  const long = "é$&".repeat(20_000);
  const property = fc.property(
    events,
    cuts,
    fc.constantFrom(long, `a\n${long}`, `${long}\n${long}`),
    (few, at, data) => {
      const sent = [...few, { id: "7", event: "message", data }, ...few];
      expect(read(write(sent, lineEnd), at).map((one) => ({ ...one, data: String(one.data) }))).toEqual(sent);
    },
  );
  fc.assert(property, { numRuns: 20 });
});

test.each(["\n", "\r\n"])("a long line of data that ends in %j is not decoded", (lineEnd) => {
  const [{ data }] = read(write([{ event: "message", data: "a".repeat(200_000) }], lineEnd), [65_536, 131_072]);
  expect(Buffer.isBuffer(data)).toBe(true);
});
