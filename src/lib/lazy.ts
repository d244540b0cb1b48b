// Loads code only when it is needed, so that a plain config starts quickly.

import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { devNull } from "node:os";
import { join } from "node:path";
import { PACKAGE_ROOT } from "./product.ts";

/** Node reads a module's imports side by side, and each takes a descriptor. */
const SPARE_DESCRIPTORS = 64;

function requireDescriptors(count: number): void {
  const opened: number[] = [];
  try {
    while (opened.length < count) opened.push(openSync(devNull, "r"));
  } catch (error) {
    // Any other failure, such as a sandbox with no null device, says nothing about descriptors.
    if (error instanceof Error && "code" in error && (error.code === "EMFILE" || error.code === "ENFILE")) throw error;
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}

/**
 * Loads code at first use, and again after a failure. Node remembers a failed `import()` for good,
 * so none is begun while the process is short of file descriptors. A large library needs more `descriptors`.
 *
 * @example const loadRoutes = lazy(() => import("./routes.ts"));
 */
export function lazy<T>(load: () => Promise<T>, descriptors = SPARE_DESCRIPTORS): () => Promise<T> {
  let loading: Promise<T> | undefined;
  const attempt = async (): Promise<T> => {
    requireDescriptors(descriptors);
    return load();
  };
  return () => {
    loading ??= attempt().catch((error) => {
      loading = undefined;
      throw error;
    });
    return loading;
  };
}

const require = createRequire(join(PACKAGE_ROOT, "dist", "src", "plugins", "index.js"));

/**
 * Loads a plugin's file, such as `rules/conditions`, where code cannot wait, as while a config is being loaded.
 * The name must be written out in the call: the bundler looks for it, and gives that file a bundle of its own.
 */
export const requireBuilt = <Module>(file: string): Module => require(`./${file}.js`);

/** As `requireBuilt`, for a library. */
export const requireLibrary = <Module>(name: string): Module => require(name);
