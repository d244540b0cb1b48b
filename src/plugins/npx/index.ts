import type { Manifest } from "../../plugin.ts";
import { asNpx } from "./launch.ts";

const manifest: Manifest = {
  name: "npx",
  isUsed: ({ servers }) => servers.some(asNpx),
  load: () => import("./setup.ts"),
};

export default manifest;
