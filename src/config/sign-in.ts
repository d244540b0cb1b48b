// What `auth.signIn` and `oauth.perCaller` need of the rest of a config.
import { dig } from "../protocol/json.ts";
import type { Config } from "./load.ts";
import type { Mistake } from "./mistakes.ts";
import type { ConfigEntries } from "./schema.ts";

/** Whether the gateway has pages where people type their keys. */
export const takesKeysOnPages = ({ auth }: Config): boolean => auth?.signIn === true;

/** `keys: {}` is no mistake, or a reload that removes the last key would be refused and leave it working. */
export function signInMistakes({ auth }: ConfigEntries, written: unknown): Mistake[] {
  const hasKeys = dig(written, "auth", "keys") !== undefined;
  const mistakes: Mistake[] = [];
  if (auth?.signIn && !hasKeys)
    mistakes.push({ path: ["auth", "signIn"], message: "needs auth.keys, as people sign in with a key" });
  return mistakes;
}
