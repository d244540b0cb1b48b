// What `check` advises: the likely fix for a server that fails, and which lists hosts and models' APIs would refuse.

import { basename } from "node:path";
import type { HttpLaunch, ServerSettings } from "../../config/servers.ts";
import type { Definition } from "../../protocol/definitions.ts";
import type { Problem, Reason } from "../../protocol/errors.ts";
import { isObject, type JsonObject, listOf } from "../../protocol/json.ts";
import { isSoundKeyword } from "../../protocol/schema-flaws.ts";
import { allSchemas } from "../../protocol/schema-keywords.ts";

const INSTALLERS: Record<string, string> = { npx: "Node.js", node: "Node.js", uvx: "uv", uv: "uv", docker: "Docker" };

const WRONG_PLACE_STATUSES = [400, 404, 405, 406, 415, 426];

function transportFix(remote: HttpLaunch | undefined): string {
  return remote?.transport && !/^ws/.test(remote.url)
    ? `\`transport: ${remote.transport}\` may be the wrong transport; remove it to have it detected`
    : "this may be the wrong path or transport; `url` usually ends in /mcp or /sse";
}

function statusFix(status: number, remote: HttpLaunch | undefined, name: string | undefined): string | undefined {
  if (WRONG_PLACE_STATUSES.includes(status)) return transportFix(remote);
  if (status >= 300 && status < 400) return "it redirects elsewhere; put the final address in `url`";
  if (status !== 401 && status !== 403) return undefined;
  const hasOwnCredential = Object.keys(remote?.headers ?? {}).some((header) => /auth|key|token/i.test(header));
  return hasOwnCredential
    ? "check the credential in `headers`"
    : `put a token in \`headers\`; if its login lacks a scope, set \`oauth.scope\` and run \`switchboard login ${name}\``;
}

/** The likely fix for a problem, unless its message already says what to do. */
export function likelyFix(
  { reason, httpStatus = 0 }: Omit<Problem, "message">,
  settings?: ServerSettings,
): string | undefined {
  const { launch, name } = settings ?? {};
  const program = launch?.kind === "process" ? launch.command : "";
  const remote = launch && "url" in launch ? launch : undefined;
  const fixes: Record<Reason, string | undefined> = {
    variable_unset: "set the variable in the environment, or in .env beside the config",
    variable_command_failed: "run its command by hand; a running gateway tries it again on SIGHUP",
    file_unreadable: "create that file, or correct its path",
    no_caller_variables: "give a key or a JWT subject these under `variables`, unless they are claims",
    command_not_found: program.includes(" ")
      ? "put only the program in `command`, and the rest in `args`"
      : `install ${INSTALLERS[basename(program)] ?? program}, or give its full path; desktop hosts have a bare PATH`,
    not_executable: "make the file executable, or name its interpreter in `command`",
    no_working_directory: "create the folder, or correct `cwd`",
    exited: "run the command by hand to see why it exits; a variable in `env` or an argument is often missing",
    no_sandbox:
      process.platform === "linux"
        ? "correct the path that it names; else install bubblewrap, and allow it user namespaces, which containers forbid; on Ubuntu 24.04, load the AppArmor profile bwrap-userns-restrict of the package apparmor-profiles"
        : undefined,
    unsafe_sandbox: undefined,
    sandboxed:
      "if it should have what it was refused, add that to `sandbox.network`, `sandbox.read` or `sandbox.write`",
    no_package: "check the package's name and version, and the registry in ~/.npmrc or uv.toml",
    unknown_host: "check the host name in `url`, and HTTPS_PROXY if this network needs one",
    connection_refused: "start the server, or check the port in `url`",
    certificate_invalid: "its certificate has expired or is for another name; check `url`, or tell its operator",
    certificate_untrusted:
      "its certificate is not trusted; name its CA's file in `tls.ca`, or in NODE_EXTRA_CA_CERTS for all servers",
    certificate_needed: "it wants a client certificate that it trusts; name one in `tls.cert` and `tls.key`",
    tls_files: "`tls` takes PEM files, and a key that belongs to the certificate and has no passphrase",
    not_tls: "it does not speak TLS; try http:// in `url`",
    http_status: statusFix(httpStatus, remote, name),
    redirected:
      "if that is the server's address, put it in `url`; if it is a sign-in page, try `switchboard login`, or put a token in `headers`",
    rate_limited: "try again later; if it happens often, `cache` and `auth.rateLimit` send it fewer calls",
    bad_encoding: "ask for plain answers, with `Accept-Encoding: identity` in `headers`",
    other_origin: "put that origin in `url`, or have its operator set the server's public address",
    wrong_transport: transportFix(remote),
    login_needed: undefined,
    scope_needed: undefined,
    no_oauth: undefined,
    start_timeout: "check that it speaks MCP on this transport; if it is only slow, raise `startTimeout`",
    no_answer: "check that it speaks MCP on this transport; a first `npx` start may need a longer --timeout",
  };
  return reason && fixes[reason];
}

