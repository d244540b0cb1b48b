import type { Server } from "node:http";
import type { Socket } from "node:net";

/** Longer than proxies keep their idle connections, so that it is never we who close one as they reuse it. */
const KEEP_ALIVE_MS = 76_000;
/** The `Keep-Alive` header. Without it, some clients give a connection up after a few seconds. */
export const KEEP_ALIVE = `timeout=${KEEP_ALIVE_MS / 1000}`;

export interface Usage {
  /** How many responses are under way. */
  open: number;
  /** Set by the first sweep that finds none. */
  idleSince: number | undefined;
}

/** Closes idle connections in a sweep. Node's `keepAliveTimeout` would make and clear a timer for every request. */
export class Connections {
  #usage = new Map<Socket, Usage>();

  constructor(server: Server) {
    server.keepAliveTimeout = 0;
    server.on("connection", (socket) => {
      this.#usage.set(socket, { open: 0, idleSince: undefined });
      socket.on("close", () => this.#usage.delete(socket));
    });
  }

  /** Counts a response, which the caller takes off `open` when it closes. */
  begin(socket: Socket): Usage {
    const usage = this.#usage.get(socket) ?? { open: 0, idleSince: undefined };
    usage.open++;
    usage.idleSince = undefined;
    return usage;
  }

  sweep(now: number): void {
    for (const [socket, usage] of this.#usage) {
      if (usage.open > 0) continue;
      usage.idleSince ??= now;
      if (now - usage.idleSince > KEEP_ALIVE_MS) socket.destroy();
    }
  }
}
