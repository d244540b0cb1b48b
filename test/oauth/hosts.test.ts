import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { expect, test } from "vitest";
import { hostMemory } from "../fixtures/host-memory.ts";
import { signIn, startIdentityProvider } from "../fixtures/identity-provider.ts";
import { Lab } from "../fixtures/lab.ts";

test("the SDK's client finds the provider from the gateway's refusal, and calls its profile's tool with the token", async () => {
  const lab = new Lab();
  const provider = await startIdentityProvider(lab, { claims: { groups: ["readers"] } });
  const config = { servers: { a: lab.puppet("a") }, profiles: { readers: { readOnly: true } } };
  const gateway = await lab.start(config);
  const jwt = { issuer: provider.issuer, audience: gateway.url, scopes: ["tools"], profileClaim: "groups" };
  await gateway.reload({ ...config, auth: { jwt } });

  for (const url of [gateway.url, `${gateway.url}/readers`]) {
    const authProvider = hostMemory();
    const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
    const client = new Client({ name: "host", version: "1" });
    const refused = transport();
    await expect(client.connect(refused)).rejects.toThrow(UnauthorizedError);
    expect(authProvider.kept.address.origin).toBe(provider.issuer);
    await refused.finishAuth((await signIn(authProvider.kept.address)).searchParams);

    await client.connect(transport());
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["a__look"]);
    expect(JSON.stringify(await client.callTool({ name: "a__look", arguments: { n: 1 } }))).toContain("look");
    expect(lab.received("a", "tools/call").at(-1).text).not.toContain(authProvider.kept.tokens.access_token);
    await client.close();
  }
  expect(lab.received("a", "tools/call")).toHaveLength(2);
});
