// The command line's declarations, from which `--help` and the manual's list of commands are made.
// Each command is loaded only when it is run, so that none pays for another's libraries.

import { Command, InvalidArgumentError, Option } from "commander";
import { PRODUCT } from "../lib/product.ts";
import type { PluginCommand } from "../plugin.ts";
import { MANIFESTS } from "../plugins/index.ts";
import type { Cli } from "./plugin-cli.ts";

/** Node fires a longer timer at once. */
const MAX_TIMER_SECONDS = 2_147_483;

function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError("A port is a number from 0 to 65535.");
  return Number(text);
}

function seconds(text: string): number {
  if (!(Number(text) > 0)) throw new InvalidArgumentError("It must be a number of seconds.");
  return Math.min(Number(text), MAX_TIMER_SECONDS);
}

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const program = new Command("switchboard")
  .description("An MCP gateway: all your MCP servers in one file, behind one endpoint.")
  .version(PRODUCT.version)
  .option("-c, --config <file>", "the config (default: a trusted ./gateway.yaml, then your own, then the bundled one)")
  .option("--workspace <folder>", "the project, for ${workspaceFolder} and `projects` (default: the current folder)")
  // In the environment, it reaches every load and reload of the config.
  .on("option:workspace", (folder: string) => Object.assign(process.env, { SWITCHBOARD_WORKSPACE: folder }))
  .configureHelp({ showGlobalOptions: true });

/** A function of a command's arguments and then all options, which gives the exit code. */
type Run = (...args: never[]) => Promise<number>;

/** Declares a command. `load` gives a module that exports its function under the command's name. */
function command<Name extends string>(
  name: Name,
  description: string,
  load: () => Promise<Record<NoInfer<Name>, Run>>,
  parent = program,
  hidden = false,
): Command {
  const declared = parent.command(name, { hidden }).description(description);
  return declared.action(async () => {
    // Commander has checked them against the command's declaration.
    const args = [...declared.processedArgs, declared.optsWithGlobals()] as never[];
    const run = async (): Promise<number> => (await load())[name](...args);
    process.exitCode = await run().catch(async (error) => {
      // A command looks for its config before it changes anything, so it can begin again.
      if (error?.name === "UntrustedError" && (await (await import("./trust.ts")).offerTrust(error))) return run();
      throw error;
    });
  });
}

program.commandsGroup("Set up:");

command("init", "write a starter gateway.yaml", () => import("./init.ts"));

command("add", "add a server to the config, move its secrets to .env, and check it", () => import("./add.ts"))
  .usage(
    "[options] (<name> <url> | <name> -- <command> [args...] | <name> [url] --openapi <document> | <registry/name>)",
  )
  .argument("<name>", "what to call it; or alone, its name in the MCP registry")
  .argument("[target...]", "its URL, or after -- its command")
  .option("--project", "add it to this project's .switchboard.yaml, not to your own config")
  .option("--openapi <document>", "a REST API's OpenAPI document, as a file or URL")
  .option("-e, --env <name=value>", "a variable for the command; may be repeated", repeated)
  .option("-H, --header <header>", '"Name: value", to send to the URL; may be repeated', repeated)
  .option("--yes", "add a registry's server without asking")
  .option("--name <name>", "what to call a registry's server (default: the end of its name)")
  .option("--via <kind>", "for a registry's server: npm, pypi, oci, nuget or remote (default: the first that can run)")
  .option("--timeout <seconds>", "how long to wait for the server", seconds, 60)
  .showHelpAfterError("A server's command goes after --, as in: switchboard add NAME -- npx -y PACKAGE");

command("search", "find servers in the MCP registry", () => import("./registry.ts")).argument(
  "<words...>",
  "one of them must be in the server's name",
);

command("remove", "remove a server from the config", () => import("./add.ts"))
  .argument("<name>", "its name in the config")
  .option("--project", "remove it from this project's .switchboard.yaml");

command("list", "name the config's servers, and start none", () => import("./servers.ts")).option(
  "--json",
  "print them as JSON",
);

for (const name of ["enable", "disable"] as const)
  command(
    name,
    `turn a server ${name === "enable" ? "on" : "off"} in the config`,
    () => import("./servers.ts"),
  ).argument("<name>", "its name in the config");

command("outdated", "list the npx and uvx servers that have a newer version", () => import("./update.ts"));

command(
  "update",
  "show how a server's tools differ in its newest version, and move to that",
  () => import("./update.ts"),
)
  .argument("<name>", "its name in the config")
  .option("-y, --yes", "do not ask at the terminal")
  .option("--dry-run", "only show what would change")
  .option("--timeout <seconds>", "how long to wait for the server", seconds, 120);

command("check", "check the config, connect to every server and explain what is wrong", () => import("./check.ts"))
  .argument("[servers...]", "default: all")
  .option("--claims <claims>", "a person's claims as name=value or JSON, for servers that use ${caller:claims.NAME}")
  .option("--offline", "check only the config: start no server, and reach nothing")
  .option("--timeout <seconds>", "how long to wait for a server", seconds, 20);

