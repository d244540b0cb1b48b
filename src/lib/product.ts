import { readFileSync } from "node:fs";
import { join } from "node:path";

/** The installed package's folder. This file runs from a bundle in `dist/bin`, and in tests from a `src/lib`. */
export const PACKAGE_ROOT = import.meta.dirname.replace(
  /[\\/](dist[\\/]bin([\\/][\w-]+)?|(dist[\\/])?src[\\/]lib)$/,
  "",
);

/** The bundle of a thread or process, by its name in scripts/bundle.mjs. */
export const programFile = (name: string): string => join(PACKAGE_ROOT, "dist", "bin", name, "main.js");

export const PRODUCT: { name: string; version: string } = {
  name: "switchboard",
  version: JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")).version,
};
