import type { Manifest } from "../../plugin.ts";

const manifest: Manifest = {
  name: "npx",
  // The second argument is for Windows's `cmd /c npx`.
  isUsed: ({ servers }) =>
    servers.some(
      ({ launch }) =>
        launch.kind === "process" &&
        [launch.command, launch.args[1] ?? ""].some((word) => /(^|[\\/])npx(\.cmd)?$/i.test(word)),
    ),
  load: () => import("./setup.ts"),
};

export default manifest;
