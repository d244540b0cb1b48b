// Says what a sandbox kept from its server, so that nobody has to find out by trial.

import type { BackendContext } from "../../plugin.ts";
import type { Sandbox } from "./confine.ts";

const MAX_LOGGED = 200;
const MAX_REPORTED = 20;
const MAX_TOLD = 3;
const FILE_ERROR =
  /ENOENT|EACCES|EROFS|EBUSY|EPERM|no such file|permission denied|read-only file|resource busy|cannot find module|not accessible|does not exist/i;
const NETWORK_ERROR =
  /EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNRE|ERR_(NAME|INTERNET|CONNECTION)|fetch failed|name resolution|name or service|(no such|resolve) host|unreachable|connect(ion)? ?(error|issue|re[fs])/i;

/** An error that names a path in a sandbox's home was probably given a relative one. */
const IN_HOME = /\/sandboxes\/[\w-]{32}\b/;

const listed = (things: string[]): string => things.join(", ");

/** What one start of a server was refused. The gateway sees the hosts itself, and files only by the server's errors. */
export class Refusals {
  #sandbox: Sandbox;
  #context: BackendContext;
  /** When each host was last refused, the latest last. */
  #hosts = new Map<string, number>();
  #logged = new Set<string>();

  constructor(sandbox: Sandbox, context: BackendContext) {
    this.#sandbox = sandbox;
    this.#context = context;
  }

  add(host: string, why: string): void {
    const refusal = `${host} (${why})`;
    this.#hosts.delete(refusal);
    this.#hosts.set(refusal, performance.now());
    if (this.#hosts.size > MAX_TOLD) this.#hosts.delete([...this.#hosts.keys()][0] ?? "");
    if (this.#logged.has(refusal) || this.#logged.size > MAX_LOGGED) return;
    const isFull = this.#logged.add(refusal).size > MAX_LOGGED;
    const line = isFull ? "the sandbox refused more hosts than are logged" : `the sandbox refused ${host}: ${why}`;
    const { instance, log } = this.#context;
    // This comes first, as the holder of a shared server looks at it when the line is logged.
    const reported = new Set(instance.refusedHosts).add(instance.server.masked(refusal));
    instance.refusedHosts = [...reported].slice(-MAX_REPORTED);
    // `logs` shows the output, and `check` the warnings.
    this.#context.output(line);
    log.warn(instance.server.masked(line));
  }

  /** What may explain a failure that the server described with `said`. Empty if nothing points to the sandbox. */
  explain(said: string, since = 0): string {
    const { read, write, hide, network, worksAtHome } = this.#sandbox;
    const hosts = [...this.#hosts].flatMap(([host, at]) => (at >= since ? host : []));
    const files = [
      `may write to ${write.length > 0 ? `${listed(write)} (but not to hooks or hosts' settings)` : "none of your files"}`,
      `may read ${read.length > 0 ? listed(read) : "no others"}`,
      ...(hide.length > 0 ? [`cannot see ${listed(hide)}`] : []),
    ];
    const reach = Array.isArray(network) && network.length > 0 ? `may reach only ${listed(network)}` : "has no network";
    const parts = [
      hosts.length > 0 ? `was refused ${listed(hosts)}` : network !== true && NETWORK_ERROR.test(said) && reach,
      FILE_ERROR.test(said) && files.join(", and "),
      worksAtHome && IN_HOME.test(said) && "has no `cwd`, so relative paths start from its own home; give a full path",
    ];
    return parts.filter(Boolean).join(", and ");
  }
}
