import { parseArgs } from "node:util";
import type { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Env } from "./settings.ts";

/** Runs a bundled server as this process: on stdio, or with `--port` on HTTP. */
export async function launch(name: string, configure: (env: Env) => () => McpServer): Promise<void> {
  try {
    const { values } = parseArgs({ options: { port: { type: "string" }, help: { type: "boolean", short: "h" } } });
    if (values.help) {
      console.log(`The ${name} MCP server. Serves stdio, or with --port N, http://127.0.0.1:N/mcp.`);
      return;
    }
    const createServer = configure(process.env);
    if (values.port === undefined) {
      serveStdio(createServer);
      // A connection that is still being opened cannot be aborted, and would keep the process alive.
      process.stdin.once("end", () => setTimeout(() => process.exit(), 500).unref());
      return;
    }
    const port = portNumber(values.port);
    const { serveHttp } = await import("./serve-http.ts");
    const { url } = await serveHttp(createServer, port);
    console.error(`${name}: serving ${url}`);
  } catch (error) {
    console.error(`${name}: ${error instanceof Error ? error.message : error}`);
    process.exitCode = 1;
  }
}

function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new Error("--port must be a number from 0 to 65535");
  return Number(text);
}
