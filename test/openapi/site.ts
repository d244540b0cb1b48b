// A stand-in for a REST API on loopback, and documents for it.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { parseDocument } from "../../src/plugins/openapi/document/parse.ts";
import { readApi } from "../../src/plugins/openapi/document/read-api.ts";

export const STRING = { type: "string" };
export const NOTHING_CONFIGURED = { header: [], query: [], cookie: [] };

/** `respond(request, response)` gives `[status, body, headers]`, or `false` to answer by itself. Default: `{}`. */
export async function site(lab, respond = () => {}) {
  const seen = [];
  const server = createServer(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const request = { method, url, headers, body: await buffer(incoming) };
    seen.push(request);
    const answer = respond(request, response) ?? [200, "{}"];
    if (answer) response.writeHead(answer[0], { "content-type": "application/json", ...answer[2] }).end(answer[1]);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  lab.defer(() => server.close().closeAllConnections());
  return { origin: `http://127.0.0.1:${server.address().port}`, seen };
}

export const documentOf = (paths, rest = {}) => ({ openapi: "3.0.3", paths, ...rest });
export const bodyOf = (type, schema, encoding) => ({ required: true, content: { [type]: { schema, encoding } } });

/** Reads a document in this thread. Each tool has its definition's members too. */
export function read(document, location = "file:///api.json", configured = NOTHING_CONFIGURED) {
  const bytes = Buffer.from(typeof document === "string" ? document : JSON.stringify(document));
  const api = readApi(parseDocument(bytes), { location, configured, nesting: 256 });
  return { ...api, tools: api.tools.map((tool) => ({ ...tool, ...JSON.parse(tool.definition) })) };
}