const MAX_TOOLS = { "VS Code and OpenAI's API take": 128, "Gemini takes": 512 };
/** What is left of each host's limit on a name after the prefix that it adds for a server called `switchboard`. */
const MAX_NAME = {
  "Claude Code": 64 - "mcp__switchboard__".length,
  "VS Code": 64 - 18,
  Cursor: 60 - "switchboard".length,
};

/** Warnings about a list of tools that some host would not take whole. */
export function hostWarnings(names: string[]): string[] {
  const tooMany = Object.entries(MAX_TOOLS).filter(([, most]) => names.length > most);
  const warnings = tooMany.map(
    ([who, most]) => `${names.length} tools, but ${who} ${most}; use allow, deny, or a profile with mode: search`,
  );
  const shortest = Math.min(...Object.values(MAX_NAME));
  const long = names.filter((name) => name.length > shortest);
  const hosts = Object.entries(MAX_NAME).filter(([, most]) => long.some((name) => name.length > most));
  if (long.length === 0) return warnings;
  const examples = `${long.slice(0, 3).join(", ")}${long.length > 3 ? ` and ${long.length - 3} more` : ""}`;
  return [
    ...warnings,
    `names too long for ${hosts.map(([host]) => host).join(", ")}: ${examples}; use a shorter prefix, or limits.nameLength: ${shortest}`,
  ];
}

// Input schemas over which a model's API refuses a whole request, and so every tool of a host that passes them on.

interface Refusal {
  by: string;
  what: string;
  /** Given the root, and every schema in it. */
  applies(root: JsonObject, all: JsonObject[]): boolean;
}

const MAX_NAMES = 5;
/** Keywords that only Ajv objects to. */
const NOT_STANDARD = /^(id|nullable|pattern|patternProperties|\$async|format[A-Z]\w+)$/;

const namesOf = ({ properties }: JsonObject): string[] => (isObject(properties) ? Object.keys(properties) : []);

const isInvalid = (schema: JsonObject): boolean =>
  Object.keys(schema).some((keyword) => !NOT_STANDARD.test(keyword) && !isSoundKeyword(keyword, schema));

const REFUSALS: Refusal[] = [
  {
    by: "Anthropic's and OpenAI's APIs refuse",
    what: "oneOf, anyOf or allOf at its top level",
    applies: (root) => ["oneOf", "anyOf", "allOf"].some((keyword) => keyword in root),
  },
  {
    by: "Anthropic's and OpenAI's APIs refuse",
    what: "a keyword that is invalid in JSON Schema 2020-12, such as required: true or an unknown type",
    applies: (_, all) => all.some((schema) => isInvalid(schema) || Array.isArray(schema.items)),
  },
  {
    by: "Anthropic's API refuses",
    what: "an argument whose name is not 1 to 64 letters, digits, _, . or -",
    applies: (root) => namesOf(root).some((name) => !/^[\w.-]{1,64}$/.test(name)),
  },
  {
    by: "OpenAI's API refuses",
    what: "enum or not at its top level",
    applies: (root) => "enum" in root || "not" in root,
  },
  {
    by: "OpenAI's and Google's APIs refuse",
    what: "an array with no items",
    applies: (_, all) => all.some((schema) => [schema.type].flat().includes("array") && !("items" in schema)),
  },
  {
    by: "Google's API refuses",
    what: "an enum with a value that is empty or not text",
    applies: (_, all) => all.some((schema) => listOf(schema.enum).some((value) => typeof value !== "string" || !value)),
  },
  {
    by: "Google's API refuses",
    what: "a required name that is not among its properties",
    applies: (_, all) =>
      all.some(
        (schema) =>
          schema.type === "object" && listOf(schema.required).some((name) => !namesOf(schema).includes(String(name))),
      ),
  },
];

/** One warning for each kind of refusal among a server's tools. */
export function schemaWarnings(tools: Definition[]): string[] {
  const schemas = tools
    .filter(({ appOnly }) => !appOnly)
    .map(({ id, json }) => ({ id, all: allSchemas(JSON.parse(json.text).inputSchema) }));
  return REFUSALS.flatMap(({ by, what, applies }) => {
    const names = schemas.filter(({ all }) => applies(all[0] ?? {}, all)).map(({ id }) => id);
    if (names.length === 0) return [];
    const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
    return `the input schema of ${names.slice(0, MAX_NAMES).join(", ")}${more} has ${what}. ${by} a whole request over that, unless the host mends it; \`deny\` leaves a tool out`;
  });
}
