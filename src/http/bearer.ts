// Bearer tokens on requests, and their renewal when a server rejects one.

import { GatewayError, messageOf } from "../protocol/errors.ts";
import {
  type Bounds,
  type HttpRequest,
  networkReason,
  type ResponseHandler,
  readBody,
  type Send,
  withHeaders,
} from "./request.ts";

/** What a server asks for in `WWW-Authenticate`. */
export interface Challenge {
  resourceMetadata?: string;
  scope?: string;
  error?: string;
}

/** The header may come twice, or offer other schemes first. Amazon's API Gateway renames it. */
export function parseChallenge(header: (name: string) => unknown): Challenge {
  const text = String(header("www-authenticate") ?? header("x-amzn-remapped-www-authenticate") ?? "");
  const pairs = [...text.matchAll(/\b(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))/g)];
  const field = (name: string): string | undefined => {
    const found = pairs.find(([, key]) => key?.toLowerCase() === name);
    return found?.[2] || found?.[3];
  };
  return { resourceMetadata: field("resource_metadata"), scope: field("scope"), error: field("error") };
}

/** Gives the tokens for a connection's requests. */
export interface TokenSource {
  token(): string | undefined | Promise<string | undefined>;
  /** After a 401: gives another token, or throws why there is none. */
  renew(refused: string | undefined, challenge?: Challenge): Promise<string>;
  /** After a redirect that may lead to a sign-in page: gives the same token if it cannot be refreshed. */
  refresh?(suspect: string): Promise<string | undefined>;
  /** After a 403: the failure to report, if it is one that more scopes would mend. */
  lackOfScope(challenge: Challenge): GatewayError | undefined;
  close(): void;
}

/** A 401 or 403, and the token that the request had. */
interface Rejection {
  status: number;
  challenge: Challenge;
  body: Buffer;
  token: string | undefined;
  /** Set if that token was itself the replacement for a rejected one. */
  isRenewed: boolean;
}

/** What a kind of server means by a failed request. */
export interface BearerPolicy<R> {
  token(): string | undefined | Promise<string | undefined>;
  /** Bounds the body of a rejection. */
  bounds(request: R): Bounds;
  /** Promises the token to try next. Without a promise or a token, the rejection is the response. It may throw. */
  rejected(request: R, rejection: Rejection): Promise<string | undefined> | undefined;
  /** The same for an error, such as a redirect to a sign-in page. It may promise another error instead. */
  failed?(request: R, error: GatewayError, token: string): Promise<string | undefined | GatewayError> | undefined;
}

export function withBearer<R extends HttpRequest>(send: Send<R>, policy: BearerPolicy<R>): Send<R> {
  return (request, handler) => {
    let abandon: (() => void) | undefined;
    let isAbandoned = false;
    const fail = (error: unknown): void => {
      if (!isAbandoned) handler.error(GatewayError.from(error));
    };
    const whenReady = <T>(token: Promise<T>, next: (token: T) => void): void =>
      void token.then((given) => isAbandoned || next(given), noToken).catch(fail);
    const attempt = (token: string | undefined, isRenewed: boolean): void => {
      const start: ResponseHandler["start"] = (status, headers) => {
        if (status !== 401 && status !== 403) return handler.start(status, headers);
        return readBody(policy.bounds(request), (body) => {
          const passOn = (): void => {
            const reader = handler.start(status, headers);
            try {
              reader.data(body);
              reader.end();
            } finally {
              reader.discard?.();
            }
          };
          const challenge = parseChallenge((name) => headers[name]);
          const next = policy.rejected(request, { status, challenge, body, token, isRenewed });
          if (next) whenReady(next, (fresh) => (fresh === undefined ? passOn() : attempt(fresh, true)));
          else passOn();
        });
      };
      const error = (cause: GatewayError): void => {
        const next = token && !isRenewed && policy.failed?.(request, cause, token);
        if (next) whenReady(next, (fresh) => (fresh instanceof GatewayError ? fail(fresh) : attempt(fresh, true)));
        else fail(cause);
      };
      abandon = send(token ? withHeaders(request, { authorization: `Bearer ${token}` }) : request, { start, error });
    };
    const token = policy.token();
    if (token instanceof Promise) whenReady(token, (given) => attempt(given, false));
    else attempt(token, false);
    return () => {
      isAbandoned = true;
      abandon?.();
    };
  };
}

function noToken(cause: unknown): never {
  throw new GatewayError("unavailable", messageOf(cause), { reason: networkReason(cause), cause, httpStatus: 401 });
}
