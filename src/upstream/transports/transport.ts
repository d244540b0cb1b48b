import type { Duplex } from "node:stream";
import type { Limits } from "../../config/schema.ts";
import type { TokenSource } from "../../http/bearer.ts";
import type { HttpState } from "../../http/request.ts";
import type { Sendable } from "../../lib/outbox.ts";
import type { Era } from "../../protocol/eras.ts";
import type { GatewayError } from "../../protocol/errors.ts";
import type { JsonData } from "../../protocol/json.ts";

/** One JSON-RPC message on its way to a server, with what a transport needs to know of it. */
export interface Outgoing {
  text: Sendable;
  era: Era;
  /** Set on a request. */
  id?: number;
  method?: string;
  /** Modern HTTP's `Mcp-Name` and `Mcp-Param-*`. */
  headers?: Record<string, string>;
}

export interface TransportEvents {
  /** `via` is the request on whose response stream the message came, where the transport has such streams. */
  message(data: JsonData, via?: number): void;
  /** A message was too large to keep. `head` and `tail` are its two ends, where its id may be. */
  dropped(head: string, tail: string, error: GatewayError): void;
  /** The transport can tell that this request will get no answer. */
  failed(id: number, error: GatewayError): void;
  /** Notifications may have been sent while no stream was open for them. */
  missed(): void;
  /** No new request can be sent. */
  lost(error: GatewayError): void;
}

export interface Transport {
  /** Whether each request has a stream of its own, which can outlive the loss of the connection. */
  readonly streamPerRequest: boolean;
  /** Never throws. Where messages can overtake each other, the promise tells when this one has arrived. */
  send(message: Outgoing): Promise<void> | undefined;
  /** Closes a request's own stream, or takes it back if it still waits to be sent. */
  abandon?(id: number): void;
  /** Told that a request has its answer, so that the end of its stream is no fault. */
  answered?(id: number): void;
  /** Told of a legacy handshake's version, and again when the handshake is complete. */
  negotiated?(version: string): void;
  initialized?(): Promise<void>;
  close(): Promise<void>;
}

export interface TransportOptions {
  /** Read at each use, as a reload may change them. */
  limits(): Limits;
  /** The environment that a child inherits, and that names the proxy. */
  env: Record<string, string>;
  /** The instance's cookies, and the pause that the server has asked it for. They outlast its connections. */
  httpState?: HttpState;
  /** Takes a line that a server printed outside the protocol. */
  output(line: string): void;
  /** Told the id of a server's process. */
  spawned?(pid: number | undefined): void;
  /** Set if another program runs the server's process. It gives a stream to that. */
  openStream?(): Promise<Duplex>;
  /** Set if the server may be sent a login's tokens. */
  openTokens?(): TokenSource;
}
