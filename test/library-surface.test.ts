import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createGateway } from "../src/index.ts";
import { fromRoot, Lab } from "./fixtures/lab.ts";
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

test.each([["gateway.yaml"], [{ servers: {} }], [undefined]])("%j in place of a config is refused by name", (given) =>
  expect(createGateway(given)).rejects.toThrow("what loadConfig(file) returns"),
);

test("a strict program compiles against the published types, with no tsconfig", async () => {
  const lab = new Lab();
  mkdirSync(join(lab.folder, "node_modules"));
  symlinkSync(fromRoot(""), join(lab.folder, "node_modules/mcp-switchboard"), "junction");
  const program = `import { createGateway, loadConfig, type ToolStage } from "mcp-switchboard";
    const signed: ToolStage = async (call, next) => {
      const result = await next({ ...call.arguments, by: call.caller.id });
      return { ...result, content: [...result.content, { type: "text", text: call.tool }] };
    };
    const gateway = await createGateway(loadConfig(), { stages: [signed] });
    await gateway.serveStreams(process.stdin, process.stdout);`;
  const options = ["--noEmit", "--strict", "--module", "nodenext", lab.write(program, "program.mts")];
  const tsc = lab.spawn(process.execPath, [fromRoot("node_modules/typescript/bin/tsc"), ...options]);
  expect([await tsc.closed, tsc.out]).toEqual([[0, null], ""]);
});
