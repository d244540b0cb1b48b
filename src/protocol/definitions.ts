// Reads the entries of a server's lists. SDK clients reject a whole list over one malformed entry, so each entry is
// normalized where its meaning is plain, and left out if it is still malformed.

import { z } from "zod";
import { type MirroredParam, mirroredParams } from "./headers.ts";
import { dig, elements, Json, nestsDeeperThan } from "./json.ts";
import { LISTS, type ListKind } from "./lists.ts";
import { schemaFlaw } from "./schema-flaws.ts";
import { HOLDS_LIST, HOLDS_MAP, HOLDS_ONE } from "./schema-keywords.ts";
import { skillShape } from "./skills.ts";

/** A tool, prompt, resource, template or skill, as its server listed it. */
export interface Definition {
  /** Its name, URI or URI template. */
  id: string;
  json: Json;
  readOnly?: boolean;
  idempotent?: boolean;
  /** Set if its legacy server can run it as a task, or runs it only so. */
  taskSupport?: "optional" | "required";
  /** Only its MCP App may call it, so models are not told of it. */
  appOnly?: boolean;
  /** It is listed in place of a server's tools, which this caller cannot use yet. The server's settings do not apply. */
  isSubstitute?: boolean;
  /** Its arguments that are also sent as headers. */
  mirrored?: MirroredParam[];
  /** The JSON Schema of what it gives, where that is known but not listed. Scripts are shown its shape. */
  returns?: unknown;
  /** An argument that is sent as JSON, so that JSON text stands for its value even if its schema names no type. */
  jsonArgument?: string;
  /** A warning about what `normalize` removed, worded to follow the entry's name. */
  remark?: string;
}

/** What must be known of a server to read its entries. */
export interface Origin {
  isLegacy: boolean;
  /** A modern HTTP server, whose tools must have valid `x-mcp-header` marks. */
  needsHeaders: boolean;
  nesting: number;
}

const text = z.string().optional();
const hint = z.boolean().optional();
const object = z.object({});
const common = z.object({
  name: z.string().min(1),
  title: text,
  description: text,
  icons: z
    .array(
      z.object({
        src: z.string(),
        mimeType: text,
        sizes: z.array(z.string()).optional(),
        theme: z.enum(["light", "dark"]).optional(),
      }),
    )
    .optional(),
  annotations: object.optional(),
  _meta: object.optional(),
});
const objectSchema = z.object({
  $schema: text,
  properties: z.record(z.string(), z.union([object, z.boolean()])).optional(),
  required: z.array(z.string()).optional(),
});
const resource = common.extend({
  name: z.string(),
  mimeType: text,
  annotations: z
    .object({
      audience: z.array(z.enum(["user", "assistant"])).optional(),
      priority: z.number().min(0).max(1).optional(),
    })
    .optional(),
});

const SHAPES = {
  tools: common.extend({
    inputSchema: objectSchema.extend({ type: z.literal("object") }),
    outputSchema: objectSchema.optional(),
    annotations: z
      .object({ title: text, readOnlyHint: hint, destructiveHint: hint, idempotentHint: hint, openWorldHint: hint })
      .optional(),
    execution: z.object({ taskSupport: z.enum(["required", "optional", "forbidden"]).optional() }).optional(),
  }),
  prompts: common.extend({
    arguments: z.array(z.object({ name: z.string(), description: text, required: hint })).optional(),
  }),
  resources: resource.extend({ uri: z.string().min(1), size: z.number().optional() }),
  resourceTemplates: resource.extend({ uriTemplate: z.string().min(1) }),
  skills: skillShape,
};

/** Reads one entry of a list. Throws the reason if it must be left out. */
export function define(kind: ListKind, entry: Json | undefined, origin: Origin): Definition {
  if (!entry) throw new Error("it is not an object");
  if (nestsDeeperThan(entry.text, origin.nesting)) throw new Error("it is nested deeper than limits.nesting");
  const { json, remark } = normalize(entry);
  const [issue] = SHAPES[kind].safeParse(json.value, { jitless: true }).error?.issues ?? [];
  if (issue) throw new Error(`${issue.path.join(".")}: ${issue.message}`);
  const definition = definitionOf(kind, json, origin);
  return remark ? { ...definition, remark } : definition;
}

/** What the gateway needs to know of an entry that has passed the checks. */
function definitionOf(kind: ListKind, { text, value }: Json, origin: Origin): Definition {
  const id = String(value[LISTS[kind].identity]);
  // A new `Json` drops the parsed value, which would otherwise stay in memory for every entry.
  const json = new Json(text);
  if (kind !== "tools") return { id, json };
  let mirrored: MirroredParam[] = [];
  try {
    // Few schemas have such a mark, plain or escaped, and that is quicker to see in the text.
    if (/x-mcp-header|\\u00[2-7]/.test(text)) mirrored = mirroredParams(value.inputSchema);
  } catch (error) {
    if (origin.needsHeaders) throw error;
  }
  const readOnly = dig(value.annotations, "readOnlyHint") === true;
  const idempotent = dig(value.annotations, "idempotentHint") === true;
  const support = origin.isLegacy && dig(value.execution, "taskSupport");
  const taskSupport = support === "optional" || support === "required" ? support : undefined;
  return { id, json, readOnly, idempotent, taskSupport, appOnly: !isVisibleTo("model", value), mirrored };
}

