import { expect, test } from "vitest";
import { createGateway } from "../src/index.ts";
import { Lab } from "./fixtures/lab.ts";
import { WireHost } from "./fixtures/wire-host.ts";

test("createGateway gives its four methods and nothing else, and they work on their own", async () => {
  const lab = new Lab();
  const gateway = await createGateway(lab.load({ servers: {} }), { log() {} });
  const { listen, close } = gateway;
  lab.defer(() => gateway.close());
  expect(Reflect.ownKeys(gateway).sort()).toEqual(["close", "listen", "reload", "serveStreams"]);
  expect(Object.getPrototypeOf(gateway)).toBe(Object.prototype);
  expect(await new WireHost(await listen({ port: 0 })).names()).toEqual([]);
  await close();
});
