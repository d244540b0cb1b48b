// VS Code's sandbox for a server, as ours. Theirs hides what is named, and ours shows only what is named.
import { basename } from "node:path";
import { resolvePath } from "../config/paths.ts";
import { isInside } from "../config/workspace.ts";
import { dig } from "../protocol/json.ts";
import type { ImportedLaunch, Reading } from "./launch.ts";
import { textsOf } from "./policies/policy.ts";

export interface ImportedSandbox {
  read?: string[];
  write?: string[];
  network?: true;
}

/** Every sandbox of ours can read these. */
const SYSTEM_FOLDERS = ["/usr", "/etc", "/opt", "/bin", "/lib"];
const DOWNLOADERS = /^(npx|pnpx|bunx|uvx|pipx)$/;

/** A glob, or a path that is known only when the server starts. */
const isVague = (path: string): boolean => /[*?[]|\$\{/.test(path);

/** With `unkept`, which says what ours cannot do, the server must not run outside its host. */
export function hostSandbox(
  { fields, entry, rewrite, notes }: Reading,
  { command, cwd }: ImportedLaunch,
  home: string,
): { sandbox?: ImportedSandbox | true; unkept?: string } {
  const own = fields.take("sandbox");
  if (String(fields.take("sandboxEnabled")) !== "true" || command === undefined) return {};
  const whole = (path: string): string =>
    path.startsWith("${")
      ? path
      : resolvePath(
          entry.scope.folder,
          path.replace(/^~(?=$|\/)/, () => home),
        );
  // At the top of the file, only denials count.
  const listed = (section: string, key: string): string[] =>
    [own, ...(key.startsWith("den") ? [dig(entry.root, "sandbox")] : [])].flatMap((rules) =>
      textsOf(dig(rules, section, key)),
    );
  const paths = (key: string): string[] => listed("filesystem", key).map(rewrite).map(whole);
  const denies = (key: string, granted: string[]): string | undefined =>
    paths(key).find((path) =>
      granted.some((folder) => isVague(path) || isInside(path, folder) || isInside(folder, path)),
    );

  const write = paths("allowWrite");
  const read = cwd === undefined || write.includes(cwd) ? [] : [whole(cwd)];
  const domains = listed("network", "allowedDomains");
  const network = domains.includes("*") && listed("network", "deniedDomains").length === 0;
  const vague = [...read, ...write].find(isVague);
  const exception = denies("denyWrite", write) ?? denies("denyRead", [...read, ...write, ...SYSTEM_FOLDERS]);
  const unkept = [
    domains.length > 0 && !network && "the gateway's sandbox cannot limit the network to some domains",
    vague && `the gateway's sandbox needs a fixed path for ${vague}`,
    exception && `the gateway's sandbox can make no exception for ${exception}`,
    !network &&
      DOWNLOADERS.test(basename(command)) &&
      `in the gateway's sandbox, ${basename(command)} needs \`network\``,
    process.platform === "win32" && "the gateway has no sandbox on Windows",
  ].find((reason) => typeof reason === "string");

  notes.add("its sandbox here reads less than VS Code's; add any folder that it needs to `sandbox.read`");
  const sandbox = { ...(read.length > 0 && { read }), ...(write.length > 0 && { write }), ...(network && { network }) };
  return { sandbox: Object.keys(sandbox).length > 0 ? sandbox : true, unkept };
}
