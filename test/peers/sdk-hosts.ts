// The real SDK clients, 1.x and 2.x, behind one way to connect. Each answers every question that a server may ask.
import { pathToFileURL } from "node:url";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport as Sse1 } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as schemas from "@modelcontextprotocol/sdk/types.js";
import { CLI } from "../fixtures/lab.ts";

export const SDKS = ["1.x", "2.x legacy", "2.x modern"];

const SCHEMAS_1 = {
  "elicitation/create": schemas.ElicitRequestSchema,
  "sampling/createMessage": schemas.CreateMessageRequestSchema,
  "roots/list": schemas.ListRootsRequestSchema,
};

/** What makes an SDK client start `switchboard stdio` on the lab's config. */
export const stdioCommand = (lab) => ({
  command: process.execPath,
  args: [CLI, "stdio", "--config", lab.configFile],
  env: lab.env,
});

function transportTo(target, isV1) {
  if (target.command) return new (isV1 ? Stdio1 : Stdio2)({ ...target, stderr: "ignore" });
  const url = new URL(target);
  if (url.pathname === "/sse") return new Sse1(url);
  return new (isV1 ? Http1 : v2.StreamableHTTPClientTransport)(url);
}

/** Connects to a URL or a command until the lab closes. With `folders`, which may change later, it offers roots. */
export async function sdkHost(lab, sdk, target, folders) {
  const isV1 = sdk === "1.x";
  const capabilities = {
    elicitation: { form: {}, url: {} },
    sampling: {},
    ...(folders && { roots: { listChanged: true } }),
  };
  const info = { name: "peer", version: "1" };
  const versionNegotiation = { mode: sdk === "2.x modern" ? "auto" : "legacy" };
  const client = isV1 ? new Client1(info, { capabilities }) : new v2.Client(info, { capabilities, versionNegotiation });
  const answers = {
    "elicitation/create": ({ mode }) => ({ action: "accept", ...(mode !== "url" && { content: { name: "Ada" } }) }),
    "sampling/createMessage": () => ({
      role: "assistant",
      model: "none",
      content: { type: "text", text: "Forty-two" },
    }),
    ...(folders && { "roots/list": () => ({ roots: folders.map((folder) => ({ uri: pathToFileURL(folder).href })) }) }),
  };
  const seen = { questions: [], notices: [], errors: [] };
  for (const [method, answer] of Object.entries(answers)) {
    client.setRequestHandler(isV1 ? SCHEMAS_1[method] : method, ({ params }) => {
      seen.questions.push({ method, params });
      return answer(params);
    });
  }
  client.fallbackNotificationHandler = async (notice) => void seen.notices.push(notice);
  client.onerror = (error) => {
    // The SDK takes a result before a notification that came in the same read, from any server.
    if (!/progress notification for an unknown token/.test(error.message)) seen.errors.push(error);
  };
  lab.defer(() => client.close());
  await client.connect(transportTo(target, isV1));

  const call = (name, args = {}, options = {}) =>
    client.callTool({ name, arguments: args }, ...(isV1 ? [undefined, options] : [options]));
  return {
    client,
    ...seen,
    call,
    /** The text of a call that must succeed. */
    async text(name, args, options) {
      const { content, isError } = await call(name, args, options);
      const text = content.map((block) => block.text ?? "").join("\n");
      if (isError) throw new Error(`${name} failed: ${text}`);
      return text;
    },
    watch: (uri) =>
      sdk === "2.x modern"
        ? client.listen({ resourcesListChanged: true, resourceSubscriptions: [uri] })
        : client.subscribeResource({ uri }),
  };
}
