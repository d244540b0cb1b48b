// How a host finds the identity provider by itself (RFC 9728).
import type { IncomingMessage } from "node:http";
import type { JwtSettings } from "../config/auth-schema.ts";
import type { Config } from "../config/load.ts";
import { publicPrefix, publicUrl } from "../edge/http/public-url.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { JsonObject } from "../protocol/json.ts";

export const METADATA_PATH = "/.well-known/oauth-protected-resource";

/** An audience that is a URL is the gateway's public MCP URL. Any other says nothing of it. */
function audienceUrl({ auth }: Config): string | undefined {
  const audience = auth?.jwt?.audience ?? "";
  return /^https?:\/\//.test(audience) && URL.canParse(audience) ? audience : undefined;
}

/** Under a sub-path the standard place, at the origin's root, is not the gateway's to serve. */
function metadataUrl(config: Config, request: IncomingMessage): string {
  const audience = audienceUrl(config);
  if (!audience || config.listen.publicUrl) return `${publicUrl(config, request)}${METADATA_PATH}/mcp`;
  const { origin, pathname } = new URL(audience);
  const prefix = publicPrefix(config, request);
  return `${origin}${prefix}${METADATA_PATH}${prefix ? "/mcp" : pathname.replace(/\/$/, "")}`;
}

export const resourceMetadata = (config: Config, jwt: JwtSettings, request: IncomingMessage): JsonObject => ({
  resource: audienceUrl(config) ?? `${publicUrl(config, request)}/mcp`,
  authorization_servers: [jwt.issuer],
  scopes_supported: jwt.scopes,
  bearer_methods_supported: ["header"],
  resource_name: "Switchboard",
});

/** The `WWW-Authenticate` header for a refusal, if a better token would help. */
export function challenge(error: GatewayError, config: Config, request: IncomingMessage): string | undefined {
  const jwt = config.auth?.jwt;
  const lacksScope = error.details.data?.requiredScopes !== undefined;
  if (error.code !== "unauthorized" && !lacksScope) return undefined;
  const parameters = ['realm="switchboard"'];
  if (request.headers.authorization) parameters.push(`error="${lacksScope ? "insufficient_scope" : "invalid_token"}"`);
  if (config.auth?.signIn) {
    // Hosts compare the document's `resource` with the URL that they were given, profile and all.
    const endpoint = /^\/(mcp|sse)(\/[\w.~%!$&'()*+,;=:@-]+)?\/?(?=\?|$)/.exec(request.url ?? "")?.[0] ?? "/mcp";
    parameters.push(`resource_metadata="${publicUrl(config, request)}${METADATA_PATH}${endpoint}"`);
    if (lacksScope) parameters.push(`scope=${JSON.stringify(jwt?.scopes?.join(" "))}`);
  } else if (jwt) {
    parameters.push(`resource_metadata="${metadataUrl(config, request)}"`);
    if (jwt.scopes) parameters.push(`scope=${JSON.stringify(jwt.scopes.join(" "))}`);
  }
  return `Bearer ${parameters.join(", ")}`;
}

/** Not a 401, for which a host would throw its good token away and have the user log in again. */
export const cannotCheck = (why: string): GatewayError =>
  new GatewayError("not_accepting", `The bearer token cannot be checked now: ${why}`, { data: { retryAfter: 5 } });
