// What the MCP registry's API (v0.1) says of a server, as far as we read it. All of it is a stranger's text.
import { z } from "zod";

const text = z.string().nullish();
const listOf = <Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> =>
  z.preprocess((value) => value ?? [], z.array(item));

const inputSchema = z.object({
  description: text,
  isRequired: z.boolean().nullish(),
  isSecret: z.boolean().nullish(),
  format: text,
  /** Fixed, but for the `{variables}` in it. */
  value: text,
  default: text,
  choices: listOf(z.string()),
});
const variables = z.record(z.string(), inputSchema).nullish();
const namedInput = inputSchema.extend({ name: z.string(), variables });
const argumentSchema = inputSchema.extend({ type: text, name: text, valueHint: text, variables });

const packageSchema = z.object({
  registryType: z.string(),
  registryBaseUrl: text,
  identifier: z.string(),
  version: text,
  transport: z.object({ type: z.string() }).nullish(),
  runtimeArguments: listOf(argumentSchema),
  packageArguments: listOf(argumentSchema),
  environmentVariables: listOf(namedInput),
});

const remoteSchema = z.object({ type: z.string(), url: z.string(), headers: listOf(namedInput), variables });

export const entrySchema = z
  .object({
    server: z.object({
      name: z.string(),
      description: text,
      version: z.string(),
      repository: z.object({ url: text }).nullish(),
      packages: listOf(packageSchema),
      remotes: listOf(remoteSchema),
    }),
    _meta: z.object({ "io.modelcontextprotocol.registry/official": z.object({ status: text }).nullish() }).nullish(),
  })
  .transform(({ server, _meta }) => ({
    ...server,
    status: _meta?.["io.modelcontextprotocol.registry/official"]?.status,
  }));

export const pageSchema = z.object({
  servers: z.array(z.unknown()).nullable(),
  metadata: z.object({ nextCursor: text }).nullish(),
});

export type Entry = z.output<typeof entrySchema>;
export type Package = z.output<typeof packageSchema>;
export type Remote = z.output<typeof remoteSchema>;
export type Argument = z.output<typeof argumentSchema>;
export type Input = z.output<typeof inputSchema> & { variables?: z.output<typeof variables> };
