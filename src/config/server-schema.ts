import { z } from "zod";
import { pluginKeys, pluginKindsOf } from "./plugin-keys.ts";
import { delay, flag, globs, rate, scalar } from "./units.ts";

const toolSchema = z.strictObject({
  name: z.string().min(1).optional().describe("A new name, which still gets the server's prefix."),
  description: z.string().optional().describe("Replaces the tool's description."),
  ...pluginKeys("tool"),
  rateLimit: rate.optional().describe("The most calls of this tool that reach the server, of all callers together."),
  readOnly: flag.optional().describe("Corrects the tool's `readOnlyHint`, for hosts, profiles, rules and the cache."),
});

const headerValue = scalar.pipe(
  z
    .string()
    .trim()
    .regex(/^[\t -~\u0080-\u00ff]*$/, "a header cannot hold line breaks or such characters"),
);

const pemFile = z.string().min(1).optional();

const tlsSchema = z
  .strictObject({
    ca: pemFile.describe("A PEM file of certificates to trust, beside the public ones."),
    cert: pemFile.describe("A PEM file with the client certificate, which only the origin of `url` is shown."),
    key: pemFile.describe("A PEM file with that certificate's key. Default: the key is in `cert`."),
  })
  .refine(({ cert, key }) => cert || !key, "has key without cert");

const serverKeys = z.strictObject({
  builtin: z.enum(["weather", "search"]).optional().describe("A bundled server."),
  command: z.string().min(1).optional().describe("The program to run, which speaks MCP on stdio."),
  args: z
    .array(scalar, { error: "expected a list, such as [-y, some-package]" })
    .default([])
    .describe("The program's arguments."),
  env: z.record(z.string(), scalar).default({}).describe("The program's own environment variables."),
  inheritEnv: globs
    .optional()
    .describe("Globs on more variables of the gateway's environment to pass on; never `.env` or the gateway's keys."),
  cwd: z.string().optional().describe("The program's working directory. Default: the config's folder."),
  projects: z
    .array(z.string().min(1), { error: "expected a list of folders" })
    .optional()
    .describe("Offers the server only where `${workspaceFolder}` is inside one of these folders."),
  url: z
    .url({ protocol: /^(http|ws)s?$/, error: "expected a URL that starts with http://, https://, ws:// or wss://" })
    .optional()
    .describe("A remote server's address."),
  transport: z.enum(["http", "sse", "ws"]).optional().describe("How to reach `url`. Default: detected."),
  headers: z
    .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), headerValue)
    .default({})
    .describe("HTTP headers to send to `url`."),
  tls: tlsSchema.optional().describe("Certificates for reaching `url`."),
  ...pluginKeys("server"),
  era: z
    .enum(["legacy", "modern"])
    .optional()
    .describe("The protocol era to speak. Default: legacy, unless the server refuses that or is bundled."),
  enabled: flag.default(true).describe("`false` leaves the server out."),
  prefix: z
    .preprocess(
      (value) => (value === "false" ? false : value),
      z.union([z.string().min(1), z.literal(false)], { error: "expected a name, or false" }),
    )
    .optional()
    .describe("Goes before the server's tool and prompt names; `false` for none. Default: the server's name."),
  allow: globs.optional().describe("Globs on the server's own names of tools and skills; only these are offered."),
  deny: globs
    .optional()
    .describe("Globs on any name of a tool or skill; these are never offered. With `*`, the server offers nothing."),
  toolsOnly: flag
    .optional()
    .describe("Offers none of its resources and prompts, which rules on its tools do not judge."),
  tools: z.record(z.string(), toolSchema).default({}).describe("Settings for single tools, by their own names."),
  timeout: delay.prefault("60s").describe("How long a call may be silent. Progress restarts it."),
  rateLimit: rate
    .optional()
    .describe("The most calls that reach the server, of all callers together, such as `600/min`."),
  startTimeout: delay.prefault("2m").describe("How long the server may take to start."),
  start: z
    .enum(["eager", "lazy"])
    .optional()
    .describe(
      "`lazy` starts the server on its first call. Default: `lazy` under `stdio`, `tools` and `call`, else `eager`.",
    ),
  idleTimeout: delay
    .optional()
    .describe(
      "Stops the server after this long unused. Default: never, 30m for a host's or caller's own, or 1m after the last gateway with `share`.",
    ),
  isolation: z
    .enum(["shared", "caller", "client"])
    .optional()
    .describe(
      "`caller` gives each key or person a process or connection of its own, and `client` each host. Default: `caller` for a legacy server if `auth` has two keys or `jwt`, else `shared`.",
    ),
  roots: z
    .union([z.literal("host"), z.array(z.string())], { error: "expected a list of folders, or host" })
    .optional()
    .describe("Folders to offer the server as roots, or `host` to pass on the host's."),
});

export type ServerEntry = z.output<typeof serverKeys>;

/** Says what is wrong if an entry is not exactly one kind of server, or has keys that its kind cannot use. */
function kindMistake(entry: ServerEntry): string | undefined {
  const added = pluginKindsOf(entry);
  const own = (["builtin", "command", "url"] as const).filter((key) => entry[key] !== undefined);
  const kinds = [...own.filter((key) => key !== "url" || added.length === 0), ...added.map(({ key }) => key)];
  if (kinds.length === 0) return "needs one of command, url or builtin";
  return kinds.length > 1 ? `has both ${kinds.join(" and ")}` : added[0]?.mistake?.(entry);
}

export const serverSchema = serverKeys.check(({ value, issues }) => {
  const message = kindMistake(value);
  if (message) issues.push({ code: "custom", message, input: value });
});