command(
  "trust",
  "let commands use the gateway.yaml, .switchboard.yaml and .env that they find in a folder",
  () => import("./trust.ts"),
).argument("[folder]", "default: the current one");

command("untrust", "undo `trust`", () => import("./trust.ts")).argument("[folder]", "default: the current one");

program.commandsGroup("Move in:");

const HOSTS = "claude-desktop, claude-code, cursor, vscode, codex, gemini, opencode, windsurf, zed or cline";

command("import", "add a host's servers to the config, and their secrets to .env", () => import("./init.ts"))
  .argument("[file]", "a host's config (default: those of all installed hosts, and of their projects)")
  .option("--dry-run", "only show what would change");

command("connect", "register the gateway with a host", () => import("./connect.ts"))
  .argument("<host>", HOSTS)
  .option("--project", "write the config of the project in this folder, not your own")
  .option("--replace", "remove the host's own entries for servers that the gateway has")
  .option("--url <url>", "use the gateway that runs at this URL, instead of starting one")
  .option("--profile <name>", "show the host only this profile")
  .option("--dry-run", "only show what would change");

command(
  "disconnect",
  "remove the gateway from a host, and put back what --replace removed",
  () => import("./connect.ts"),
)
  .argument("<host>", HOSTS)
  .option("--project", "undo `connect --project` in this folder")
  .option("--dry-run", "only show what would change");

program.commandsGroup("Serve:");

command("serve", "serve MCP over HTTP", () => import("./serve.ts"))
  .option("--host <address>", "the address to listen on")
  .option("--port <number>", "the port to listen on", port);

command("stdio", "serve one host on stdin and stdout", () => import("./serve.ts"))
  .option("--profile <name>", "show only this profile")
  .addOption(
    new Option("--mode <mode>", "how to offer the tools (default: the profile's)").choices(["list", "search", "code"]),
  )
  .option("--url <url>", "bridge to the gateway that runs at this URL");

const service = program.command("service").description("run `serve` at login, or stop doing so");
command(
  "install",
  "write and load the systemd unit, launchd agent or start-up entry",
  () => import("./service.ts"),
  service,
).option("--dry-run", "only show what would be written");
command("uninstall", "stop the service and remove it", () => import("./service.ts"), service);

const key = program.command("key").description("add, list or remove keys for HTTP hosts");
command("add", "make a key, save it in .env, and print it", () => import("./keys.ts"), key)
  .argument("<name>", "whose it is")
  .option("--profile <name>", "the only profile that it may use")
  .option("--admin", "let it use the dashboard")
  .option("--expires <when>", "when it stops working: a date such as 2027-06-30, or a time");
command("list", "show the keys, without their values", () => import("./keys.ts"), key);
command("remove", "revoke a key", () => import("./keys.ts"), key).argument("<name>", "its name in the config");

program.commandsGroup("Use:");

command("tools", "list the tools", () => import("./call.ts"))
  .option("--json", "print their full definitions")
  .option("--profile <name>", "show only this profile")
  .option("--url <url>", "use the gateway that runs at this URL")
  .option("--timeout <seconds>", "how long to wait for a server", seconds, 20);

command("call", "call a tool; exits 1 if the call fails", () => import("./call.ts"))
  .argument("<name>", "the tool, such as weather__get_weather")
  .argument("[arguments...]", "name=value words, such as city=Mumbai, or one JSON object")
  .option("--json", "print the whole result")
  .option("--profile <name>", "call through this profile")
  .option("--dry-run", "make no call, and print allow, deny, ask or hidden")
  .option("--as <caller>", "with --dry-run, judge it as this key's, such as key:ci")
  .option("--url <url>", "use the gateway that runs at this URL");

command("agent", "answer a question with the tools, or chat", () => import("./agent.ts"))
  .argument("[question...]", "without one, it chats")
  .option("--model <name>", "the model to ask")
  .option("--url <url>", "use the gateway that runs at this URL")
  .option("-y, --yes", "run tools that are not read-only without asking")
  .option("--json", "print the answer and its calls as JSON");

async function cliFor({ readsOnlyState }: PluginCommand): Promise<Cli> {
  // Such a command's function takes a `StateCli`, which `load` cannot say in its type.
  return readsOnlyState ? ((await import("./state-cli.ts")).stateCli as Cli) : (await import("./plugin-cli.ts")).cli;
}

for (const given of MANIFESTS.flatMap(({ commands = [] }) => commands).sort((a, b) => a.order - b.order)) {
  const declared = command(
    given.name,
    given.description,
    async () => ({ [given.name]: (await given.load()).bind(undefined, await cliFor(given)) }),
    program,
    given.isHidden,
  ).helpGroup(`${given.group}:`);
  for (const [syntax, help] of Object.entries(given.arguments ?? {})) declared.argument(syntax, help);
  for (const [syntax, help] of Object.entries(given.options ?? {})) declared.option(syntax, help);
}

program.commandsGroup("More:").helpCommand(true);
