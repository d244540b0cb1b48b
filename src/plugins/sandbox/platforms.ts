// A plan as the arguments of each platform's sandbox program.

import { existsSync, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { isInside } from "../../lib/paths.ts";
import { isFile } from "../../lib/programs.ts";
import { ancestors } from "./paths.ts";
import { type Plan, sandboxFailure } from "./plan.ts";

/** Hidden when the gateway runs as root, since its servers could then read them. */
const ROOTS_SECRETS = ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

/** bwrap takes 9,000 arguments. */
const MAX_ARGUMENTS = 8500;

const isBelow = (path: string, folders: Set<string>): boolean => ancestors(path).some((above) => folders.has(above));

function outermost(paths: string[]): string[] {
  const all = new Set(paths);
  return [...all].filter((path) => !isBelow(path, all));
}

/** The folders within `write` that lead to one of `paths`. If one were moved aside, another could take its place. */
const foldersAbove = (paths: string[], write: string[]): string[] =>
  [...new Set(paths.flatMap(ancestors))].filter((above) => write.some((folder) => isInside(above, folder)));

/** The mounts that keep a server from changing or seeing parts of what it may write to. Outer ones come first. */
function mountsWithinWrite({ write, frozen, concealed }: Plan): string[] {
  const roots = new Set(outermost(write));
  const covered = new Set(outermost(concealed.filter((path) => roots.has(path) || isBelow(path, roots))));
  const readOnly = new Set(frozen);
  const isWritable = (path: string): boolean =>
    write.includes(path) || (!readOnly.has(path) && isWritable(dirname(path)));
  // A mount point cannot be renamed or removed.
  const paths = [...new Set([...foldersAbove(frozen, write), ...frozen, ...write, ...covered])];
  return paths.sort().flatMap((path) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats || stats.isSymbolicLink() || isBelow(path, covered)) return [];
    if (covered.has(path))
      return stats.isDirectory() ? ["--tmpfs", path, "--remount-ro", path] : ["--ro-bind", "/dev/null", path];
    return roots.has(path) ? [] : [isWritable(path) ? "--bind" : "--ro-bind", path, path];
  });
}

/** For `bwrap`, on Linux. */
export function bubblewrapArguments(plan: Plan): string[] {
  const { read, write, links, hidden, home, cwd, network } = plan;
  const concealed = new Set(plan.concealed);
  const mounts: string[] = [];
  const remounts: string[] = [];
  const isHidden = (path: string): boolean =>
    concealed.has(path) || isBelow(path, concealed) || hidden.some((one) => isInside(path, one));
  const rebuilt = new Set<string>();
  const holders = new Set(plan.concealed.map(dirname));

  // A mount over a hidden file would not last if the file were replaced or made later. So a folder that holds one
  // is rebuilt from its other entries, and made read-only at the end.
  const show = (path: string): void => {
    if (isHidden(path)) return;
    if (!(holders.has(path) || hidden.some((one) => isInside(one, path))) || isFile(path))
      return void mounts.push("--ro-bind-try", path, path);
    rebuilt.add(path);
    if (path !== "/") mounts.push("--tmpfs", path);
    if (path !== "/" && path !== "/tmp") remounts.push("--remount-ro", path);
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      const inner = join(path, entry.name);
      if (["/proc", "/dev"].includes(inner) || isHidden(inner)) continue;
      if (entry.isSymbolicLink()) mounts.push("--symlink", readlinkSync(inner), inner);
      else show(inner);
    }
  };

  const writable = outermost(write);
  const readable = outermost(read).filter((path) => !writable.some((folder) => isInside(path, folder)));
  const isShown = (path: string): boolean => [...readable, ...writable].some((folder) => isInside(path, folder));
  readable.forEach(show);
  // For `hide`, only the folder that holds the name is rebuilt, so that the folders above it stay up to date.
  for (const path of [...holders].sort())
    if (!rebuilt.has(path) && isShown(path) && !writable.some((folder) => isInside(path, folder))) show(path);
  for (const path of [...writable, home]) mounts.push("--bind", path, path);
  mounts.push(...mountsWithinWrite(plan));
  for (const path of plan.packages) mounts.push("--ro-bind", path, path);
  for (const [file, shownAt] of plan.replaced) mounts.push("--ro-bind", file, shownAt);
  for (const [path, target] of new Map(links.map((link) => [link.path, link.target]))) {
    if (!isShown(path) && !isHidden(path)) mounts.push("--symlink", target, path);
  }
  // Mounted last, so that a `read` of /proc cannot show other processes.
  mounts.push("--proc", "/proc");
  if (process.getuid?.() === 0) {
    // Root can change the kernel's settings without any capability, and some of them name a program to run.
    mounts.push("--ro-bind", "/proc/sys", "/proc/sys");
    for (const path of ROOTS_SECRETS.filter((one) => existsSync(one)))
      mounts.push(...(isFile(path) ? ["--ro-bind", "/dev/null", path] : ["--tmpfs", path]));
  }
  if (mounts.length + remounts.length > MAX_ARGUMENTS)
    throw sandboxFailure("too many files lie beside those that it must not see or change; give it smaller folders");
  return [
    ...["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"],
    ...(network ? ["--share-net"] : []),
    ...["--dev", "/dev", "--tmpfs", "/tmp", ...mounts, "--dir", cwd, ...remounts],
    ...["--remount-ro", "/", "--chdir", cwd],
  ];
}

