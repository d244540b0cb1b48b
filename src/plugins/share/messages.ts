// What a gateway and the holder of a shared server tell each other, as one JSON object on each line.
//
// A gateway makes two connections to the holder's socket. On the first it sends a `Join`, and hears `News` for as long as
// it uses the server. The second is plain MCP once its `Join` is acknowledged. Only gateways of one version meet.

import type { Socket } from "node:net";
import type { Config, Instance, ServerSettings } from "../../plugin.ts";
import type { Reason } from "../../protocol/errors.ts";
import { splitLines } from "../../protocol/lines.ts";

/** What a new holder reads from this descriptor. It has secrets, which a command line would show to other users. */
export const ORDERS_DESCRIPTOR = 3;

export interface Address {
  socket: string;
  /** Each `Join` must have it, since a sandbox may be given the folder of the socket. */
  token: string;
}

/** Its address is the gateways' meeting place. */
export interface Orders extends Address {
  settings: ServerSettings;
  config: Pick<Config, "file" | "env" | "listen" | "secrets">;
}

/** A process from before `notBefore`, on the wall clock, must make way for a new one. */
export type Join = { token: string } & ({ kind: "news"; idleTimeout: number; notBefore: number } | { kind: "mcp" });

export type News =
  | { kind: "output"; line: string }
  /** All that its sandbox has lately refused. */
  | { kind: "refused"; hosts: string[] }
  /** A gateway says this before its first call, and the holder passes it on. */
  | { kind: "called" }
  /** `pid` is the holder's, so that what is measured under it is all that the server costs. */
  | ({ kind: "ready"; startedAt: number } & Pick<Instance, "pid" | "startMs">)
  | { kind: "failed"; message: string; reason?: Reason };

const MAX_LINE = 2 ** 24;

export const tell = (socket: Socket, message: Orders | Join | News): void =>
  void socket.write(`${JSON.stringify(message)}\n`);

/** Gives the function that stops the listening. A line that is not JSON ends the connection. */
export function listen<Message>(socket: Socket, hear: (message: Message) => void): () => void {
  const line = (text: string): void => {
    try {
      hear(JSON.parse(text));
    } catch {
      socket.destroy();
    }
  };
  const feed = splitLines(() => MAX_LINE, { line, overflow: () => socket.destroy() });
  socket.on("data", feed);
  return () => void socket.off("data", feed);
}

/** The only message that the other side sends before it is answered. Nothing if the connection closes first. */
export function firstMessage<Message>(socket: Socket): Promise<Message | undefined> {
  return new Promise((resolve) => {
    const stop = listen<Message>(socket, (message) => {
      stop();
      resolve(message);
    });
    socket.once("close", () => resolve(undefined));
  });
}
