import { expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

test("a child is told where things are, and inheritEnv adds neither .env nor the gateway's keys", async () => {
  const lab = new Lab();
  lab.write("AWS_FROM_FILE=1\n", ".env");
  const places = { DOCKER_HOST: "unix:///made-up.sock", LC_TIME: "C", TZ: "UTC", XDG_CACHE_HOME: lab.folder };
  const keys = { AWS_SIGNING: "sixteen-characters-or-more", AWS_COPY: "Bearer sixteen-characters-or-more" };
  const servers = {
    plain: lab.puppet("plain"),
    wide: { ...lab.puppet("wide"), inheritEnv: ["AWS_*", "SWITCH*"], env: { AWS_REGION: "own" } },
  };
  const env = { ...places, ...keys, AWS_PROFILE: "work", AWS_REGION: "outer", OTHER: "1" };
  const host = await (await lab.start({ servers, secret: "${AWS_SIGNING}" }, env)).host("modern");
  const envOf = async (name) => report(await host.call(`${name}__act`, { steps: [{ env: true }] })).env;
  const usual = { ...places, PATH: lab.env.PATH, HOME: lab.folder };
  expect(await envOf("plain")).toEqual(usual);
  expect(await envOf("wide")).toEqual({ ...usual, AWS_PROFILE: "work", AWS_REGION: "own" });
});
