// The build saves the bytecode of the bundles that most launches load, as compiling them would take a third of a launch.
// Node's own compile cache does that too, but is not in Node 20.

import { readFileSync } from "node:fs";
import { Script } from "node:vm";

/** Bytecode fits one Node on one kind of machine. Any other finds none, and compiles as usual. */
export const bytecodeFile = (file: string): string =>
  `${file}.${process.version}-${process.platform}-${process.arch}.bytecode`;

/** Compiles a CommonJS file. Running the script gives the module's function. */
export const compileModule = (file: string, cachedData?: Buffer): Script =>
  new Script(`(function (exports, require, module, __filename, __dirname) {${readFileSync(file, "utf8")}\n})`, {
    filename: file,
    cachedData,
  });
