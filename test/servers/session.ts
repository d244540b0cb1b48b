import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { expect, onTestFinished } from "vitest";
import { serveHttp } from "../../servers/runtime/serve-http.ts";
import type { weatherServer } from "../../servers/weather/server.ts";
import { type Behaviours, standIns } from "./stand-ins.ts";

/** A real client of a bundled server that runs in this process, with stand-ins for all its providers. */
export async function session(
  configure: typeof weatherServer,
  behaviours: Behaviours,
  settings: Record<string, string> = {},
  timeoutMs?: number,
) {
  const { env, requests } = await standIns(behaviours);
  const server = await serveHttp(configure({ ...env, ...settings }, timeoutMs), 0);
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(new URL(server.url)));
  onTestFinished(async () => {
    await client.close();
    server.close();
  });

  async function call(name: string, args: Record<string, unknown>) {
    const result = await client.callTool({ name, arguments: args });
    return { ...result, text: result.content.map((block) => (block.type === "text" ? block.text : "")).join("") };
  }

  return {
    client,
    env,
    requests,
    /** The structured content of a call that must succeed, and give the same as text. */
    async answer(name: string, args: Record<string, unknown>) {
      const { isError, text, structuredContent } = await call(name, args);
      expect(isError, text).toBeFalsy();
      const parsed = JSON.parse(text);
      expect(parsed).toEqual(structuredContent);
      return parsed;
    },
    /** The text of a call that must fail. */
    async failure(name: string, args: Record<string, unknown>) {
      const { isError, text } = await call(name, args);
      expect(isError, text).toBe(true);
      return text;
    },
  };
}
