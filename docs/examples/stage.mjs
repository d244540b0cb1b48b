// A stage of your own: it refuses one city, and says how long each call took.
// Usage: node stage.mjs [CITY]
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { createGateway, loadConfig } from "mcp-switchboard";

async function timed(call, next) {
  if (call.arguments.city === "Atlantis") throw new Error("Atlantis has no weather.");
  const startedAt = Date.now();
  const result = await next();
  result.content.push({ type: "text", text: `${call.tool} took ${Date.now() - startedAt} ms` });
  return result;
}

const gateway = await createGateway(loadConfig(), { stages: [timed] });
const client = new Client({ name: "stage-example", version: "1.0.0" });
try {
  await client.connect(new StreamableHTTPClientTransport(new URL(await gateway.listen({ port: 0 }))));
  for (const city of [process.argv[2] ?? "Mumbai", "Atlantis"]) {
    const { content } = await client.callTool({ name: "weather__get_weather", arguments: { city } });
    console.log(`${city}: ${content.at(-1).text}`);
  }
} finally {
  await client.close();
  await gateway.close();
}
