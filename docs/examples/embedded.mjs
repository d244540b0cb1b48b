// The gateway inside your own program, with an SDK client to use it.
// Usage: node embedded.mjs [CITY]
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { createGateway, loadConfig } from "mcp-switchboard";

const gateway = await createGateway(loadConfig());
const client = new Client({ name: "embedded-example", version: "1.0.0" });
try {
  const url = await gateway.listen({ port: 0 });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));

  const { tools } = await client.listTools();
  console.log(`Tools: ${tools.map(({ name }) => name).join(", ")}`);

  const city = process.argv[2] ?? "Mumbai";
  const result = await client.callTool({ name: "weather__get_weather", arguments: { city } });
  if (result.isError) {
    console.error(result.content[0].text);
    process.exitCode = 1;
  } else {
    const { location, temperature, condition } = result.structuredContent;
    console.log(`${location}: ${temperature}, ${condition}`);
  }
} finally {
  await client.close();
  await gateway.close();
}
