// The gateway's address as hosts know it, which a reverse proxy makes differ from the one that it listens on.
import type { IncomingMessage } from "node:http";
import type { Config } from "../plugin.ts";

type Listening = Pick<Config, "listen">;
type Asking = Pick<IncomingMessage, "headers">;

/** Where a protected resource describes itself (RFC 9728). */
export const METADATA_PATH = "/.well-known/oauth-protected-resource";

/** It goes into headers and events, so it can be nothing but a path. */
const PLAIN_PATH = /^(\/(?!\.\.?(\/|$))[\w.~%@:+=-]+)+$/;

/** Each proxy of a chain may add its own value. The first is the one that the host spoke to. */
const first = (header: string | string[] | undefined): string =>
  String(header ?? "")
    .split(",")[0]
    ?.trim() ?? "";

export const withoutLastSlash = (url: string): string => url.replace(/\/$/, "");

/** The sub-path that a proxy serves the gateway under, such as `/tools`. Empty for none. */
export function publicPrefix({ listen }: Listening, { headers }: Asking): string {
  if (listen.publicUrl) return withoutLastSlash(new URL(listen.publicUrl).pathname);
  const prefix = first(headers["x-forwarded-prefix"]).replace(/\/+$/, "");
  return PLAIN_PATH.test(prefix) ? prefix : "";
}

/** What hosts put before `/mcp`, with no last slash: `listen.publicUrl`, or else what this request says. */
export function publicUrl(config: Listening, request: Asking): string {
  if (config.listen.publicUrl) return config.listen.publicUrl;
  const { "x-forwarded-proto": protocol, host } = request.headers;
  const own = `${first(protocol) === "https" ? "https" : "http"}://${host}`;
  return (URL.canParse(own) ? new URL(own).origin : "http://localhost") + publicPrefix(config, request);
}
