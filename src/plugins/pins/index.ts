// Withholds the tools and skills that are new or changed since their server was pinned.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { requireBuilt } from "../../lib/lazy.ts";
import type { Manifest } from "../../plugin.ts";
import type { Pins } from "./lock.ts";

declare module "../../plugin.ts" {
  interface PluginSettings {
    /** The server's tools and skills as `gateway.lock` has them, if it is pinned. */
    pins?: Pins;
    /** Why the server offers nothing, if the lock is the cause. */
    withheld?: string;
  }
}

const loadLock = (): typeof import("./lock.ts") => requireBuilt("pins/lock");

const manifest: Manifest = {
  name: "pins",
  configure(config, _source, { servers, ownFiles }) {
    // A bridge takes only a key from its folder. A lock there is about another config's servers.
    if (config.isBridge) return;
    const file = join(config.folder, "gateway.lock");
    ownFiles.push(file);
    config.inputs.push(file);
    if (existsSync(file)) loadLock().applyLock(file, config, servers);
  },
  forget: (server, folder, write) => loadLock().dropPins(join(folder, "gateway.lock"), server, write),
  check: async () => import("./pins.ts"),
  commands: [
    {
      name: "pin",
      description: "record the servers' tool definitions in gateway.lock, and show what changed",
      group: "Set up",
      order: 3,
      arguments: { "[servers...]": "default: all" },
      options: {
        "--check": "only show the difference; exits 1 if there is one",
        "--claims <claims>": "a person's claims as name=value or JSON, for servers that use ${caller:claims.NAME}",
      },
      load: async () => (await import("./command.ts")).pin,
    },
  ],
  isUsed: ({ servers }) => servers.some(({ pins }) => pins),
  load: () => import("./setup.ts"),
};

export default manifest;
