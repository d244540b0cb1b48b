// `switchboard login` and `switchboard logout`.

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { isLoopback } from "../../http/loopback.ts";
import { stateFolder } from "../../lib/paths.ts";
import { openBrowser } from "../../lib/terminal/browser.ts";
import { say } from "../../lib/terminal/output.ts";
import type { Cli, Config, ServerSettings } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dig } from "../../protocol/json.ts";
import { Secrets } from "../../secrets/secrets.ts";
import { beginLogin, finishLogin } from "./code-flow.ts";
import { discover, findChallenge, SET_PROVIDER } from "./discovery.ts";
import type { OAuthSettings } from "./index.ts";
import { gatewayUrlOf, removeLogin, saveLogin } from "./saved-login.ts";
import type { OAuthServer } from "./server.ts";
import { hasCredential } from "./settings.ts";
import { revoke } from "./tokens.ts";

const MAX_WAIT_MINUTES = 10;
const WRONG_ADDRESS = "That is not the address that this login was sent back to.";

export function login(cli: Cli, name: string, options: { config?: string; browser: boolean }): Promise<number> {
  return withServer(cli, name, options.config, async (server, settings) => {
    checkUsesLogin(server, settings);
    const response = await findChallenge(server);
    const offer = await discover(server, response);
    if (server.gatewayUrl && (!offer || offer.isGuessed))
      throw new Error(
        response.status === 401
          ? "it offers no sign-in; set SWITCHBOARD_KEY to your key"
          : `it answers HTTP ${response.status}, and asks for no sign-in`,
      );
    if (!offer)
      throw new Error(
        `it answers HTTP ${response.status} and offers no OAuth login; if only its tools need one, call one first; else put a token in its \`headers\`, or ${SET_PROVIDER}`,
      );
    const listeners = await listenForRedirect(server.oauth);
    try {
      // Only a Unix socket's address is a string.
      const port = server.oauth.callbackPort ?? (listeners[0]?.address() as AddressInfo | undefined)?.port;
      const redirectUri = server.oauth.redirectUri ?? `http://127.0.0.1:${port}/callback`;
      const { url, state, pending } = await beginLogin(server, offer, redirectUri);
      const answer = waitForAnswer(listeners, redirectUri, state);
      say(`To log in to ${name}, open this address:\n\n${url}\n`);
      say(
        listeners.length > 0
          ? "If the browser is on another machine, it ends on a page that does not load. Paste that page's address here."
          : `The browser ends at ${redirectUri}. Paste that page's whole address here.`,
      );
      if (options.browser) openBrowser(url, process.env);
      const made = await finishLogin(server, pending, await answer);
      await saveLogin(server, made);
      say(`Logged in to ${name}.`);
      if (!made.tokens?.refresh) say("No refresh token was given, so log in again when this token runs out.");
    } finally {
      for (const listener of listeners) listener.close();
    }
  });
}

export function logout(cli: Cli, name: string, options: { config?: string }): Promise<number> {
  return withServer(cli, name, options.config, async (server) => {
    if (server.oauth.perCaller) throw new Error("each caller's login ends with their key, or at the provider");
    const login = await removeLogin(server);
    say(login ? `Logged out of ${name}.` : `There is no login for ${name}.`);
    if (!login?.tokens) return;
    const failure = await revoke(server, login).then(
      (isRevoked) => (isRevoked ? undefined : "it offers no way to"),
      (error) => server.secrets.mask(messageOf(error)),
    );
    const { issuer } = login.provider;
    say(
      failure
        ? `Its tokens are deleted here, but not revoked at ${issuer}: ${failure}.`
        : `${issuer} has revoked the login.`,
    );
  });
}

function settingsOf({ servers, disabled, file }: Config, name: string): ServerSettings {
  const settings = servers.find((server) => server.name === name);
  const off = disabled.find((server) => server.name === name);
  if (off) throw new Error(`it is disabled: ${off.problem ?? "enabled is false"}`);
  if (settings) return settings;
  throw new Error(`there is no such server in ${file}; it has ${servers.map((one) => one.name).join(", ") || "none"}`);
}

