// Asks the system who is at the other end of a loopback connection. Any account on the machine can reach such a port,
// so without `auth` this is all that tells the user's own programs from the others'.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { open, readdir, readFile, readlink } from "node:fs/promises";
import { isIPv4, type Socket } from "node:net";
import { endianness, userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { systemProgram } from "../../lib/programs.ts";

/** `unproven` is this account's, but cannot be told from a sandboxed server that is running. */
export type Peer = "own" | "other" | "sandboxed" | "unproven" | "unknown";

/** A connection's two ends. A socket forgets them when it closes. */
interface Ends {
  from: { address: string; port: number };
  to: { address: string; port: number };
}

/** Judges several connections with one look at the system. One that it leaves out is `unknown`. */
type LookUp = (connections: Ends[], mayHaveSandboxes: boolean) => Promise<Map<Ends, Peer>>;

/** Every sandbox has its home in this part of a state folder, and so names it in its command line or environment. */
const SANDBOXES = "sandboxes";
const COMMAND_MS = 10_000;
/** The kernel's table is no snapshot: a row can be missed while other connections come and go. */
const TABLE_READS = 3;
/** Too short for the system to give an ended process's id to another. */
const SAME_PIDS_MS = 1000;
const PIECES = 16;
const PIECE_BYTES = 3072;

const isAccepted = (uid: number): boolean => uid === 0 || uid === process.geteuid?.();

/** An end as /proc/net writes it: each 32-bit word of the address in the machine's byte order, and then the port. */
function inTable({ address, port }: Ends["from"], table: string): string | undefined {
  const v4 = address.replace(/^::ffff:/, "");
  const prefix = table === "tcp6" ? [...Array(10).fill(0), 255, 255] : [];
  if (!isIPv4(v4) && (address !== "::1" || table !== "tcp6")) return undefined;
  const bytes = Buffer.from(isIPv4(v4) ? [...prefix, ...v4.split(".").map(Number)] : [...Array(15).fill(0), 1]);
  if (endianness() === "LE") bytes.swap32();
  return `${bytes.toString("hex")}:${port.toString(16).padStart(4, "0")}`.toUpperCase();
}

/** A socket that its program has closed has no inode, and is listed as root's whoever made it, so it must not match. */
const OPEN_SOCKET = /: (\S+ \S+) \S+ \S+ \S+ \S+ +(\d+) +\d+ ([1-9]\d*)/g;

type Row = { uid: number; inode: string };

/** Adds the rows of the callers' sockets to `rows`. Reading costs by the row, so it stops once it has them all. */
async function readTable(table: string, connections: Ends[], rows: Map<Ends, Row>): Promise<void> {
  const wanted = new Map<string, Ends>();
  for (const ends of connections) {
    const [from, to] = [inTable(ends.from, table), inTable(ends.to, table)];
    if (from && to && !rows.has(ends)) wanted.set(`${from} ${to}`, ends);
  }
  if (wanted.size === 0 || !existsSync(`/proc/net/${table}`)) return;
  // The kernel gives less than a page for each read. With smaller pieces, one trip to the thread pool makes many reads.
  const chunk = Buffer.allocUnsafe(PIECES * PIECE_BYTES);
  const pieces = Array.from({ length: PIECES }, (_, at) => chunk.subarray(at * PIECE_BYTES, (at + 1) * PIECE_BYTES));
  const file = await open(`/proc/net/${table}`);
  try {
    let rest = "";
    while (wanted.size > 0) {
      const { bytesRead } = await file.readv(pieces);
      if (bytesRead === 0) return;
      const text = rest + chunk.toString("latin1", 0, bytesRead);
      const end = text.lastIndexOf("\n") + 1;
      rest = text.slice(end);
      for (const [, key = "", uid, inode = ""] of text.slice(0, end).matchAll(OPEN_SOCKET)) {
        const ends = wanted.get(key);
        if (ends && wanted.delete(key)) rows.set(ends, { uid: Number(uid), inode });
      }
    }
  } finally {
    await file.close();
  }
}

/** A process may end at any time, and another account's is closed to us. Any other failure must not hide a sandbox. */
const orEmpty = (reading: Promise<string>): Promise<string> =>
  reading.catch((error) => (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(error.code) ? "" : Promise.reject(error)));

/** The newest first, as a caller is most often among them. */
const processIds = async (): Promise<string[]> =>
  (await readdir("/proc")).filter((name) => /^\d+$/.test(name)).sort((a, b) => Number(b) - Number(a));

/** The processes among which the last search found no sandbox. A sandbox always begins a new one. */
let searched = { pids: new Set<string>(), at: 0 };

/** Whether a sandbox of any gateway shares our network. */
async function isSandboxRunning(): Promise<boolean> {
  const isOne = async (pid: string): Promise<boolean> => {
    if ((await orEmpty(readFile(`/proc/${pid}/comm`, "latin1"))) !== "bwrap\n") return false;
    const words = await orEmpty(readFile(`/proc/${pid}/cmdline`, "latin1"));
    return words.includes("\0--share-net\0") && words.includes(`/${SANDBOXES}/`);
  };
  const at = performance.now();
  const all = await processIds();
  const pids = at - searched.at < SAME_PIDS_MS ? all.filter((pid) => !searched.pids.has(pid)) : [...all];
  // In groups, so that a machine with thousands of processes does not use up our file descriptors.
  while (pids.length > 0) if ((await Promise.all(pids.splice(0, 32).map(isOne))).includes(true)) return true;
  searched = { pids: new Set(all), at };
  return false;
}

/**
 * Those of the sockets that no process beside us holds. Each sandbox has a PID namespace of its own. Looking for the
 * socket inside it would not do, as a process can hide its descriptors.
 */
async function heldElsewhere(inodes: string[]): Promise<Set<string>> {
  const missing = new Set(inodes);
  const ours = await readlink("/proc/self/ns/pid");
  for (const pid of await processIds()) {
    if (missing.size === 0) break;
    if ((await orEmpty(readlink(`/proc/${pid}/ns/pid`))) !== ours) continue;
    const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
    for (const link of await Promise.all(descriptors.map((fd) => orEmpty(readlink(`/proc/${pid}/fd/${fd}`)))))
      missing.delete(/^socket:\[(\d+)\]$/.exec(link)?.[1] ?? "");
  }
  return missing;
}

const onLinux: LookUp = async (connections, mayHaveSandboxes) => {
  // This comes first: a sandbox that has ended before it has also closed its sockets before the table is read.
  const needsProof = mayHaveSandboxes && (await isSandboxRunning());
  const rows = new Map<Ends, Row>();
  for (let reads = 0; reads < TABLE_READS && rows.size < connections.length; reads++)
    for (const table of ["tcp", "tcp6"]) await readTable(table, connections, rows);
  const ours = [...rows.values()].filter(({ uid }) => uid === process.geteuid?.());
  const unproven = needsProof ? await heldElsewhere(ours.map(({ inode }) => inode)) : undefined;
  const judge = ({ uid, inode }: Row): Peer => (!isAccepted(uid) ? "other" : unproven?.has(inode) ? "unproven" : "own");
  return new Map([...rows].map(([ends, row]) => [ends, judge(row)]));
};

async function outputOf(program: string, ...args: string[]): Promise<string> {
  const options = { timeout: COMMAND_MS, maxBuffer: 64 * 1024 * 1024, windowsHide: true };
  // lsof exits with 1 when it finds nothing.
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
    if (error.code !== 1) throw error;
    return error;
  });
  return stdout;
}

