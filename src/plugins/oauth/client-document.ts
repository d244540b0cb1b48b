// Client ID metadata documents: the gateway's client id is the https URL at which it describes itself, so a provider
// needs no registration.

import { lookup } from "node:dns/promises";
import { isPublicAddress, unbracketed } from "../../http/public-address.ts";
import type { Hooks } from "../../plugin.ts";
import type { Provider } from "./discovery.ts";
import type { OAuthServer } from "./server.ts";

const DOCUMENT_PATH = /^\/oauth\/client(?:\/([\w.%~-]{1,200}))?\.json$/;

/** Callers' logins have a document for each server, as each has a callback of its own. `switchboard login` has one. */
const urlOf = (publicUrl: string, server: string | undefined): string =>
  `${publicUrl}/oauth/client${server === undefined ? "" : `/${server}`}.json`;

/** Serves the documents. Any name has one, so a stranger cannot learn which servers there are. */
export function documentRoute(publicUrl: string): Hooks["route"] {
  return ({ method, url = "" }, response) => {
    const [path, server] = DOCUMENT_PATH.exec(url) ?? [];
    if (!path || (method !== "GET" && method !== "HEAD")) return undefined;
    const callback = `${publicUrl}/oauth/callback`;
    const document = {
      client_id: urlOf(publicUrl, server),
      client_name: "Switchboard",
      application_type: server ? "web" : "native",
      // A loopback URI holds for any port (RFC 8252, 7.3).
      redirect_uris: server ? [callback, `${callback}?server=${server}`] : ["http://127.0.0.1/callback"],
      response_types: ["code"],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    };
    response.writeHead(200, { "content-type": "application/json", "cache-control": "max-age=3600" });
    response.end(JSON.stringify(document));
    return Promise.resolve();
  };
}

/** Gives nothing for a name that cannot be resolved here, as behind a proxy. */
const isPublic = (url: string): Promise<boolean | undefined> =>
  lookup(unbracketed(new URL(url).hostname)).then(
    ({ address }) => isPublicAddress(address),
    () => undefined,
  );

/** The URL to use as the client id, unless the provider takes none, or registering is more likely to work. */
export async function documentFor(server: OAuthServer, provider: Provider): Promise<string | undefined> {
  const { publicUrl, oauth, caller, name } = server;
  const { client_id_metadata_document_supported: isTaken, token_endpoint_auth_methods_supported: methods } = provider;
  if (!isTaken || methods?.includes("none") === false) return undefined;
  if (!publicUrl?.startsWith("https:") || oauth.clientDocument === false) return undefined;
  const canRegister = provider.registration_endpoint !== undefined;
  // The command may run while the gateway does not, and then nothing serves the document.
  if (!caller) return canRegister || oauth.redirectUri ? undefined : urlOf(publicUrl, undefined);
  const isOutOfReach = canRegister && (await isPublic(provider.issuer)) && (await isPublic(publicUrl)) === false;
  return isOutOfReach ? undefined : urlOf(publicUrl, encodeURIComponent(name));
}
