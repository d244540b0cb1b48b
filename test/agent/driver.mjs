// Runs the built command against any MCP server: driver.mjs URL OPTIONS_AS_JSON [QUESTION]
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { agent } from "../../dist/src/cli/agent.js";
import { agentSchema } from "../../dist/src/config/agent.js";

const [url, options, question] = process.argv.slice(2);

async function connect() {
  const client = new Client({ name: "driver", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return { client, close: () => client.close().then(() => console.error("closed")) };
}

const context = { settings: agentSchema.parse({}), env: process.env, connect };
process.exitCode = await agent(question, JSON.parse(options), context).catch((error) => {
  console.error(error.message);
  return 1;
});
