// A host's OAuth client for a server, with the redirect that it was registered for.

import { OAUTH_KEYS } from "../../config/pasted/spellings.ts";
import { dig, isObject } from "../../protocol/json.ts";
import { Fields } from "./fields.ts";
import type { Reading } from "./launch.ts";

export interface ImportedOAuth {
  clientId?: string;
  clientSecret?: string;
  scope?: string;
  callbackPort?: string;
  redirectUri?: string;
  issuer?: string;
  authorizationUrl?: string;
  tokenUrl?: string;
}

const LOOPBACK = /^http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(\/|$)/;

/** Where each host has the browser sent. A provider takes nothing else for a client that was registered by hand. */
function usualRedirect(host: string, port: string | undefined): string | undefined {
  if (host === "claude-code") return port && `http://localhost:${port}/callback`;
  if (host === "opencode") return `http://127.0.0.1:${port ?? 19876}/mcp/oauth/callback`;
  return host === "vscode" ? "http://127.0.0.1:33418/" : undefined;
}

export function oauthSettings({ fields, rewrite, entry, notes }: Reading): ImportedOAuth {
  const given = fields.take("oauth", "auth");
  const own = new Fields(isObject(given) ? given : {});
  const text = (value: unknown): string | undefined => (value ? rewrite([value].flat().join(" ")) : undefined);
  const clientId = text(own.take("clientId", ...OAUTH_KEYS.clientId));
  // Codex also has these two at the top of its file, for all its servers.
  const shared = (key: string): unknown => clientId && dig(entry.root, key);
  const port = text(own.take("callbackPort", ...OAUTH_KEYS.callbackPort) ?? shared("mcp_oauth_callback_port"));
  const named = text(
    own.take("redirectUri", ...OAUTH_KEYS.redirectUri, "callback_url") ?? shared("mcp_oauth_callback_url"),
  );
  const registered = named ?? (clientId && usualRedirect(entry.dialect.id, port));
  const redirectUri = registered && LOOPBACK.test(registered) ? registered : undefined;
  const oauth = {
    clientId,
    clientSecret: text(own.take("clientSecret", ...OAUTH_KEYS.clientSecret)),
    scope: text(own.take("scope", ...OAUTH_KEYS.scope) ?? fields.take("scopes")),
    callbackPort: redirectUri ? undefined : port,
    redirectUri,
    issuer: text(own.take("issuer")),
    authorizationUrl: text(own.take("authorizationUrl")),
    tokenUrl: text(own.take("tokenUrl")),
  };
  if ((clientId || named) && !redirectUri)
    notes.add("if `login` is refused, set `oauth.redirectUri` to a loopback address that its client is registered for");
  own.take("enabled");
  if (own.unread.length > 0) notes.add(`not carried over: ${own.unread.map((key) => `oauth.${key}`).join(", ")}`);
  return oauth;
}
