// VS Code's sandbox for a server.
import type { Reading } from "./launch.ts";

/** Why the server must not run outside its host, if it is sandboxed there. */
export function hostSandbox({ fields }: Reading): { looser?: string } {
  fields.take("sandbox");
  return String(fields.take("sandboxEnabled")) === "true" ? { looser: "it runs in the host's sandbox" } : {};
}
