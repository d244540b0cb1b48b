// A network namespace with no way out, whose listening sockets the gateway holds. It needs no privilege, and no
// process stays behind: open descriptors keep it alive.

import { spawn } from "node:child_process";
import type { Socket as UdpSocket } from "node:dgram";
import { closeSync, openSync } from "node:fs";
import { Server } from "node:net";
import { programFile } from "../../lib/product.ts";
import { nodeProgram } from "../../lib/programs.ts";
import type { Env } from "../../plugin.ts";
import { requireProgram } from "./wrap.ts";

const LISTENERS = programFile("sandbox-listeners");
const OPEN_MS = 20_000;
const SYSTEM_ENV = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin" };

export interface Namespace {
  /** The words to put before a command so that it runs in it. */
  entry: string[];
  close(): void;
}

export interface NamespaceOptions {
  /** The gateway's, whose PATH has the programs. */
  env: Env;
  ports: number[];
  /** The addresses that it has beside 127.0.0.0/8. */
  addresses: string[];
  /** Takes the listener of each port, and the socket that DNS queries come to. */
  adopt(socket: Server | UdpSocket): void;
}

export async function openNamespace({ env, ports, addresses, adopt }: NamespaceOptions): Promise<Namespace> {
  const [bwrap, nsenter] = [requireProgram("bwrap", env), requireProgram("nsenter", env)];
  const args = [
    ...["--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"],
    ...["--cap-add", "CAP_NET_BIND_SERVICE", "--cap-add", "CAP_NET_ADMIN"],
    ...[nodeProgram(), LISTENERS, ...ports.map(String), ...addresses],
  ];
  const child = spawn(bwrap, args, {
    env: SYSTEM_ENV,
    cwd: "/",
    stdio: ["ignore", "ignore", "pipe", "ipc"],
    timeout: OPEN_MS,
  });
  const sockets: (Server | UdpSocket)[] = [];
  const descriptors: number[] = [];
  const close = (): void => {
    for (const socket of sockets.splice(0)) socket.close();
    for (const descriptor of descriptors.splice(0)) closeSync(descriptor);
  };
  let said = "";
  child.stderr?.on("data", (chunk) => (said += chunk));
  try {
    const pid = await new Promise((resolve, reject) => {
      child.on("error", reject).on("close", () => {
        const why = /spawnSync ip ENOENT/.test(said) ? "an IP address needs `ip`, of iproute2" : said.trim();
        reject(new Error(`its network could not be set up: ${/^\w*Error: .*/m.exec(why)?.[0] ?? why}`));
      });
      child.on("message", (message, handle) => {
        // The cast says what listeners.ts sends.
        const socket = handle instanceof Server ? handle : (handle as UdpSocket | undefined);
        if (!socket) return reject(new Error("the gateway has no file descriptor left for its network"));
        adopt(socket);
        if (sockets.push(socket) > ports.length) resolve(message);
      });
    });
    for (const kind of ["user", "net"]) descriptors.push(openSync(`/proc/${pid}/ns/${kind}`, "r"));
  } catch (error) {
    close();
    throw error;
  } finally {
    child.kill("SIGKILL");
  }
  const [user, net] = descriptors.map((descriptor) => `/proc/${process.pid}/fd/${descriptor}`);
  return { entry: [nsenter, `--user=${user}`, `--net=${net}`, "--preserve-credentials", "--"], close };
}
