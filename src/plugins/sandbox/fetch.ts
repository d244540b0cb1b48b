// Fetches and builds a server's package before the server starts. That can run the package's own code, so it has a
// sandbox too: with the network and the user's registry settings, and none of the server's variables or folders.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { isInside, realPath } from "../../lib/paths.ts";
import { isFile, isOwnProcess } from "../../lib/programs.ts";
import type { BackendContext, ProcessLaunch } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Sandbox } from "./confine.ts";
import type { Package } from "./packages.ts";
import type { Installed } from "./plan.ts";
import { type Surroundings, wrap } from "./wrap.ts";

/** A first fetch may compile. With an earlier copy to fall back on, a registry that is away is not waited for. */
const FETCH_MS = { first: 600_000, again: 15_000 };
/** The proxy and the certificate authorities that a server's entry names are also its package's. */
const NETWORK_VARIABLE = /^(PATH|\w+_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_\w+|\w+_CA_BUNDLE)$/i;

/** Removes what a first fetch that never ended has left, unless another gateway is still at work on it. */
function clearUnfinished(home: string, unfinished: string): void {
  const owner = `${home}.pid`;
  const pid = isFile(owner) ? Number(readFileSync(owner, "utf8")) : process.pid;
  if (pid !== process.pid && isOwnProcess(pid)) return;
  writeFileSync(owner, String(process.pid));
  // The package's own code may have left a link on the way.
  const folder = realPath(join(home, unfinished));
  if (folder === join(home, unfinished)) rmSync(folder, { recursive: true, force: true });
}

/** Fetches each package once in a gateway's life, however often its servers start. */
export class Fetcher {
  #roots = new Map<string, Promise<string>>();
  #closing = new AbortController();

  async install(
    wanted: Package,
    launch: ProcessLaunch,
    sandbox: Sandbox,
    around: Surroundings,
    context: BackendContext,
  ): Promise<Installed> {
    const own = Object.entries(launch.env).filter(([name]) => NETWORK_VARIABLE.test(name));
    const env = { ...Object.fromEntries(own), ...wanted.env };
    // No server can write here, so none can leave code or a secret for the next fetch, which has the network.
    const key = digest(JSON.stringify([launch.command, wanted.fetchArgs, wanted.env])).slice(0, 32);
    const home = join(around.homes, "packages", key);
    const fetching = { ...launch, args: wanted.fetchArgs, env };
    const confinement = { ...sandbox, read: wanted.files.filter(isFile), write: [], hide: [], network: true };
    const run = async (): Promise<string> => {
      const place = { ...around, home, runtimes: wanted.runtimes, hasFileArguments: false };
      const wrapped = await wrap(fetching, { ...confinement, worksAtHome: true }, place);
      return this.#fetch(wrapped.launch, wanted, realPath(home), context).finally(wrapped.close);
    };
    const known = this.#roots.get(key)?.then((root) => (existsSync(root) ? root : run()));
    const pending = known ?? run();
    this.#roots.set(key, pending);
    pending.catch(() => this.#roots.delete(key));
    const root = await pending;
    const command = wanted.command(root);
    const [program = ""] = command;
    if (!existsSync(program)) throw new Error(`its package has no program ${basename(program)}`);
    return { command, folder: wanted.isSelfContained ? root : realPath(home) };
  }

  /** Gives the folder that the package is installed in. */
  async #fetch(launch: ProcessLaunch, wanted: Package, home: string, context: BackendContext): Promise<string> {
    const record = `${home}.v1`;
    const earlier = isFile(record) ? readFileSync(record, "utf8") : "";
    const hasEarlier = existsSync(earlier);
    if (!hasEarlier && wanted.unfinished) clearUnfinished(home, wanted.unfinished);
    const env = { ...launch.env, ...(hasEarlier && { npm_config_fetch_retries: "0", UV_HTTP_RETRIES: "0" }) };
    const child = spawn(launch.command, launch.args, {
      env,
      cwd: launch.cwd,
      stdio: ["ignore", "pipe", "pipe"],
      timeout: hasEarlier ? FETCH_MS.again : FETCH_MS.first,
      signal: this.#closing.signal,
    });
    let printed = "";
    child.stdout.on("data", (chunk) => (printed = (printed + chunk).slice(-65_536)));
    createInterface({ input: child.stderr }).on("line", context.output);
    const [code] = await once(child, "close");
    const root = realPath(wanted.root(printed.trim().split("\n").at(-1) ?? ""));
    if (code === 0 && isInside(root, home)) {
      writeFileSync(record, root);
      return root;
    }
    if (!hasEarlier || !existsSync(earlier))
      throw new GatewayError("unavailable", "its package could not be fetched", {
        reason: "no_package",
        delivery: "unsent",
      });
    context.log.warn("its package could not be fetched again, so the earlier copy runs");
    return earlier;
  }

  close(): void {
    this.#closing.abort();
  }
}
