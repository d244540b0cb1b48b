import { type Config, inEveryProject, loadConfig } from "../config/load.ts";
import { stateFolder } from "../config/paths.ts";
import { inheritedEnv, type RemoteLaunch } from "../config/servers.ts";
import { messageOf } from "../protocol/errors.ts";
import { Secrets } from "../secrets.ts";
import { begin, discover } from "../upstream/oauth/provider.ts";
import { changeLogin } from "../upstream/oauth/saved-login.ts";
import { knock, type OAuthServer } from "../upstream/oauth/server.ts";
import { listenForRedirect } from "./login/redirect.ts";
import { openBrowser } from "./terminal/browser.ts";
import { say } from "./terminal/say.ts";

/** Throws unless the gateway would use a login for this server. */
function launchOf({ servers, disabled, file }: Config, name: string): RemoteLaunch {
  const settings = servers.find((server) => server.name === name);
  const off = disabled.find((server) => server.name === name);
  if (off) throw new Error(`it is disabled: ${off.problem ?? "enabled is false"}`);
  if (!settings)
    throw new Error(
      `there is no such server in ${file}; it has ${servers.map((one) => one.name).join(", ") || "none"}`,
    );
  const { launch, callerVariables } = settings;
  if (launch.kind === "scripts") throw new Error("its tools are scripts, which need no login");
  if (launch.kind === "process") throw new Error("it is a local program, which takes its credentials from `env`");
  if (launch.transport === "ws") throw new Error("a WebSocket server takes its token from `headers`");
  if (callerVariables.length > 0) throw new Error("it is reached with each caller's own variables, never with a login");
  if (new Headers(launch.headers).has("authorization") || new URL(launch.url).username)
    throw new Error(
      "it already has a credential in `headers` or `url`, which a login would not replace; remove that first",
    );
  return launch;
}

async function signIn(server: OAuthServer, show: (url: URL) => void): Promise<void> {
  const response = await knock(server);
  const offer = await discover(server, response);
  if (!offer)
    throw new Error(
      `it answers HTTP ${response.status} and offers no OAuth login; if it needs a token, put that in its \`headers\``,
    );
  const redirect = await listenForRedirect(server.launch.oauth?.callbackPort);
  try {
    const attempt = await begin(server, offer, redirect.uri);
    const answer = redirect.answer(attempt.state, say);
    say(`To log in to ${server.name}, open this address:\n\n${attempt.url}\n`);
    say("If the browser is on another machine, it ends on a page that does not load. Paste that page's address here.");
    show(attempt.url);
    const login = await attempt.finish(await answer);
    if ((await knock(server, login.tokens?.access)).status === 401)
      throw new Error(`it refuses the token that ${offer.provider.issuer} gave for it; check oauth.scope`);
    await changeLogin(server, (save) => save(login));
    say(`Logged in to ${server.name}.`);
    if (!login.tokens?.refresh) say("No refresh token was given, so log in again when this token runs out.");
  } finally {
    redirect.close();
  }
}

export async function login(name: string, options: { config?: string; browser: boolean }): Promise<number> {
  const config = inEveryProject(loadConfig(options.config));
  const secrets = new Secrets();
  secrets.add(config.secrets);
  try {
    const launch = launchOf(config, name);
    const server = { name, launch, stateFolder: stateFolder(config.env), env: inheritedEnv(config.env), secrets };
    await signIn(server, (url) => options.browser && openBrowser(url, process.env));
    return 0;
  } catch (cause) {
    throw new Error(secrets.mask(`${name}: ${messageOf(cause)}`), { cause });
  }
}