/** What runtimes ask of the kernel as they start. Others, such as `kern.procargs2`, give any process's environment. */
const SYSCTLS = [
  ...["kern.argmax", "kern.boottime", "kern.hostname", "kern.hv_vmm_present", "kern.maxfiles", "kern.maxfilesperproc"],
  ...[
    "kern.maxproc",
    "kern.ngroups",
    "kern.osproductversion",
    "kern.osrelease",
    "kern.ostype",
    "kern.osvariant_status",
  ],
  ...["kern.osversion", "kern.secure_kernel", "kern.usrstack64", "kern.version", "sysctl.proc_cputype", "vm.loadavg"],
];
const SYSCTL_PREFIXES = ["hw.", "machdep.cpu.", "net.routetable."];

// `(deny default)` does not cover `process-info*`.
const SEATBELT_BASICS = `(version 1)
(deny default)
(deny process-info*)
(allow process-fork process-exec file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read ${SYSCTLS.map((name) => `(sysctl-name "${name}")`).join(" ")})
(allow sysctl-read ${SYSCTL_PREFIXES.map((prefix) => `(sysctl-name-prefix "${prefix}")`).join(" ")})
(allow system-socket (socket-domain AF_UNIX))
(allow file-read* (literal "/") (subpath "/System/Volumes/Preboot/Cryptexes") (literal "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))`;

const SEATBELT_NETWORK = `(allow network* (local ip) (remote ip))
(allow system-socket)
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration"))`;

/** For `sandbox-exec`, on macOS. Of a profile's rules, the last that matches decides. */
export function seatbeltArguments(plan: Plan): string[] {
  const { read, write, hidden, home, temporary, cwd, network, frozen, concealed, packages } = plan;
  const own = temporary ? [home, temporary] : [home];
  // Paths go in as parameters, so that none is read as part of the profile.
  const parameters: string[] = [];
  const filter = (kind: string, path: string): string => {
    const name = `P${parameters.length + 1}`;
    parameters.push(`${name}=${path}`);
    return `(${kind} (param "${name}"))`;
  };
  // A rule with no filter would hold for every file.
  const rule = (verdict: string, paths: string[], kind = "subpath"): string =>
    paths.length > 0 ? `(${verdict} ${paths.map((path) => filter(kind, path)).join(" ")})` : "";
  const named = write.filter((path) => isBelow(path, new Set(frozen)));
  const rules = [
    SEATBELT_BASICS,
    network ? SEATBELT_NETWORK : "",
    rule("allow file-read*", [...read, ...packages]),
    // `getcwd` opens the folder.
    rule("allow file-read*", [cwd], "literal"),
    rule("allow file-read* file-write*", [...write, ...own]),
    // A socket anywhere else may be that of Docker, an SSH agent or the gateway.
    ...own.flatMap((folder) => [
      `(allow network-bind (local unix-socket ${filter("subpath", folder)}))`,
      `(allow network-outbound (remote unix-socket ${filter("subpath", folder)}))`,
    ]),
    rule("deny file-write*", frozen),
    rule("allow file-write*", named),
    rule("deny file-write-unlink", foldersAbove([...frozen, ...concealed], write), "literal"),
    rule("deny file-read-data file-write*", [...hidden, ...concealed]),
    // These lie in the state folder, which the rule above has just hidden.
    rule("allow file-read-data file-write*", [home]),
    rule("allow file-read-data", packages),
  ];
  return ["-p", rules.join("\n"), ...parameters.flatMap((parameter) => ["-D", parameter])];
}
