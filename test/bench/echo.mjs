// A server that does as little as it can, so that a measurement shows what stands in front of it.
// Usage: node echo.mjs '{"era": "legacy", "tools": 2, "port": 0}'. Without `port` it speaks stdio.
import { createServer } from "node:http";

const { era = "legacy", tools: toolCount = 2, readOnly, port } = JSON.parse(process.argv[2] ?? "{}");
const VERBS = ["list", "create", "update", "search", "export", "archive", "compare"];
const NOUNS = [
  "invoices",
  "tickets",
  "branches",
  "calendars",
  "documents",
  "alerts",
  "customers",
  "images",
  "routes",
  "builds",
  "orders",
];

const tools = Array.from({ length: toolCount }, (_, n) => ({
  name: ["echo", "cached"][n] ?? `${VERBS[n % 7]}_${NOUNS[n % 11]}_${n}`,
  description: `Use this to ${VERBS[n % 7]} the ${NOUNS[n % 11]} of a project, filtered by owner, label or date, one page at a time.`,
  annotations: readOnly && { readOnlyHint: true },
  inputSchema: {
    type: "object",
    properties: { text: { type: "string", description: "What to send back." }, large: { type: "boolean" } },
  },
}));
const capabilities = { tools: {} };
// About 1 MB, with the quotes and line breaks of a real file.
const LARGE = 'const line = "a line of some source file";  // and its comment\n'.repeat(16_000);
const methods = {
  ...(era === "modern"
    ? { "server/discover": () => ({ supportedVersions: ["2026-07-28"], capabilities }) }
    : {
        initialize: ({ protocolVersion }) => ({
          protocolVersion,
          capabilities,
          serverInfo: { name: "echo", version: "1" },
        }),
        ping: () => ({}),
      }),
  "tools/list": () => ({ tools }),
  "tools/call": ({ arguments: { text, large, add, repeat = 1 } }) => {
    if (add) addTool(add);
    return { content: [{ type: "text", text: large ? text + LARGE : text.repeat(repeat) }] };
  },
};

function addTool(name) {
  tools.push({ ...tools[0], name });
  console.log(JSON.stringify({ jsonrpc: "2.0", method: "notifications/tools/list_changed" }));
}

function answer(line) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return "";
  // A call that is held says that it has arrived, and is never answered.
  if (params?.arguments?.hold) {
    const progress = { progressToken: params._meta.progressToken, progress: 1 };
    return `${JSON.stringify({ jsonrpc: "2.0", method: "notifications/progress", params: progress })}\n`;
  }
  const result = methods[method]?.(params);
  if (result && era === "modern") result.resultType = "complete";
  return `${JSON.stringify({ jsonrpc: "2.0", id, result, error: result ? undefined : { code: -32601, message: "Method not found" } })}\n`;
}

if (port === undefined) {
  let rest = "";
  process.stdin.setEncoding("utf8").on("data", (chunk) => {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop();
    process.stdout.write(lines.map(answer).join(""));
  });
} else {
  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    let body = "";
    request.setEncoding("utf8").on("data", (chunk) => {
      body += chunk;
    });
    request.on("end", () => {
      const text = body && answer(body);
      const status = text ? 200 : body ? 202 : 405;
      response
        .writeHead(status, { "content-type": "application/json", "content-length": Buffer.byteLength(text) })
        .end(text);
    });
  });
  server.listen(port, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
}
