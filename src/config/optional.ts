// The code that only some configs need. Loading a config is synchronous, so it comes by `require`, which takes built
// files alone. None of these may import zod or yaml: the bundled command would then load a second copy.
import { createRequire } from "node:module";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../product.ts";

const load = createRequire(join(PACKAGE_ROOT, "dist", "src", "config", "optional.js"));

export const optional = {
  commandVariables: (): typeof import("./command-variables.ts") => load("./command-variables.js"),
  logins: (): typeof import("./logins.ts") => load("./logins.js"),
  rules: (): typeof import("./rules.ts") => load("./rules.js"),
  sandbox: (): typeof import("./sandbox/confine.ts") => load("./sandbox/confine.js"),
  scripts: (): typeof import("./scripts.ts") => load("./scripts.js"),
};
