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

/** A remote server that answers with `status` while that is set. */
export async function flakyRemote(lab) {
  const { url } = await lab.remotePuppet("remote", { era: "modern" });
  const remote = { url, status: 0 };
  const front = createServer((incoming, response) => {
    if (remote.status) return void response.writeHead(remote.status).end("out of order");
    const { method, headers } = incoming;
    const passed = request(url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(passed.on("error", () => response.destroy()));
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  lab.defer(() => front.close().closeAllConnections());
  return Object.assign(remote, { url: `http://127.0.0.1:${front.address().port}/mcp` });
}
