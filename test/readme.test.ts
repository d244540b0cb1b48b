import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { loadConfig } from "../src/config/load.ts";
import { CLI, fromRoot, Lab, until } from "./fixtures/lab.ts";
import { wikipediaReply, wttrReply } from "./servers/replies.ts";
import { standIns } from "./servers/stand-ins.ts";

const read = (file) => readFileSync(fromRoot(file), "utf8");
const readme = read("README.md");
const { scripts, engines } = JSON.parse(read("package.json"));

test("the README's Node version, command and address are the package's", () => {
  const [, older, newer] = /^\^(\S+) \|\| >=(\S+)$/.exec(engines.node) ?? [];
  expect(readme).toContain(`Node ${older}+ or ${newer}+`);
  const [node, program, command] = scripts.start.split(" ");
  expect([node, fromRoot(program), command]).toEqual(["node", CLI, "serve"]);
  const { host, port } = loadConfig(new Lab().write(read("gateway.yaml")), {}).listen;
  expect(readme).toContain(`serves http://${host}:${port}/mcp`);
});

test("a clone's config serves the tools that the README names, with no key, and then searches only Wikipedia", async () => {
  const { env, requests } = await standIns({ WTTR: [200, wttrReply()], WIKIPEDIA: [200, wikipediaReply] });
  const served = await new Lab().serve(read("gateway.yaml"), env);
  const host = await served.host("legacy");
  await expect.poll(() => host.names()).toEqual(readme.match(/\b(weather|search)__\w+/g));
  await until(() => served.out.includes(`Dashboard: ${served.origin}/#token=`));

  const answer = async (name, args) => (await host.call(name, args)).result.structuredContent;
  for (const name of ["weather__get_weather", "weather__get_forecast"])
    expect(await answer(name, { city: "Mumbai" })).toMatchObject({ location: "Mumbai, India" });
  expect(await answer("search__web_search", { query: "rock" })).toMatchObject({ source: "Wikipedia" });
  expect(requests.SERPER).toEqual([]);
});
