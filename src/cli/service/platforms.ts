// How each platform starts a program at login: the file to write, and the commands that load and unload it.
import { homedir } from "node:os";
import { join } from "node:path";
import type { Env } from "../../config/variables.ts";

interface Program {
  words: string[];
  env: Record<string, string>;
  /** How long a stop may take. */
  stopSeconds: number;
}

export interface Step {
  words: string[];
  /** Its failure only means that there was nothing to stop. */
  mayFail?: boolean;
}

interface Service {
  file: string;
  text(program: Program): string;
  load: Step[];
  /** These run before the file is removed. */
  unload: Step[];
  afterRemoval: Step[];
  /** Where its log is. */
  log: string;
}

/** Tells our file from one that the user wrote, which is backed up. */
export const MARK = "Written by `switchboard service install`, which replaces it.";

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
  const bootOut = { words: ["launchctl", "bootout", `${domain}/${label}`], mayFail: true };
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
    load: [bootOut, { words: ["launchctl", "bootstrap", domain, file] }],
    unload: [bootOut],
    afterRemoval: [],
    log,
  };
}

function startupFolder(env: Env): Service {
  const appData = env.APPDATA || join(homedir(), "AppData", "Roaming");
  const file = join(appData, "Microsoft", "Windows", "Start Menu", "Programs", "Startup", "switchboard.cmd");
  const quote = (text: string): string => `"${text.replaceAll('"', "").replaceAll("%", "%%")}"`;
  return {
    file,
    text: ({ words, env }) =>
      [
        "@echo off",
        `rem ${MARK}`,
        "chcp 65001 >nul",
        // Windows sets the user's own PATH at login.
        ...Object.entries(env).flatMap((pair) => (pair[0] === "PATH" ? [] : `set ${quote(pair.join("="))}`)),
        `start "Switchboard" /min /d "%USERPROFILE%" ${words.map(quote).join(" ")}`,
        "",
      ].join("\r\n"),
    load: [{ words: [file] }],
    unload: [],
    afterRemoval: [],
    log: "its minimised window; close that to stop it",
  };
}

export function serviceFor(platform: NodeJS.Platform, env: Env): Service {
  if (platform === "linux") return systemd(env);
  if (platform === "darwin") return launchd();
  if (platform === "win32") return startupFolder(env);
  throw new Error(`no service manager is known for ${platform}; have yours run \`switchboard serve\``);
}
