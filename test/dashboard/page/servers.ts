// The servers behind the page's tests.
import { once } from "node:events";
import { createServer, request } from "node:http";

export const HTML = '<img src=x onerror="document.title=1"><b>bold</b>';

export const TOOLS = [
  "act",
  { name: "look", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } },
  {
    name: "book",
    description: "Reserves a table at a café.",
    inputSchema: {
      type: "object",
      required: ["guest"],
      $defs: { area: { enum: ["inside", "terrace"] } },
      properties: {
        guest: { type: "string" },
        id: { anyOf: [{ type: "integer" }, { type: "null" }] },
        area: { $ref: "#/$defs/area" },
        vegan: { type: "boolean" },
        wishes: { type: "array" },
        note: { type: "string" },
      },
    },
  },
  {
    name: HTML,
    title: HTML,
    description: `marked up ${HTML}`,
    inputSchema: {
      type: "object",
      properties: { [HTML]: { description: HTML, enum: [HTML] }, steps: { type: "array" } },
    },
  },
];

const tool = (name, description, properties = {}, more = {}) => ({
  name,
  description,
  inputSchema: { type: "object", properties, ...more },
});

const address = {
  type: "object",
  required: ["city"],
  properties: { city: { type: "string" }, next: { $ref: "#/$defs/address" } },
};

const MANY = [
  ...Array.from({ length: 573 }, (_, n) => tool(`other_${n}`, n < 9 ? "May read a log file, too." : "Idle.")),
  tool("read_file", "Gives what a file holds."),
  tool("pdf_merge", "Joins PDF documents."),
  tool("pick", "Takes an id.", { id: { enum: [1, "LONG"] } }),
  tool("save", "Saves.", { path: { type: "string" }, size: { type: "integer" } }),
  tool(
    "ship",
    "Ships.",
    {
      speed: { anyOf: [{ const: "slow" }, { const: "fast", title: "Express" }], default: "slow" },
      size: { anyOf: [{ type: "string" }, { type: "array" }], default: "auto" },
      to: { $ref: "#/$defs/address" },
      from: { $ref: "#/$defs/address" },
    },
    { $defs: { address } },
  ),
];

/** A server of 578 tools. Its list is text, as no JavaScript number holds its longest. */
export const manyTools = (lab) =>
  lab.puppet("many", {
    answers: { "tools/list": `"result":${JSON.stringify({ tools: MANY }).replace('"LONG"', "9007199254740993")}` },
  });

/** A remote server that answers with `status` while that is set: to everything, or with `onlyCalls` to tool calls. */
export async function flakyRemote(lab) {
  const { url } = await lab.remotePuppet("remote", { era: "modern" });
  const remote = { url, status: 0, onlyCalls: false };
  const front = createServer((incoming, response) => {
    const { method, headers } = incoming;
    if (remote.status && (!remote.onlyCalls || headers["mcp-method"] === "tools/call"))
      return void response.writeHead(remote.status).end(`out of order: ${incoming.url}`);
    const passed = request(url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(passed.on("error", () => response.destroy()));
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  lab.defer(() => front.close().closeAllConnections());
  return Object.assign(remote, { url: `http://127.0.0.1:${front.address().port}/mcp` });
}

const text = { type: "string" };
const branch = (kind, properties) => ({
  type: "object",
  properties: { kind: { const: kind }, ...properties },
  required: ["kind", ...Object.keys(properties)],
});

const SHAPES = [
  tool("fetch", "Has a union.", undefined, { oneOf: [branch("file", { path: text }), branch("web", { url: text })] }),
  tool("merge", "Has parts.", undefined, {
    $defs: {
      named: { properties: { name: text }, required: ["name"] },
      loop: { anyOf: Array(50).fill({ $ref: "#" }) },
    },
    allOf: [{ $ref: "#/$defs/named" }, { properties: { count: { type: "integer" } } }, { $ref: "#/$defs/loop" }],
  }),
  tool("write", "Writes.", { content: text, path: { ...text, minLength: 1 } }, { required: ["content", "path"] }),
  tool("quote", "Gives a price.", {
    ticker: { type: ["string", "number"] },
    share: { type: "number" },
    lot: { type: "integer" },
  }),
];

/** The config for the tests that run on each kind of screen. */
export const smallConfig = (lab) => ({
  servers: {
    a: lab.puppet("a", { era: "modern", tools: [...TOOLS.slice(0, 3), ...SHAPES] }),
    gone: { ...lab.puppet("gone"), labels: ["private", "untrusted"] },
    mute: { ...lab.puppet("mute", { ignores: ["tools/call"] }), timeout: "2s" },
    team: {
      scripts: {
        fails: { description: "Fails.", uses: ["a__act"], code: `await tools.a__act(${JSON.stringify(FAILING)})` },
        asks: { description: "Asks.", uses: ["a__*"], code: "await tools.a__act({ ask: 1 }); await tools.a__look()" },
      },
    },
  },
  profiles: { own: { servers: ["a"] } },
  rules: [
    { tools: ["a__act"], when: "has(args.risky)", action: "ask", approver: "admin", message: "It is risky." },
    { tools: ["a__act"], when: "has(args.ask)", action: "ask" },
    { tools: ["a__act"], when: 'has(args.leak) && "private" in seen', action: "deny" },
  ],
});

const FAILING = { steps: [{ raw: '"error":{"code":7,"message":"Error: no disk\\n    at save (a.js:1)"}' }] };
