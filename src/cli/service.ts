// The commands that run `serve` at login, or stop doing so: service install and uninstall.

import { existsSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import spawn from "cross-spawn";
import { runCommandSync } from "../config/command-variables.ts";
import { type Config, parseConfig } from "../config/load.ts";
import type { Env } from "../config/variables.ts";
import { checkExposure } from "../edge/http/server.ts";
import { ownConfig, starterConfig } from "../hosts/edit/config-draft.ts";
import { backUp, OWNER_ONLY, readText, writeText } from "../hosts/edit/text-file.ts";
import type { Texts } from "../hosts/host.ts";
import { ownLaunch } from "../hosts/own-entry.ts";
import { say } from "../lib/terminal/output.ts";
import { messageOf } from "../protocol/errors.ts";
import { expectFreePort, servicePipe, stopService, untilServing } from "./windows-service.ts";

interface Step {
  words: string[];
  /** Set if it fails only when there is nothing to stop. */
  mayFail?: boolean;
  /** It runs again while it exits with one of these codes, for at most this long. */
  repeat?: { codes: number[]; seconds: number };
}

/** How a platform starts a program at login: the file to write, and the commands that load and unload it. */
interface Service {
  file: string;
  /** `stopSeconds` is how long a stop may take. */
  text(program: { words: string[]; env: Texts; stopSeconds: number }): string;
  load: Step[];
  /** These run before the file is removed. */
  unload: Step[];
  afterRemoval: Step[];
  /** Where its log is. */
  log: string;
  /** Where its gateway is reached, if no manager stops it. */
  pipe?: string;
}

/** Tells our file from one that the user wrote, which is backed up. */
const MARK = "Written by `switchboard service install`, which replaces it.";

function systemd(env: Env): Service {
  const systemctl = (...words: string[]): Step => ({ words: ["systemctl", "--user", ...words] });
  // A unit's quoted strings have C's escapes, as JSON's do. `%` begins a specifier, and in arguments `$` a variable.
  const quote = (text: string): string => JSON.stringify(text).replaceAll("%", "%%");
  const argument = (word: string, at: number): string => (at === 0 ? quote(word) : quote(word).replace(/\$/g, "$$$$"));
  const unit = "switchboard.service";
  return {
    file: join(env.XDG_CONFIG_HOME || join(homedir(), ".config"), "systemd", "user", unit),
    text: ({ words, env, stopSeconds }) => `# ${MARK}
[Unit]
Description=Switchboard, an MCP gateway

[Service]
ExecStart=${words.map(argument).join(" ")}
ExecReload=/bin/sh -c "kill -HUP $MAINPID"
Environment=${Object.entries(env)
      .map((pair) => quote(pair.join("=")))
      .join(" ")}
Restart=on-failure
RestartSec=5
# The gateway ends its own servers once their calls are done.
KillMode=mixed
TimeoutStopSec=${stopSeconds}

[Install]
WantedBy=default.target
`,
    load: [systemctl("daemon-reload"), systemctl("enable", unit), systemctl("restart", unit)],
    unload: [systemctl("disable", "--now", unit)],
    afterRemoval: [systemctl("daemon-reload")],
    log: "`journalctl --user -u switchboard`",
  };
}

function launchd(): Service {
  const label = "local.switchboard";
  const file = join(homedir(), "Library", "LaunchAgents", `${label}.plist`);
  const log = join(homedir(), "Library", "Logs", "switchboard.log");
  const domain = `gui/${process.getuid?.()}`;
  const escaped = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  const string = (text: string): string => `<string>${escaped(text)}</string>`;
  // `bootout` returns while the gateway is still stopping, and `print` finds it until it has gone.
  const bootOut: Step[] = [
    { words: ["launchctl", "bootout", `${domain}/${label}`], mayFail: true },
    { words: ["launchctl", "print", `${domain}/${label}`], mayFail: true, repeat: { codes: [0], seconds: 120 } },
  ];
  // For some seconds more, launchd may answer "Input/output error" or "Operation already in progress".
  const bootstrap = { words: ["launchctl", "bootstrap", domain, file], repeat: { codes: [5, 37], seconds: 15 } };
  return {
    file,
    text: ({ words, env, stopSeconds }) => `<?xml version="1.0" encoding="UTF-8"?>
<!-- ${MARK} -->
<plist version="1.0">
<dict>
  <key>Label</key>${string(label)}
  <key>ProgramArguments</key>
  <array>${words.map(string).join("")}</array>
  <key>EnvironmentVariables</key>
  <dict>${Object.entries(env)
    .map(([name, value]) => `<key>${name}</key>${string(value)}`)
    .join("")}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>${stopSeconds}</integer>
  <key>StandardOutPath</key>${string(log)}
  <key>StandardErrorPath</key>${string(log)}
</dict>
</plist>
`,
    load: [...bootOut, bootstrap],
    unload: bootOut,
    afterRemoval: [],
    log,
  };
}

function startupFolder(env: Env): Service {
  const appData = env.APPDATA || join(homedir(), "AppData", "Roaming");
  const file = join(appData, "Microsoft", "Windows", "Start Menu", "Programs", "Startup", "switchboard.cmd");
  const escaped = (text: string): string => text.replaceAll('"', "").replaceAll("%", "%%");
  // A home's name is often beyond ASCII, which cmd reads rightly only where `chcp` works.
  const home = escaped(`${homedir()}\\`);
  const quote = (text: string): string => `"${escaped(text).replaceAll(home, "%USERPROFILE%\\")}"`;
  return {
    file,
    text: ({ words, env }) =>
      [
        "@echo off",
        `rem ${MARK}`,
        "chcp 65001 >nul",
        `set ${quote(`SWITCHBOARD_SERVICE=${servicePipe(file)}`)}`,
        // Windows sets the user's own PATH at login.
        ...Object.entries(env).flatMap((pair) => (pair[0] === "PATH" ? [] : `set ${quote(pair.join("="))}`)),
        `start "Switchboard" /min /d "%USERPROFILE%" ${words.map(quote).join(" ")}`,
        "",
      ].join("\r\n"),
    load: [{ words: [file] }],
    unload: [],
    afterRemoval: [],
    pipe: servicePipe(file),
    log: "its minimised window; close that to stop it",
  };
}

export function serviceFor(platform: NodeJS.Platform, env: Env): Service {
  if (platform === "linux") return systemd(env);
  if (platform === "darwin") return launchd();
  if (platform === "win32") return startupFolder(env);
  throw new Error(`no service manager is known for ${platform}; have yours run \`switchboard serve\``);
}

/** What a stop takes beyond `limits.drainTimeout`. */
const STOP_MARGIN_SECONDS = 10;
const REPEAT_MS = 200;
/** Every service manager sets these itself. */
const SET_BY_MANAGER = /^(HOME|USER|LOGNAME|SHELL|LANG|TMPDIR|XDG_RUNTIME_DIR)$/;
const NOT_INHERITED = "a service has none of this terminal's variables, so put those in .env beside the config";

/** Runs the steps until one fails, and gives the reason if one did. */
export async function run(steps: Step[]): Promise<string | undefined> {
  for (const { words, mayFail, repeat = { codes: [], seconds: 0 } } of steps) {
    const [program = "", ...args] = words;
    // On Windows the gateway would inherit a pipe, and hold it open. `chcp` gets a hidden console, and not ours.
    const stdio = process.platform === "win32" ? "ignore" : "pipe";
    const deadline = performance.now() + repeat.seconds * 1000;
    let ended = spawn.sync(program, args, { stdio, encoding: "utf8", windowsHide: true });
    while (repeat.codes.includes(ended.status ?? -1) && performance.now() < deadline) {
      await setTimeout(REPEAT_MS);
      ended = spawn.sync(program, args, { stdio, encoding: "utf8" });
    }
    const { error, status, stderr } = ended;
    if (status === 0 || mayFail) continue;
    const isMissing = error && "code" in error && error.code === "ENOENT";
    const why = isMissing ? `there is no ${program}` : stderr?.trim() || error?.message || `exit code ${status}`;
    return `\`${words.join(" ")}\` failed: ${why}`;
  }
  return undefined;
}

/** Loads the config with the service's environment. If `serve` refused it, the service would keep failing unseen. */
function loadAsService(text: string, file: string, recorded: Texts): Config {
  const login = Object.entries(process.env).filter(
    ([name]) => process.platform === "win32" || SET_BY_MANAGER.test(name),
  );
  const env = { ...Object.fromEntries(login), ...recorded, SWITCHBOARD_WORKSPACE: homedir() };
  try {
    const config = parseConfig(text, file, env, dirname(file), {
      // A password manager's command may need this terminal's session.
      run: (command) => runCommandSync({ ...command, env: { ...command.env, ...process.env } }),
    });
    checkExposure(config, config.listen.host);
    return config;
  } catch (cause) {
    const hint = /is not set/.test(messageOf(cause)) ? `\nNote: ${NOT_INHERITED}` : "";
    throw new Error(`Nothing was installed, as \`serve\` would not start:\n${messageOf(cause)}${hint}`, { cause });
  }
}

export async function install(options: { config?: string; dryRun?: boolean }): Promise<number> {
  const service = serviceFor(process.platform, process.env);
  const file = ownConfig(options.config);
  const saved = readText(file);
  if (saved === undefined && options.config !== undefined) throw new Error(`${file}: there is no such file`);
  const { command, args, env } = ownLaunch(["serve", "--config", file], process.env);
  const { limits, listen, disabled } = loadAsService(saved ?? starterConfig(), file, env);
  const stopSeconds = Math.ceil(limits.drainTimeout / 1000) + STOP_MARGIN_SECONDS;
  const text = service.text({ words: [command, ...args], env, stopSeconds });
  if (options.dryRun) {
    say(`Would write ${service.file}:\n\n${text}`);
    return 0;
  }

  if (saved === undefined) {
    writeText(file, starterConfig());
    say(`Wrote ${file}`);
  }
  if (readText(service.file)?.includes(MARK) === false) say(`Kept your own as ${backUp(service.file)}`);
  writeText(service.file, text, OWNER_ONLY);
  say(`Wrote ${service.file}`);
  for (const { name, problem, reason } of disabled) {
    const hint = reason === "variable_unset" ? `; ${NOT_INHERITED}` : "";
    if (problem) say(`Warning: ${name} will be left out: ${problem}${hint}`);
  }
  if (service.pipe) await stopService(service.pipe).then(() => expectFreePort(listen));
  const failure = await run(service.load);
  if (failure)
    throw new Error(
      `It is not loaded, as ${failure}\nInstall again, or remove it with \`switchboard service uninstall\`.`,
    );
  if (service.pipe) await untilServing(service.pipe);
  say(`It serves ${file} on port ${listen.port}, now and at each login. Its log is in ${service.log}.`);
  say("Next: `switchboard status`, then `switchboard connect HOST --url` with the address that it shows.");
  return 0;
}

export async function uninstall(): Promise<number> {
  const service = serviceFor(process.platform, process.env);
  if (!existsSync(service.file)) {
    say(`No service is installed: there is no ${service.file}`);
    return 0;
  }
  const failure = await run(service.unload);
  if (!readText(service.file)?.includes(MARK)) say(`Kept your own as ${backUp(service.file)}`);
  rmSync(service.file);
  say(`Removed ${service.file}`);
  if (failure) throw new Error(`It may still be running, as ${failure}`);
  await run(service.afterRemoval);
  if (service.pipe) await stopService(service.pipe);
  return 0;
}
