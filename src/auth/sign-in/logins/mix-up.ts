// A hostile provider can pass the browser on to an honest one, whose code it would then be sent (RFC 9700, 4.4).
// `state` is no defence, as it passes that on too. The answer must say where it comes from: by `iss`, or by its address.
import { isPerCaller } from "../../../config/sign-in.ts";
import type { OAuthServer } from "../../../upstream/login.ts";
import type { Provider } from "../../../upstream/oauth/discovery.ts";
import type { Pending } from "../../../upstream/oauth/provider.ts";
import type { Site } from "../site.ts";

/** The redirect URI, which names the server where nothing else would tell its provider from another's. */
export function callbackFor(site: Site, { name, launch: { oauth } }: OAuthServer, provider: Provider): string {
  const common = `${site.url}/oauth/callback`;
  const own = `${common}?${new URLSearchParams({ server: name })}`;
  // The owner has registered this client, and only they know with which of the two.
  if (oauth?.clientId) return oauth.redirectUri === own ? own : common;
  const hasOthers = site.core.config.servers.filter(isPerCaller).length > 1;
  return hasOthers && !provider.authorization_response_iss_parameter_supported ? own : common;
}

/** Throws if the answer is another provider's. Where the issuer is known, `finishLogin` compares `iss` with it. */
export function checkSender({ launch: { oauth } }: OAuthServer, pending: Pending, answer: URLSearchParams): void {
  if (answer.get("server") !== new URL(pending.redirectUri).searchParams.get("server"))
    throw new Error("the answer came to another redirect URI than its provider was given");
  const iss = answer.get("iss");
  if (iss === null || oauth?.issuer || !oauth?.authorizationUrl || !oauth.tokenUrl) return;
  const origins = [oauth.authorizationUrl, oauth.tokenUrl].map((url) => new URL(url).origin);
  if (!URL.canParse(iss) || !origins.includes(new URL(iss).origin))
    throw new Error("the answer names an issuer at another address; if that is right, set oauth.issuer");
}
