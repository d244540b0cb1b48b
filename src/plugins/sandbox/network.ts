// A sandbox's way to the hosts that it lists. Each name resolves to a loopback address of its own inside the sandbox,
// so the address that a connection comes to says which host it is for. The gateway passes the bytes on unread.

import type { Socket as UdpSocket } from "node:dgram";
import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { connect, isIP, type LookupFunction, type OnReadOpts, Server, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";
import { isPublicAddress } from "../../http/public-address.ts";
import type { Env } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { answerQuery } from "./dns.ts";
import { covers, type ListedHost } from "./hosts.ts";
import { type Namespace, openNamespace } from "./namespace.ts";
import type { Refusals } from "./refusals.ts";

/** For each port. A connection takes two of the gateway's file descriptors. */
const MAX_CONNECTIONS = 256;
const BUFFER_BYTES = 512 * 1024;
/** Beyond this many names, the oldest gives up its address. */
const MAX_NAMES = 4096;

export interface NetworkOptions {
  hosts: ListedHost[];
  /** The gateway's, which names the proxy. */
  env: Env;
  isGatewayPort(port: number): boolean;
  refusals: Refusals;
}

function isThisMachine(given: string): boolean {
  const address = ipaddr.process(given);
  const own = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
  return /^(loopback|unspecified)$/.test(address.range()) || own.some((one) => one.address === address.toString());
}

/** `localhost` and the names below it are this machine (RFC 6761), whatever a name server says. */
const resolve = async (name: string): Promise<LookupAddress[]> =>
  /(^|\.)localhost$/.test(name)
    ? ["127.0.0.1", "::1"].map((address) => ({ address, family: isIP(address) }))
    : lookup(name, { all: true });

async function proxyFor(name: string, port: number, env: Env): Promise<URL | undefined> {
  if (port !== 443 || !(env.https_proxy || env.HTTPS_PROXY)) return undefined;
  const { proxiesOf } = await import("../../http/client.ts");
  const exempt = (env.no_proxy || env.NO_PROXY || "").toLowerCase().split(/[,\s]+/);
  const isExempt = exempt.some((one) => one === "*" || `.${name}`.endsWith(`.${one.replace(/^\*?\.|:443$/g, "")}`));
  return isExempt ? undefined : new URL(proxiesOf(env).httpsProxy);
}

async function tunnel(proxy: URL, path: string, signal: AbortSignal): Promise<Socket> {
  const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString("base64");
  const headers = { host: path, ...(proxy.username && { "proxy-authorization": `Basic ${login}` }) };
  const request = proxy.protocol === "https:" ? httpsRequest : httpRequest;
  const [{ statusCode }, socket, head] = await once(
    request(proxy.origin, { method: "CONNECT", path, headers, signal, agent: false }).end(),
    "connect",
  );
  if (statusCode !== 200) {
    socket.destroy();
    throw new Error(`the proxy answered ${statusCode}`);
  }
  socket.unshift(head);
  return socket;
}

/** Reads into one large buffer, and waits until `inner` has taken it. A pipe alone would allocate for each 64 KB. */
function readingInto(inner: Socket, resume: () => void): OnReadOpts {
  const isWritten = (): boolean => inner.writableLength === 0;
  return {
    buffer: Buffer.allocUnsafeSlow(BUFFER_BYTES),
    callback(size, buffer) {
      inner.write(buffer.subarray(0, size), () => isWritten() && resume());
      return isWritten();
    },
  };
}

/** Connects to a host for `inner`, or throws with the reason why the server may not. */
async function dial(
  inner: Socket,
  name: string,
  port: number,
  options: NetworkOptions,
  signal: AbortSignal,
): Promise<Socket> {
  const entries = options.hosts.filter((host) => covers(host, name) && host.ports.includes(port));
  if (entries.length === 0) throw new Error("it is not in sandbox.network");
  const isExact = entries.some(({ isWildcard }) => !isWildcard);
  const proxy = await proxyFor(name, port, options.env);
  // Behind a proxy, this machine may be unable to resolve public names.
  const found = await resolve(name).catch((error) => (proxy && isExact ? [] : Promise.reject(error)));
  const isPublic = found.every(({ address }) => isPublicAddress(address) && !isThisMachine(address));
  if (!isPublic && !isExact) throw new Error("it has a private address, so sandbox.network must name it exactly");
  if (options.isGatewayPort(port) && found.some(({ address }) => isThisMachine(address)))
    throw new Error("it is the gateway's own port");
  if (proxy && isPublic) return tunnel(proxy, `${name}:${port}`, signal);
  // The socket gets the addresses that were checked, as a second answer could lead elsewhere.
  const checked: LookupFunction = (_name, _options, done) => process.nextTick(done, null, found);
  const settings = { autoSelectFamily: true, allowHalfOpen: true, noDelay: true, signal };
  const onread = readingInto(inner, () => socket.resume());
  const socket: Socket = connect({ host: name, port, lookup: checked, onread, ...settings });
  await once(socket, "connect");
  return socket;
}

export async function openNetwork(options: NetworkOptions): Promise<Namespace> {
  const { hosts, env, refusals } = options;
  const names = new Map<string, string>();
  const addresses = new Map<string, string>();
  const connections = new Set<Socket>();
  let assigned = 0;

  function addressOf(name: string): string | undefined {
    if (!hosts.some((host) => covers(host, name))) return void refusals.add(name, "it is not in sandbox.network");
    const known = addresses.get(name);
    if (known) return known;
    const slot = assigned++ % MAX_NAMES;
    const address = `127.77.${slot >> 7}.${(slot % 128) + 1}`;
    addresses.delete(names.get(address) ?? "");
    names.set(address, name);
    addresses.set(name, address);
    return address;
  }

  /** The sandbox's hosts file gives `localhost` this address, so a connection to it may be for either entry. */
  const nameAt = (address: string, port: number): string =>
    address === "127.0.0.1" && !hosts.some((host) => host.name === address && host.ports.includes(port))
      ? "localhost"
      : (names.get(address) ?? address);

  async function forward(inner: Socket): Promise<void> {
    const { localAddress = "", localPort = 0 } = inner;
    const name = nameAt(localAddress, localPort);
    const dialing = new AbortController();
    const abort = (): void => dialing.abort();
    connections.add(inner);
    inner.allowHalfOpen = true;
    inner.setNoDelay().on("error", () => {});
    inner.once("close", () => connections.delete(inner)).once("close", abort);
    try {
      const outer = await dial(inner, name, localPort, options, dialing.signal);
      outer.on("error", () => inner.destroy());
      if (inner.destroyed) return void outer.destroy();
      // After a clean close, the last of what the server sent may still be on its way out.
      inner.off("close", abort).once("close", () => (inner.readableEnded ? outer.destroySoon() : outer.destroy()));
      inner.pipe(outer).pipe(inner);
    } catch (error) {
      if (inner.destroyed) return;
      refusals.add(`${name}:${localPort}`, messageOf(error instanceof AggregateError ? error.errors[0] : error));
      inner.resetAndDestroy();
    }
  }

  function adopt(socket: Server | UdpSocket): void {
    socket.on("error", () => {});
    if (socket instanceof Server) socket.on("connection", forward).maxConnections = MAX_CONNECTIONS;
    else
      socket.on("message", (query, { port, address }) => {
        const response = answerQuery(query, addressOf);
        if (response && port > 0) socket.send(response, port, address);
      });
  }

  const ports = [...new Set(hosts.flatMap((host) => host.ports))];
  const literals = new Set(hosts.map(({ name }) => name).filter((name) => isIP(name) && !name.startsWith("127.")));
  const { entry, close } = await openNamespace({ env, ports, addresses: [...literals], adopt });
  return {
    entry,
    close() {
      close();
      for (const connection of connections) connection.destroy();
    },
  };
}
