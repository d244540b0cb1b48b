// A plan as the arguments of `bwrap`, on Linux.
import { existsSync, readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { isFile, isWithin } from "../../config/sandbox/paths.ts";
import type { Plan } from "./plan.ts";

/** Only a gateway that runs as root can read these, and then its servers could. */
const ROOTS_SECRETS = ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

const outermost = (paths: string[]): string[] =>
  [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isWithin(path, other)));

export function bubblewrapArguments({ read, write, links, hidden, home, cwd, network }: Plan): string[] {
  const mounts: string[] = [];
  const sealed: string[] = [];
  const isHidden = (path: string): boolean => hidden.some((one) => isWithin(path, one));

  /** Covering a file would not hold when it is replaced or made later, so a folder that holds one is mounted entry by entry. */
  const show = (path: string): void => {
    if (isHidden(path)) return;
    if (!hidden.some((one) => isWithin(one, path)) || isFile(path))
      return void mounts.push("--ro-bind-try", path, path);
    if (path !== "/") mounts.push("--tmpfs", path);
    if (path !== "/" && path !== "/tmp") sealed.push("--remount-ro", path);
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      const inner = join(path, entry.name);
      if (["/proc", "/dev"].includes(inner) || isHidden(inner)) continue;
      if (entry.isSymbolicLink()) mounts.push("--symlink", readlinkSync(inner), inner);
      else show(inner);
    }
  };

  const writable = outermost(write);
  const readable = outermost(read).filter((path) => !writable.some((folder) => isWithin(path, folder)));
  const isShown = (path: string): boolean => [...readable, ...writable].some((folder) => isWithin(path, folder));
  readable.forEach(show);
  for (const path of [...writable, home]) mounts.push("--bind", path, path);
  for (const [path, target] of new Map(links.map((link) => [link.path, link.target]))) {
    if (!isShown(path) && !isHidden(path)) mounts.push("--symlink", target, path);
  }
  // Last, so that no given path brings the other processes back.
  mounts.push("--proc", "/proc");
  if (process.getuid?.() === 0) {
    // Root needs no capability to change the kernel's settings, and some of those name a program to run.
    mounts.push("--ro-bind", "/proc/sys", "/proc/sys");
    for (const path of ROOTS_SECRETS.filter((one) => existsSync(one)))
      mounts.push(...(isFile(path) ? ["--ro-bind", "/dev/null", path] : ["--tmpfs", path]));
  }
  return [
    ...["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"],
    ...(network ? ["--share-net"] : []),
    ...["--dev", "/dev", "--tmpfs", "/tmp", ...mounts, "--dir", cwd, ...sealed],
    ...["--remount-ro", "/", "--chdir", cwd],
  ];
}