const withPort = ({ address, port }: Ends["from"]): string => `${isIPv4(address) ? address : `[${address}]`}:${port}`;

/** The processes that have a sandbox's home, or descend from one that has. */
async function sandboxedOnMacos(): Promise<(pid: string) => boolean> {
  const lines = (await outputOf("/bin/ps", "-axEww", "-o", "pid=,ppid=,command=")).split("\n");
  const processes = new Map(lines.map((line) => [line.trim().split(/ +/, 1)[0], line]));
  const home = new RegExp(` HOME=[^=]*/${SANDBOXES}/[\\da-f]{32}`);
  return (pid) => {
    for (let line = processes.get(pid), depth = 0; line && depth < 100; depth++) {
      if (home.test(line)) return true;
      line = processes.get(line.trim().split(/ +/, 2)[1]);
    }
    return false;
  };
}

/** Unless we are root, lsof lists only our own account's processes. */
export const withLsof: LookUp = async (connections, mayHaveSandboxes) => {
  const wanted = new Map(connections.map((ends) => [`n${withPort(ends.from)}->${withPort(ends.to)}`, ends]));
  const ports = [...new Set(connections.map(({ to }) => to.port))].join();
  const lsof = process.platform === "darwin" ? "/usr/sbin/lsof" : "lsof";
  const listed = await outputOf(lsof, "-nPw", `-iTCP:${ports}`, "-Fpun");
  const isSandboxed = mayHaveSandboxes && process.platform === "darwin" ? await sandboxedOnMacos() : undefined;
  const peers = new Map<Ends, Peer>();
  let [pid, uid] = ["", Number.NaN];
  for (const line of listed.split("\n")) {
    if (line.startsWith("p")) pid = line.slice(1);
    if (line.startsWith("u")) uid = Number(line.slice(1));
    const ends = wanted.get(line);
    if (ends) peers.set(ends, !isAccepted(uid) ? "other" : isSandboxed?.(pid) ? "sandboxed" : "own");
  }
  return peers;
};

