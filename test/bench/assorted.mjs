// A legacy stdio server with results of several shapes and any size, a tool that runs as a task, and a skill.
import { createInterface } from "node:readline";

const [toolCount = 0] = process.argv.slice(2).map(Number);
const many = (bytes, each, make) => Array.from({ length: Math.ceil(bytes / each) }, (_, n) => make(n));
const text = (said) => ({ content: [{ type: "text", text: said }] });
const link = (uri) => ({ type: "resource_link", uri, name: "A document", mimeType: "text/plain" });

export const rowsOf = (bytes) =>
  many(bytes, 100, (n) => ({
    id: n,
    title: `Order ${n} of the shop`,
    price: n / 4,
    open: n % 3 === 0,
    tags: ["a", "b"],
  }));

export const SHAPES = {
  text: (bytes) => text(many(bytes, 50, (n) => `Line ${n} of a "café" menu, at C:\\menus\\today\n`).join("")),
  rows: (bytes) => text(JSON.stringify(rowsOf(bytes))),
  fraction: (bytes) => text(JSON.stringify([...rowsOf(bytes), { price: 0.1 + 0.2, id: "12345678901234567890" }])),
  bigint: (bytes) => text(JSON.stringify(rowsOf(bytes)).replace('"id":0', '"id":12345678901234567890')),
  structured: (bytes) => ({ content: [], structuredContent: { rows: rowsOf(bytes) } }),
  links: (bytes) => ({ content: many(bytes, 100, (n) => link(`file:///documents/${n}.txt`)) }),
  web: (bytes) => ({ content: many(bytes, 100, (n) => link(`https://example.com/${n}`)) }),
};

const made = new Map();
function resultFor({ shape = "text", bytes = 1 }) {
  if (!made.has(shape + bytes)) made.set(shape + bytes, SHAPES[shape](bytes));
  return made.get(shape + bytes);
}

const WORDS = "list create search export invoices tickets branches calendars owner label date page project".split(" ");
const prose = (seed, length) => Array.from({ length }, (_, n) => WORDS[(seed * 7 + n * n) % WORDS.length]).join(" ");
const tool = (name, seed = 0) => ({
  name,
  description: prose(seed, 50),
  inputSchema: { type: "object", properties: { text: { type: "string", description: prose(seed + 1, 20) } } },
});
const skill = {
  uri: "skill://menu/SKILL.md",
  frontmatter: { name: "menu", description: "Reads a menu." },
  resources: "dynamic",
};
const capabilities = {
  tools: {},
  resources: {},
  tasks: { requests: { tools: { call: {} } } },
  extensions: { "io.modelcontextprotocol/skills": {} },
};
const methods = {
  initialize: () => ({ protocolVersion: "2025-11-25", capabilities, serverInfo: { name: "assorted", version: "1" } }),
  "tools/list": () => ({
    tools: [
      tool("give"),
      { ...tool("task"), execution: { taskSupport: "required" } },
      ...many(toolCount, 1, (n) => tool(`${WORDS[n % 4]}_${WORDS[4 + (n % 9)]}_${n}`, n)),
    ],
  }),
  "tools/call": ({ task, arguments: { shape, bytes } }) =>
    task ? { task: { taskId: `${shape} ${bytes}`, status: "working" } } : resultFor({ shape, bytes }),
  "tasks/result": ({ taskId }) => resultFor({ shape: taskId.split(" ")[0], bytes: Number(taskId.split(" ")[1]) }),
  "resources/list": () => ({ resources: [] }),
  "resources/templates/list": () => ({ resourceTemplates: [] }),
  "resources/read": ({ uri }) => ({
    contents: [{ uri, text: resultFor({ bytes: Number(uri.split("/").at(-1)) }).content[0].text }],
  }),
  "skills/list": () => ({ skills: [skill] }),
  "skills/get": () => ({ skill }),
};

if (process.argv[1] === import.meta.filename)
  createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const result = methods[method]?.(params);
    const error = result ? undefined : { code: -32601, message: "Method not found" };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result, error }));
  });
