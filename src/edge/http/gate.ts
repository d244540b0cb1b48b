// What the HTTP edge is given by the layers above it.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Principal } from "../../protocol/call.ts";
import type { GatewayError } from "../../protocol/errors.ts";
import type { Eventually } from "../../store/store.ts";

/** Says who holds a credential, under one config. */
export interface Gate {
  /** Throws unless this `Authorization` header is let in. A token from signing in counts only with its `request`. */
  authenticate(header: string | undefined, request?: IncomingMessage): Eventually<Principal>;
  /** What this config makes of a principal that an earlier one let in. Nothing, if it is no longer welcome. */
  renew(earlier: Principal): Principal | undefined;
}

export interface HttpOptions {
  /** The running config's gate. A reload replaces it. */
  gate(): Gate;
  /** The `WWW-Authenticate` header for a refusal, if a better token would help. */
  challenge(error: GatewayError, request: IncomingMessage): string | undefined;
  /** Serves every route but MCP's own. */
  routes(request: IncomingMessage, response: ServerResponse): Promise<void>;
}

/** What tells a refused host how to get in, or when to try again. */
export function refusalHeaders({ details }: GatewayError, challenge: string | undefined): Record<string, string> {
  if (challenge) return { "www-authenticate": challenge };
  return details.data?.retryAfter === undefined ? {} : { "retry-after": String(details.data.retryAfter) };
}