const onWindows: LookUp = async (connections) => {
  const account = [process.env.USERDOMAIN, userInfo().username].filter(Boolean).join("\\");
  const [table, tasks] = await Promise.all([
    outputOf(systemProgram("netstat.exe"), "-ano"),
    outputOf(systemProgram("tasklist.exe"), "/FI", `USERNAME eq ${account}`, "/FO", "CSV", "/NH"),
  ]);
  return windowsPeers(connections, table, tasks);
};

/** Judges by netstat's `table` of connections, and tasklist's `tasks` of this account. */
export function windowsPeers(connections: Ends[], table: string, tasks: string): Map<Ends, Peer> {
  const ours = new Set([...tasks.matchAll(/^"[^"]*","(\d+)"/gm)].map(([, pid]) => pid));
  const wanted = new Map(connections.map((ends) => [`${withPort(ends.from)} ${withPort(ends.to)}`, ends]));
  const peers = new Map<Ends, Peer>();
  // The state between them is in the user's language, and may be several words.
  for (const [, from, to, pid] of table.matchAll(/^ *TCP +(\S+) +(\S+) .* ([1-9]\d*)\r?$/gm)) {
    const ends = wanted.get(`${from} ${to}`);
    if (ends) peers.set(ends, ours.has(pid) ? "own" : "other");
  }
  return peers;
}

const LOOK_UPS: Record<string, LookUp> = { linux: onLinux, win32: onWindows };

/** Runs one look-up at a time. The connections that come meanwhile share the next, so a burst costs two. */
export class Peers {
  #stateFolder: () => string;
  #asked = new WeakMap<Socket, Promise<Peer>>();
  #last: Promise<unknown> = Promise.resolve();
  #next: { connections: Ends[]; peers: Promise<Map<Ends, Peer>> } | undefined;

  constructor(stateFolder: () => string) {
    this.#stateFolder = stateFolder;
  }

  /** Fails if the system cannot be asked, and then asks again the next time. */
  of(socket: Socket): Promise<Peer> {
    const peer = this.#asked.get(socket) ?? this.#lookUp(socket);
    this.#asked.set(socket, peer);
    peer.catch(() => this.#asked.delete(socket));
    return peer;
  }

  async #lookUp({ remoteAddress, remotePort, localAddress, localPort }: Socket): Promise<Peer> {
    if (!remoteAddress || !remotePort || !localAddress || !localPort) return "unknown";
    const ends = { from: { address: remoteAddress, port: remotePort }, to: { address: localAddress, port: localPort } };
    if (!this.#next) {
      const connections: Ends[] = [];
      const peers = this.#last.then(() => {
        this.#next = undefined;
        return (LOOK_UPS[process.platform] ?? withLsof)(connections, existsSync(join(this.#stateFolder(), SANDBOXES)));
      });
      this.#last = peers.catch(() => {});
      this.#next = { connections, peers };
    }
    this.#next.connections.push(ends);
    return (await this.#next.peers).get(ends) ?? "unknown";
  }
}
