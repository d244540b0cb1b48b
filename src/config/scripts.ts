// Reads a server's stored scripts, so that one which cannot run is a mistake in the config.
import { readFileSync } from "node:fs";
import { messageOf } from "../protocol/errors.ts";
import type { ScriptEntry } from "./code-schema.ts";
import { ScriptSyntaxError, toFunction } from "./script-text.ts";
import { ConfigError, type Path, type YamlFile } from "./yaml-file.ts";

export interface ScriptsLaunch {
  kind: "scripts";
  /** Each has its `code`, once `readScripts` has run. */
  scripts: Record<string, ScriptEntry>;
}

/** A script's code is JavaScript and its input a JSON Schema, so `${…}`, numbers and `null` stay as they are. */
export const isScriptContent = ([section, , setting, , key]: Path): boolean =>
  section === "servers" && setting === "scripts" && (key === "code" || key === "input");

function readScript(script: ScriptEntry, path: Path, source: YamlFile): string {
  const { file, input } = script;
  if ((input.type ?? "object") !== "object")
    throw new ConfigError(source.say([...path, "input", "type"], "expected object, as a tool's arguments are one"));
  try {
    const code = file === undefined ? (script.code ?? "") : readFileSync(file, "utf8");
    toFunction(code);
    return code;
  } catch (error) {
    if (!(error instanceof ScriptSyntaxError)) throw new ConfigError(source.say([...path, "file"], messageOf(error)));
    const place = file === undefined ? source.whereInText([...path, "code"], error.line) : `${file}:${error.line}`;
    throw new ConfigError(`${place}: ${path.join(".")}: line ${error.line} of the script: ${error.message}`);
  }
}

/** Fills in each script's `code` and whole `file`, and gives those files. */
export function readScripts(
  servers: Record<string, { enabled: boolean; scripts?: Record<string, ScriptEntry> }>,
  source: YamlFile,
  resolve: (file: string) => string,
): string[] {
  return Object.entries(servers).flatMap(([server, { enabled, scripts = {} }]) =>
    Object.entries(enabled ? scripts : {}).flatMap(([name, script]) => {
      script.file &&= resolve(script.file);
      script.code = readScript(script, ["servers", server, "scripts", name], source);
      return script.file ?? [];
    }),
  );
}
