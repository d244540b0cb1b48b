// The first file of each program that the package runs. It loads that program's bundle with the saved bytecode.

import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { bytecodeFile, compileModule } from "./lib/bytecode.ts";

/** The bundle's main file. The bundler fills it in. */
declare const MAIN: string;

const modules = new Map<string, { exports: object }>();

function load(file: string): object {
  const known = modules.get(file);
  if (known) return known.exports;
  const [folder, saved] = [dirname(file), bytecodeFile(file)];
  const run = compileModule(file, existsSync(saved) ? readFileSync(saved) : undefined).runInThisContext();
  const loaded = {
    exports: {},
    require: (id: string): unknown => (id[0] === "." ? load(join(folder, id)) : require(id)),
  };
  modules.set(file, loaded);
  try {
    run(loaded.exports, loaded.require, loaded, file, folder);
  } catch (error) {
    // A file that failed, as for lack of descriptors, is run again when it is next needed.
    modules.delete(file);
    throw error;
  }
  return loaded.exports;
}

load(join(import.meta.dirname, MAIN));
