import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** The installed package's folder. This file runs from `dist/src`, or from `src` under the tests. */
export const PACKAGE_ROOT = dirname(dirname(fileURLToPath(import.meta.url))).replace(/[\\/]dist$/, "");

export const PRODUCT: { name: string; version: string } = {
  name: "switchboard",
  version: JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")).version,
};
