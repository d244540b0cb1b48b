// How a host finds the identity provider by itself (RFC 9728).
import type { IncomingMessage } from "node:http";
import type { JwtSettings } from "../config/auth-schema.ts";
import type { GatewayError } from "../protocol/errors.ts";
import type { JsonObject } from "../protocol/json.ts";

export const METADATA_PATH = "/.well-known/oauth-protected-resource";

/** The gateway's public MCP URL. An audience that is no URL says nothing of it, so the request must. */
function resourceUrl({ audience }: JwtSettings, { headers }: IncomingMessage): string {
  if (/^https?:\/\//.test(audience) && URL.canParse(audience)) return audience;
  const own = `${headers["x-forwarded-proto"] === "https" ? "https" : "http"}://${headers.host}/mcp`;
  return URL.canParse(own) ? new URL(own).href : "http://localhost/mcp";
}

export const resourceMetadata = (jwt: JwtSettings, request: IncomingMessage): JsonObject => ({
  resource: resourceUrl(jwt, request),
  authorization_servers: [jwt.issuer],
  scopes_supported: jwt.scopes,
  bearer_methods_supported: ["header"],
  resource_name: "Switchboard",
});

/** The `WWW-Authenticate` header for a refusal, if a better token would help. */
export function challenge(
  error: GatewayError,
  jwt: JwtSettings | undefined,
  request: IncomingMessage,
): string | undefined {
  const lacksScope = error.details.data?.requiredScopes !== undefined;
  if (error.code !== "unauthorized" && !lacksScope) return undefined;
  const parameters = ['realm="switchboard"'];
  if (request.headers.authorization) parameters.push(`error="${lacksScope ? "insufficient_scope" : "invalid_token"}"`);
  if (jwt) {
    const { origin, pathname } = new URL(resourceUrl(jwt, request));
    parameters.push(`resource_metadata="${origin}${METADATA_PATH}${pathname.replace(/\/$/, "")}"`);
    if (jwt.scopes) parameters.push(`scope=${JSON.stringify(jwt.scopes.join(" "))}`);
  }
  return `Bearer ${parameters.join(", ")}`;
}
