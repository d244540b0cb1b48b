// The protocol's own reference servers, as `servers` entries.
import { pathToFileURL } from "node:url";
import { fromRoot, until } from "../fixtures/lab.ts";

const script = (name) => fromRoot(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

export const everything = { command: process.execPath, args: [script("everything")] };
export const filesystem = (...folders) => ({ command: process.execPath, args: [script("filesystem"), ...folders] });

/** Runs server-everything on its own `streamableHttp` or `sse` transport, and gives its URL. */
export async function remoteEverything(lab, transport) {
  const preload = pathToFileURL(fromRoot("test/peers/loopback-only.mjs")).href;
  const child = lab.spawn(process.execPath, ["--import", preload, script("everything"), transport]);
  const [, port] = await until(() => /^loopback port (\d+)\n/m.exec(child.out));
  return `http://127.0.0.1:${port}/${transport === "sse" ? "sse" : "mcp"}`;
}
