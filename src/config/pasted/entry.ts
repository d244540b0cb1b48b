// Makes one of our entries out of one that was written for a host, and warns of what it cannot keep.
import { isObject, type JsonObject } from "../../protocol/json.ts";
import { fromText } from "../units.ts";
import type { Path } from "../yaml-file.ts";
import { isBareNumber, respell, transportNamed } from "./spellings.ts";

/** Hosts' keys that only label a server or spare the user a question. It runs the same without them. */
export const HARMLESS_KEYS =
  /^(autoApprove|autoApproveTools|alwaysAllow|alwaysLoad|directTools|trust|required|dev|watchPaths|name|displayName|title|description|tags|icon|iconPath|logoUrl|gallery|source|version)$/;
/** JSON has no comments, so people write them as members. */
const COMMENT_KEYS = /^(\/\/|[_$]comment)/;
/** `$NAME` and OpenCode's `{env:NAME}`. */
const FOREIGN_VARIABLE = /^(Bearer )?(\$[A-Z_][A-Z\d_]*|\{env:\w+\})$/;

export const isEntry = (value: unknown): boolean =>
  isObject(value) && ["command", "url", "builtin"].some((key) => key in respell(value));

export function adoptEntry(entry: JsonObject, warn: (path: Path, message: string) => void): JsonObject {
  const server = respell(entry);
  const ignore = (key: string, why: string): void => {
    if (key in server) warn([key], `ignored: ${why}`);
    delete server[key];
  };
  for (const key of ["transport", "type", "transportType"]) {
    const transport = transportNamed(server[key]);
    if (transport) {
      delete server[key];
      // The entry's `command` or `url` already says as much as `stdio` or `remote` does.
      server.transport ??= transport === "stdio" || transport === "remote" ? undefined : transport;
    } else if (key !== "transport") ignore(key, "it names no known transport");
  }
  // Whatever is not plainly `false` turns the server off: `disabled: yes` must not leave it on.
  if ("disabled" in server && fromText(server.disabled) !== false) {
    if (fromText(server.disabled) !== true) warn(["disabled"], "taken as true; write true or false");
    server.enabled = false;
  }
  delete server.disabled;
  for (const key of Object.keys(server)) {
    if (HARMLESS_KEYS.test(key) || key === "envFile" || key === "lifecycle") ignore(key, "it is a setting of a host");
    if (COMMENT_KEYS.test(key)) delete server[key];
  }
  for (const key of ["timeout", "startTimeout", "idleTimeout", "cache"]) {
    if (isBareNumber(server[key])) ignore(key, "hosts disagree on a bare number's unit; write 30s or 500ms");
  }
  const [unused, owner] = "url" in server || "openapi" in server ? ["env", "command"] : ["headers", "url"];
  if (Object.keys(server[unused] ?? {}).length > 0) ignore(unused, `only a server with a ${owner} takes it`);
  for (const key of ["env", "headers"]) {
    for (const [name, value] of Object.entries(server[key] ?? {})) {
      if (FOREIGN_VARIABLE.test(value)) warn([key, name], "is taken as text; write a variable as ${NAME}");
    }
  }
  return server;
}
