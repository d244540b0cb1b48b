// Gives all of a user's gateways one process of a server.

import type { Fields, Manifest, ServerSettings } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";

const keys = ({ flag }: Fields) => ({
  server: {
    share: flag.optional().describe("Runs one process for all of this user's gateways that start the server alike."),
  },
});

declare module "../../plugin.ts" {
  interface ConfigKeys {
    share: ReturnType<typeof keys>;
  }
}

function mistakeIn({ launch, isolation = "shared", roots, callerVariables }: ServerSettings): string | undefined {
  if (launch.kind !== "process") return "needs a command, as only a process can be shared";
  if (isolation !== "shared") return `cannot go with isolation: ${isolation}, which gives each a process of its own`;
  if (roots === "host") return "cannot go with roots: host, or one host's folders would be open to all";
  return callerVariables.length > 0 ? "cannot go with a caller's variables, which need a process for each" : undefined;
}

const manifest: Manifest = {
  name: "share",
  keys,
  configure(_config, source, { servers }) {
    for (const server of servers.filter(({ share }) => share)) {
      const message = mistakeIn(server);
      if (message) source.fail([{ path: ["servers", server.name, "share"], message }]);
      server.isolation = "shared";
      server.fingerprint = digest(`${server.fingerprint} shared`);
    }
  },
  commands: [
    {
      name: "hold",
      description: "hold a shared server for the gateways that use it",
      group: "Serve",
      order: 0,
      isHidden: true,
      load: async () => (await import("./holder.ts")).hold,
    },
  ],
  isUsed: ({ servers }) => servers.some(({ share }) => share),
  load: () => import("./setup.ts"),
};

export default manifest;
