import { serve } from "@hono/node-server";
import {
  createMcpHandler,
  hostHeaderValidationResponse,
  localhostAllowedHostnames,
  localhostAllowedOrigins,
  type McpServer,
  originValidationResponse,
} from "@modelcontextprotocol/server";

const LOOPBACK = "127.0.0.1";

/** Serves both protocol eras at `/mcp`. Host and Origin are checked so that no web page can spend the user's keys. */
export function serveHttp(createServer: () => McpServer, port: number): Promise<{ url: string; close(): void }> {
  const mcp = createMcpHandler(createServer);
  const fetch = (request: Request): Response | Promise<Response> =>
    hostHeaderValidationResponse(request, localhostAllowedHostnames()) ??
    originValidationResponse(request, localhostAllowedOrigins()) ??
    (new URL(request.url).pathname === "/mcp"
      ? mcp.fetch(request)
      : new Response("MCP is served at /mcp\n", { status: 404 }));

  return new Promise((resolve, reject) => {
    const server = serve({ fetch, port, hostname: LOOPBACK }, (address) =>
      resolve({ url: `http://${LOOPBACK}:${address.port}/mcp`, close: () => server.close() }),
    );
    server.once("error", (error: NodeJS.ErrnoException) =>
      reject(error.code === "EADDRINUSE" ? new Error(`port ${port} is in use; choose another with --port`) : error),
    );
  });
}
