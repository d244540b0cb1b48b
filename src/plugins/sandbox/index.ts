// Runs a server's program where it sees only what the config names.

import { requireBuilt } from "../../lib/lazy.ts";
import type { Fields, Manifest } from "../../plugin.ts";
import type { Sandbox } from "./confine.ts";

const keys = ({ z, flag, strings, switchable }: Fields) => {
  const settings = z.strictObject({
    read: strings.default([]).describe("Folders and files that it may read."),
    write: strings.default([]).describe("Folders and files that it may read and change."),
    hide: strings
      .default([])
      .describe("Names or globs of files and folders that it cannot see in those, at any depth."),
    network: z
      .union([flag, z.array(z.string())], { error: "expected true, false or a list of hosts" })
      .default(false)
      .describe("The hosts that it may reach, as `name`, `*.name` or `name:port`. `true` is the whole network."),
  });
  const sandbox = switchable(settings, "expected true, or { read, write, hide, network }")
    .optional()
    .describe("Runs the program in a sandbox, where it sees only what it needs to start and what is named here.");
  return { server: { sandbox } };
};

declare module "../../plugin.ts" {
  interface ConfigKeys {
    sandbox: ReturnType<typeof keys>;
  }
  interface PluginSettings {
    confinement?: Sandbox;
  }
}

const manifest: Manifest = {
  name: "sandbox",
  keys,
  configure(config, source, loading) {
    if (loading.servers.some(({ sandbox }) => sandbox))
      requireBuilt<typeof import("./confine.ts")>("sandbox/confine").confine(config, source, loading);
  },
  isUsed: ({ servers }) => servers.some(({ sandbox }) => sandbox),
  load: () => import("./setup.ts"),
};

export default manifest;
