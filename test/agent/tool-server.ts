import { once } from "node:events";
import { serve } from "@hono/node-server";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";

export const text = (words) => ({ content: [{ type: "text", text: words }] });

/** A read-only tool; `run(arguments, signal)` gives its result. */
export const reader = (name, run, more = {}) => ({
  name,
  inputSchema: { type: "object" },
  annotations: { readOnlyHint: true },
  run,
  ...more,
});

export const weather = reader("get_weather", ({ city }) => text(`${city}: 31 °C`));
export const save = { name: "save", inputSchema: { type: "object" }, run: () => text("saved") };

/** An SDK server over HTTP that lists `tools` just as they are written, a hundred to a page. */
export async function toolServer(tools) {
  const received = [];
  const handler = createMcpHandler(() => {
    const server = new Server(
      { name: "tools", version: "1" },
      { capabilities: { tools: {} }, instructions: "Use °C." },
    );
    server.setRequestHandler("tools/list", ({ params }) => {
      const start = Number(params?.cursor ?? 0);
      const page = tools.slice(start, start + 100).map(({ run, ...tool }) => tool);
      return { tools: page, nextCursor: start + 100 < tools.length ? String(start + 100) : undefined };
    });
    server.setRequestHandler("tools/call", ({ params }, context) => {
      received.push(params.name);
      return tools.find(({ name }) => name === params.name).run(params.arguments, context.mcpReq.signal);
    });
    return server;
  });
  const http = serve({ fetch: handler.fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  await once(http, "listening");
  const close = () => {
    http.close();
    http.closeAllConnections();
  };
  return { url: `http://127.0.0.1:${http.address().port}/mcp`, received, close };
}
