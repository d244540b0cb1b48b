import { basename, join, resolve } from "node:path";
import { leadsInside } from "../../lib/paths.ts";
import { dig } from "../../protocol/json.ts";
import type { HostApp } from "../host.ts";
import { appData, expandHome, firstReason, gather, textsOf, withoutEmpty } from "../host.ts";
import type { Policy } from "../policy.ts";
import type { ImportedServer, Reading } from "../translate.ts";

export const vsCode: HostApp = {
  id: "vscode",
  title: "VS Code",
  key: "servers",
  files: (env) => [join(appData(env), "Code/User/mcp.json")],
  projectFiles: [".vscode/mcp.json"],
  importedFiles: (env) => [join(appData(env), "Code/User/settings.json")],
  importedProjectFiles: [".vscode/settings.json"],
  signs: { name: /vscode/, top: ["servers", "inputs"] },
  // Its type `http` falls back to SSE, so the gateway must detect the transport too.
  transport: (named) => (named === "http" ? undefined : named),
  redirectUri: () => "http://127.0.0.1:33418/",
  layOut: ({ old, launch }) => ({ type: "stdio", ...old, ...launch }),
  // In a window with no folder, VS Code refuses an entry that holds the variable.
  fillsWorkspace: (project) => project !== undefined,
};

/** Every sandbox of ours can read these. */
const SYSTEM_FOLDERS = ["/usr", "/etc", "/opt", "/bin", "/lib"];
const DOMAIN = /^(\*\.)?([\w-]+\.)*[a-z][\w-]*$/i;
const DOWNLOADERS = /^(pnpx|bunx|pipx)$/;

/** A glob, or a path that is known only when the server starts. */
const isVague = (path: string): boolean => /[*?[]|\$\{/.test(path);

/**
 * Translates VS Code's sandbox, which hides what is named, into ours, which shows only what is named.
 * `inexpressible` names a restriction that ours cannot keep. The server must then not run outside its host.
 */
export function readSandbox(
  { fields, entry, rewrite, notes, home }: Reading,
  { command, cwd }: ImportedServer,
): Pick<ImportedServer, "sandbox"> & Pick<Policy, "inexpressible"> {
  const own = fields.take("sandbox");
  if (String(fields.take("sandboxEnabled")) !== "true" || command === undefined) return {};
  const absolute = (path: string): string =>
    path.startsWith("${") ? path : resolve(entry.scope.folder, expandHome(path, home));
  // The file may have a `sandbox` for all its servers. Only its denials are taken.
  const listed = (section: string, key: string): string[] =>
    textsOf(gather(key.startsWith("den") ? [own, dig(entry.root, "sandbox")] : [own], section, key));
  const paths = (key: string): string[] => listed("filesystem", key).map(rewrite).map(absolute);
  const denies = (key: string, granted: string[]): string | undefined =>
    paths(key).find((path) => granted.some((one) => isVague(path) || leadsInside(path, one) || leadsInside(one, path)));

  const write = paths("allowWrite");
  const read = cwd === undefined || write.includes(cwd) ? [] : [absolute(cwd)];
  const domains = listed("network", "allowedDomains");
  const hasDenials = listed("network", "deniedDomains").length > 0;
  const isList = domains.length > 0 && process.platform === "linux" && domains.every((one) => DOMAIN.test(one));
  const network = !hasDenials && (domains.includes("*") || (isList && domains));
  const vague = [...read, ...write].find(isVague);
  const exception = denies("denyWrite", write) ?? denies("denyRead", [...read, ...write, ...SYSTEM_FOLDERS]);
  const program = basename(command);
  const inexpressible = firstReason(
    domains.length > 0 && !network && "the gateway's sandbox cannot limit the network to these domains",
    vague && `the gateway's sandbox needs a fixed path for ${vague}`,
    exception && `the gateway's sandbox can make no exception for ${exception}`,
    network !== true && DOWNLOADERS.test(program) && `in the gateway's sandbox, ${program} needs \`network\``,
    process.platform === "win32" && "the gateway has no sandbox on Windows",
  );
  notes.add("its sandbox here reads less than VS Code's; add any folder that it needs to `sandbox.read`");
  const sandbox = withoutEmpty({ read, write, network: network || undefined });
  return { sandbox: Object.keys(sandbox).length > 0 ? sandbox : true, inexpressible };
}