/** Whether MCP Apps' `visibility` offers a tool to models, or to its server's apps. Without one, both have it. */
export function isVisibleTo(audience: "model" | "app", tool: unknown): boolean {
  const visibility = dig(tool, "_meta", "ui", "visibility");
  return !Array.isArray(visibility) || visibility.includes(audience);
}

const OPTIONAL = [
  "title",
  "description",
  "icons",
  "annotations",
  "_meta",
  "outputSchema",
  "execution",
  "arguments",
  "mimeType",
  "size",
];
const EMPTY_LIST = /\[\s*\]/;
const timestamp = z.iso.datetime({ offset: true });

const isEmptyList = (value: unknown): boolean => Array.isArray(value) && value.length === 0;

/** Sets each of `keys` whose value `isWrong` to a JSON text, or removes it. */
function replace(json: Json, keys: string[], isWrong: (value: unknown) => boolean, text?: string): Json {
  const wrong = keys.filter((key) => isWrong(json.value[key]));
  return wrong.length === 0 ? json : json.with(Object.fromEntries(wrong.map((key) => [key, text])));
}

const withoutNulls = (json: Json, keys = Object.keys(json.value)): Json =>
  replace(json, keys, (value) => value === null);

/** Applies `edit` to the members that are schemas. */
function mapSchemas(parent: Json, keys: string[], edit: (schema: Json) => Json): Json {
  const changes = keys.flatMap((key): [string, string][] => {
    if (isEmptyList(parent.value[key])) return [[key, "{}"]];
    const schema = parent.object(key);
    const edited = schema && edit(schema);
    return edited && edited !== schema ? [[key, edited.text]] : [];
  });
  return changes.length === 0 ? parent : parent.with(Object.fromEntries(changes));
}

/** PHP writes an empty object as `[]`. Values such as a `default` are data, and stay. */
function restoreObjects(schema: Json): Json {
  if (!EMPTY_LIST.test(schema.text)) return schema;
  const keywords = Object.keys(schema.value);
  const eachMember = (map: Json): Json => mapSchemas(map, Object.keys(map.value), restoreObjects);
  const single = keywords.filter((keyword) => HOLDS_ONE.has(keyword));
  const maps = keywords.filter((keyword) => HOLDS_MAP.has(keyword) && keyword !== "dependencies");
  let restored = mapSchemas(mapSchemas(schema, single, restoreObjects), maps, eachMember);
  for (const keyword of keywords.filter((one) => HOLDS_LIST.has(one))) {
    const branches = schema.value[keyword];
    if (Array.isArray(branches) && branches.some(isEmptyList)) {
      const texts = elements(schema.members.get(keyword) ?? "[]").map((text, at) =>
        isEmptyList(branches[at]) ? "{}" : text,
      );
      restored = restored.with({ [keyword]: `[${texts.join(",")}]` });
    }
    restored = restored.map(keyword, restoreObjects);
  }
  return restored;
}

const normalizeSchema = (schema: Json): Json => restoreObjects(withoutNulls(schema, ["properties", "required"]));

/** SDK clients refuse a time with no zone, which is what Python writes by default. Its zone cannot be guessed. */
const withoutBadTime = (annotations: Json): Json =>
  replace(annotations, ["lastModified"], (value) => value !== undefined && !timestamp.safeParse(value).success);

/** The entry as hosts accept it, with a remark if it lost its output schema. A sound entry keeps its text. */
export function normalize(entry: Json): { json: Json; remark?: string } {
  let json = replace(withoutNulls(entry, OPTIONAL), ["outputSchema"], isEmptyList);
  json = replace(json, ["inputSchema", "annotations", "_meta", "execution"], isEmptyList, "{}")
    .map("annotations", (annotations) => withoutBadTime(withoutNulls(annotations)))
    .map("arguments", withoutNulls)
    .map("icons", withoutNulls)
    .map("execution", withoutNulls)
    .map("outputSchema", normalizeSchema)
    .map("inputSchema", (given) => {
      const schema = normalizeSchema(given);
      return "type" in schema.value ? schema : schema.plus("type", '"object"');
    });
  // SDK 1.x compiles every output schema as it lists, and fails the list over one. SDK 2.x fails the tool's calls.
  const outputSchema = json.value.outputSchema;
  const flaw = outputSchema === undefined ? undefined : schemaFlaw(outputSchema);
  if (!flaw) return { json };
  return { json: json.with({ outputSchema: undefined }), remark: `is listed without its outputSchema: ${flaw}` };
}

/** The names of arguments that models' APIs accept. */
export const ARGUMENT_NAME = /^[\w.-]{1,64}$/;

/** The name under which a tool lists an argument. One that needed a plainer name has its own as its `title`. */
export function listedName(given: string, inputSchema: unknown): string {
  const properties = dig(inputSchema, "properties") ?? {};
  if (ARGUMENT_NAME.test(given) || Object.hasOwn(properties, given)) return given;
  return Object.keys(properties).find((name) => dig(properties, name, "title") === given) ?? given;
}
