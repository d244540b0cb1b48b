// The config's keys, but for a server's and for those that plugins add. The reference is generated from them.

import { z } from "zod";
import { pluginKeys } from "./plugin-keys.ts";
import { serverSchema } from "./server-schema.ts";
import { dateOrTime, delay, flag, globs, httpUrl, integer, rate, scalar, size, strings } from "./units.ts";

const AS_LIST = "expected a program and its arguments as a list, such as [gh, auth, token]";

const variableSchema = z.strictObject(
  {
    command: z
      .array(scalar, { error: AS_LIST })
      .refine(([program]) => Boolean(program), AS_LIST)
      .describe("The program and its arguments, run with no shell. What it prints is the value, and a secret."),
  },
  {
    error: ({ code }) => (code === "invalid_type" ? "expected { command: […] }; put plain values in .env" : undefined),
  },
);

const listenSchema = z.strictObject({
  host: z.string().min(1).default("127.0.0.1").describe("The address to listen on."),
  port: integer(0, 65_535).default(7447).describe("The port; 0 takes any free one."),
  publicUrl: httpUrl
    .refine((url) => !/[?#]|\/\/[^/]*@/.test(url), "expected a URL with no query, fragment or password")
    .transform((url) => new URL(url).href.replace(/\/+$/, ""))
    .optional()
    .describe(
      "What hosts put before `/mcp`, behind a proxy. Its host is allowed. It needs `auth`. Default: from the request.",
    ),
  allowedHosts: strings.default([]).describe("Names that the `Host` header may have, beside loopback. `*` allows any."),
  allowedOrigins: strings
    .default([])
    .describe("Web origins that may call, with CORS, such as `https://app.example.com`."),
  allowUnauthenticated: flag
    .default(false)
    .describe("With no `auth`, lets in other accounts, sandboxed servers, proxies and the network."),
});

export const profileSchema = z.strictObject({
  allow: globs.optional().describe("Globs on the prefixed names of tools, prompts and skills; only these are shown."),
  deny: globs.optional().describe("Globs on any name of a tool, prompt or skill; these are never shown."),
  readOnly: flag.default(false).describe("Shows only tools that declare `readOnlyHint`."),
  servers: strings.optional().describe("The only servers shown. Default: those with a tool that the profile shows."),
  direct: globs.optional().describe("Globs on prefixed tool names; search and code mode list these tools too."),
  ...pluginKeys("profile"),
});

const limitsSchema = z.strictObject({
  requestSize: size.prefault("32MB").describe("The largest message from a host."),
  resultSize: size.prefault("64MB").describe("The largest message from a server."),
  nesting: integer(8, 1000).default(256).describe("The deepest nesting in a request or a listed definition."),
  callsInFlight: integer(1).default(1024).describe("The most calls in flight to one server process or connection."),
  callDuration: delay.prefault("1h").describe("The longest that a call may take, whatever its progress."),
  questionTimeout: delay.prefault("10m").describe("How long a server's question waits for the host's answer."),
  approvalWait: delay
    .prefault("45s")
    .describe("How long a call waits for `approve`, before the model must call again."),
  ...pluginKeys("limits"),
  sessions: integer(1).default(10_000).describe("The most legacy sessions; the longest unused makes room."),
  sessionTimeout: delay.prefault("24h").describe("How long an unused legacy session is kept."),
  subscriptions: integer(1)
    .default(1024)
    .describe(
      "The most resources and tasks that one session or stream may watch, and the most legacy tasks that a session keeps.",
    ),
  instances: integer(1).default(64).describe("The most processes of one server for hosts' and callers' own use."),
  nameLength: integer(16, 128).default(64).describe("The longest tool or prompt name; longer ones are cut and hashed."),
  drainTimeout: delay.prefault("30s").describe("How long shutdown waits for calls in flight."),
});

const logSchema = z.strictObject({
  level: z.enum(["debug", "info", "warn", "error", "silent"]).default("info").describe("`debug` also logs each call."),
  payloads: flag.default(false).describe("Logs each call with its arguments and result."),
});

const pluginSchema = z.strictObject(
  {
    use: z
      .string()
      .min(1)
      .describe("A TypeScript or JavaScript file, or a package that the config's folder can import."),
    with: z.unknown().optional().describe("The plugin's options."),
  },
  { error: ({ code }) => (code === "invalid_type" ? "expected { use: ./file.ts }" : undefined) },
);

const keySchema = z.strictObject({
  key: z.string().trim().min(1).describe("The secret that the caller sends as a bearer token."),
  profile: z.string().optional().describe("The only profile that this key may use."),
  admin: flag.default(false).describe("Lets this key use the dashboard."),
  expires: dateOrTime.optional().describe("When the key stops working: a time, or a date's end in UTC."),
  rateLimit: rate.optional().describe("This caller's most calls, such as `100/min`."),
  variables: z
    .record(z.string(), z.string())
    .optional()
    .describe("Fills `${caller:NAME}` in servers' `headers` and `env` for this caller."),
});

const authSchema = z
  .strictObject({
    keys: z.record(z.string(), keySchema).default({}).describe("API keys, by a name for logs."),
    ...pluginKeys("auth"),
    rateLimit: rate.optional().describe("The most calls of each caller that has no limit of its own."),
  })
  .describe("Requires a credential of every HTTP caller.");

export const agentSchema = z.strictObject({
  model: z.string().min(1).default("gpt-6-luna").describe("The model to ask. `--model` overrides it."),
  baseUrl: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe("Address of an OpenAI-compatible API. Default: `OPENAI_BASE_URL`, then OpenAI's own."),
  apiKey: z
    .string()
    .optional()
    .describe(
      "Key for that API, best given as a `${VARIABLE}`. Default: `OPENAI_API_KEY`, then `OPEN_AI_KEY`, unless `baseUrl` names another origin than the default.",
    ),
  instructions: z.string().optional().describe("Text added to the system prompt."),
  maxSteps: z.int().positive().default(10).describe("Most rounds of tool calls for one question."),
  maxTools: z.int().positive().default(128).describe("Most tools that the model's API takes in one request."),
  maxResultLength: z
    .int()
    .positive()
    .default(20_000)
    .describe("Characters of a tool's result that the model sees. The rest is cut, with a note."),
  maxHistoryLength: z
    .int()
    .nonnegative()
    .default(200_000)
    .describe("Characters of conversation sent to the model. Past this, the oldest turns are forgotten."),
  temperature: z.number().min(0).max(2).optional().describe("Sampling temperature. Reasoning models reject it."),
  maxTokens: z.int().positive().optional().describe("Most tokens in one reply of the model."),
  reasoningEffort: z
    .string()
    .min(1)
    .optional()
    .describe("Sent as `reasoning_effort`. Default: `none` for models that take tools only so, else not sent."),
});

export const configSchema = z.strictObject({
  servers: z
    .record(z.string().min(1), serverSchema, { error: "expected a map of servers by name" })
    .describe("The servers, by name. `mcpServers` means the same."),
  variables: z
    .record(z.string().min(1), variableSchema)
    .optional()
    .describe("Values for `${NAME}` that come from a command, unless the environment or `.env` has them."),
  listen: listenSchema.prefault({}).describe("Where `serve` listens."),
  hostEra: z
    .enum(["modern", "legacy"])
    .default("modern")
    .describe("The era for hosts that speak both. In `legacy` they get log messages and list changes without asking."),
  profiles: z
    .record(z.string().min(1), profileSchema)
    .default({})
    .describe("Views of the catalog, served at `/mcp/<name>`. One called `default` shapes `/mcp`."),
  plugins: z
    .array(pluginSchema, { error: "expected a list of plugins, each as `- use: ./file.ts`" })
    .default([])
    .describe("Your own stages, tools and listeners. They apply in this order."),
  ...pluginKeys("config"),
  auth: authSchema.optional(),
  secret: z
    .string()
    .min(16)
    .optional()
    .describe(
      "Signs the handles and tokens that hosts carry, and encrypts callers' logins. Default: new at each start for handles, else a key in the state folder.",
    ),
  limits: limitsSchema.prefault({}).describe("Bounds on size, number and time."),
  log: logSchema.prefault({}).describe("What goes to stderr."),
  agent: agentSchema.prefault({}).describe("Settings for `switchboard agent`."),
});

export type ConfigEntries = z.output<typeof configSchema>;
export type Limits = ConfigEntries["limits"];
export type Profile = z.output<typeof profileSchema>;
export type AgentSettings = z.output<typeof agentSchema>;