/** Runs a command on one remote server of the config, or on the gateway at a URL. Its failure names that server, and no secret. */
async function withServer(
  cli: Cli,
  name: string,
  configFile: string | undefined,
  run: (server: OAuthServer, settings: ServerSettings) => Promise<void>,
): Promise<number> {
  const isGateway = /^https?:\/\//.test(name);
  const config = isGateway ? await cli.bridgeConfig(name, configFile) : cli.loadForServers(configFile, [name]);
  const secrets = new Secrets();
  secrets.add(config.secrets);
  try {
    const settings = settingsOf(config, isGateway ? "gateway" : name);
    const { launch, oauth = {} } = settings;
    if (launch.kind === "process") throw new Error("it is a local program, which takes its credentials from `env`");
    if (!("url" in launch)) throw new Error("its tools are scripts, which need no login");
    const { env } = config;
    const server = { name: settings.name, launch, oauth, stateFolder: stateFolder(env), env, secrets, httpState: {} };
    await run(
      isGateway ? { ...server, gatewayUrl: gatewayUrlOf(server) } : { ...server, publicUrl: config.listen.publicUrl },
      settings,
    );
    // What a server lists depends on who is logged in.
    await cli.dropCatalogs(config, settings.name);
    return 0;
  } catch (cause) {
    throw new Error(secrets.mask(`${name}: ${messageOf(cause)}`), { cause });
  }
}

/** Throws unless the gateway would use a login for this server. */
function checkUsesLogin({ launch, oauth, gatewayUrl }: OAuthServer, { callerVariables }: ServerSettings): void {
  if (gatewayUrl && hasCredential(launch))
    throw new Error("SWITCHBOARD_KEY is set, and would be used in place of a login; remove it first");
  if (launch.transport === "ws") throw new Error("a WebSocket server takes its token from `headers`");
  if (oauth.perCaller) throw new Error("each caller logs in for themselves, with its log_in tool");
  if (oauth.grant === "client_credentials") throw new Error("it logs in by itself, with its client's secret");
  if (callerVariables.length > 0) throw new Error("it is reached with each caller's own variables, never with a login");
  if (hasCredential(launch))
    throw new Error(
      "it already has a credential in `headers` or `url`, which a login would not replace; remove that first",
    );
}

/** A browser may take `localhost` for either address. */
function addressesOf(url: URL | undefined): string[] {
  if (url?.hostname === "[::1]") return ["::1"];
  return url?.hostname === "localhost" ? ["127.0.0.1", "::1"] : [url?.hostname ?? "127.0.0.1"];
}

/** Listens on loopback only. With a redirect URI elsewhere, the user pastes the address or forwards it to `callbackPort`. */
async function listenForRedirect({ redirectUri, callbackPort }: OAuthSettings): Promise<Server[]> {
  const url = redirectUri === undefined ? undefined : new URL(redirectUri);
  const local = url?.protocol === "http:" && isLoopback(url.hostname) ? url : undefined;
  if (url && !local && !callbackPort) return [];
  const port = Number(local?.port || (callbackPort ?? (local ? 80 : 0)));
  const servers: Server[] = [];
  for (const address of addressesOf(local)) {
    const server = createServer();
    try {
      await once(server.listen(port, address), "listening");
      servers.push(server);
    } catch (cause) {
      const code = dig(cause, "code");
      // A machine may have no IPv6, and port 80 is seldom ours to take.
      if (port === 80 || (servers.length > 0 && code !== "EADDRINUSE")) continue;
      throw new Error(`cannot listen on port ${port} for the redirect URI: ${code}`, { cause });
    }
  }
  return servers;
}

/**
 * Waits for the browser's redirect, or for its address to be pasted into the terminal.
 * An answer without `state` is turned away, so that a web page cannot end the login.
 */
function waitForAnswer(servers: Server[], uri: string, state: string): Promise<URLSearchParams> {
  return new Promise((resolve, reject) => {
    const answerIn = (address: string): URLSearchParams | undefined => {
      const query = URL.parse(address, uri)?.searchParams;
      return query?.get("state") === state ? query : undefined;
    };
    for (const server of servers)
      server.on("request", (request, response) => {
        const query = answerIn(request.url ?? "");
        if (query) response.on("close", () => resolve(query));
        response.writeHead(query ? 200 : 400, { "content-type": "text/plain", connection: "close" });
        response.end(query ? "You can close this tab. The terminal shows how the login went." : WRONG_ADDRESS);
      });
    const pasted = createInterface({ input: process.stdin });
    if (servers.length === 0) pasted.on("close", () => reject(new Error("no address was pasted")));
    pasted.on("line", (line) => {
      const query = answerIn(line.trim().replace(/^["']|["']$/g, ""));
      if (query) resolve(query);
      else if (line.trim()) say(`${WRONG_ADDRESS} It starts with ${uri}; paste all of it.`);
    });
    const late = new Error(`no answer came within ${MAX_WAIT_MINUTES} minutes`);
    setTimeout(reject, MAX_WAIT_MINUTES * 60_000, late).unref();
  });
}
