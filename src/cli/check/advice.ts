// What `check` suggests for a failure, and what it knows of hosts' limits.
import { basename } from "node:path";
import type { ServerSettings } from "../../config/servers.ts";

const INSTALLERS: Record<string, string> = { npx: "Node.js", node: "Node.js", uvx: "uv", uv: "uv", docker: "Docker" };

/** The likely fix for a problem, from its wording. */
export function likelyFix(problem: string, settings?: ServerSettings): string | undefined {
  const { launch, name } = settings ?? {};
  const program = launch?.kind === "process" ? launch.command : "";
  const remote = launch?.kind === "remote" ? launch : undefined;
  const hasOwnCredential = Object.keys(remote?.headers ?? {}).some((header) => /auth|key|token/i.test(header));
  const fixes: [RegExp, string][] = [
    [/^\S+ is not set/, "set the variable in the environment, or in .env beside the config"],
    [/^file:.* cannot be read/, "create that file, or correct its path"],
    [/^no caller has/, "give a key or a JWT subject these under `variables`"],
    [/^command not found: .* /, "put only the program in `command`, and the rest in `args`"],
    [
      /^command not found/,
      `install ${INSTALLERS[basename(program)] ?? program}, or give its full path; desktop hosts have a bare PATH`,
    ],
    [/^cannot run .*EACCES/, "make the file executable, or name its interpreter in `command`"],
    [/^its working directory/, "create the folder, or correct `cwd`"],
    [
      /^its process/,
      "run the command by hand to see why it exits; a variable in `env` or an argument is often missing",
    ],
    [/switchboard login|offers no OAuth/, ""],
    [
      /HTTP 40[13]/,
      hasOwnCredential
        ? "check the credential in `headers`"
        : `put a token in \`headers\`; if its login lacks a scope, set \`oauth.scope\` and run \`switchboard login ${name}\``,
    ],
    [
      /CERT_HAS_EXPIRED|ALTNAME/,
      "its certificate has expired or is for another name; check `url`, or tell its operator",
    ],
    [
      /CERT|UNABLE_TO_(VERIFY|GET_ISSUER)|self.signed/,
      "its certificate is not trusted; set NODE_EXTRA_CA_CERTS to its CA's file before starting the gateway",
    ],
    [/wrong version number|ERR_SSL/, "it does not speak TLS; try http:// in `url`"],
    [/ENOTFOUND|EAI_AGAIN/, "check the host name in `url`, and HTTPS_PROXY if this network needs one"],
    [/ECONNREFUSED/, "start the server, or check the port in `url`"],
    [/HTTP 30\d/, "it redirects elsewhere; put the final address in `url`"],
    [
      /HTTP 4(0[0456]|15|26)|event stream|WebSocket|without an answer/,
      remote?.transport && !/^ws/.test(remote.url)
        ? `\`transport: ${remote.transport}\` may be the wrong transport; remove it to have it detected`
        : "this may be the wrong path or transport; `url` usually ends in /mcp or /sse",
    ],
    [
      /^no answer within/,
      "check that it speaks MCP on this transport; a first `npx` start may need a longer --timeout",
    ],
    [/startTimeout/, "check that it speaks MCP on this transport; if it is only slow, raise `startTimeout`"],
  ];
  return fixes.find(([pattern]) => pattern.test(problem))?.[1] || undefined;
}

const MOST_TOOLS = { "VS Code and OpenAI's API take": 128, "Gemini takes": 512 };
/** What is left of each host's limit on a name after the prefix that it adds for a server called `switchboard`. */
const LONGEST_NAME = {
  "Claude Code": 64 - "mcp__switchboard__".length,
  "VS Code": 64 - 18,
  Cursor: 60 - "switchboard".length,
};

/** Warnings about a list of tools that some host would not take whole. */
export function hostWarnings(names: string[]): string[] {
  const tooMany = Object.entries(MOST_TOOLS).filter(([, most]) => names.length > most);
  const warnings = tooMany.map(
    ([who, most]) => `${names.length} tools, but ${who} ${most}; use allow, deny, or a profile with mode: search`,
  );
  const shortest = Math.min(...Object.values(LONGEST_NAME));
  const long = names.filter((name) => name.length > shortest);
  const hosts = Object.entries(LONGEST_NAME).filter(([, most]) => long.some((name) => name.length > most));
  if (long.length === 0) return warnings;
  const examples = `${long.slice(0, 3).join(", ")}${long.length > 3 ? ` and ${long.length - 3} more` : ""}`;
  return [
    ...warnings,
    `names too long for ${hosts.map(([host]) => host).join(", ")}: ${examples}; use a shorter prefix, or limits.nameLength: ${shortest}`,
  ];
}
