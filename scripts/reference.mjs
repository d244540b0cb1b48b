// Generates gateway.schema.json and the manual's lists of config keys and commands. `npm run reference` writes them.
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { program } from "../dist/src/cli/commands.js";
import { OAUTH_KEYS, SERVER_KEYS } from "../dist/src/config/pasted/spellings.js";
import { configSchema } from "../dist/src/config/schema.js";

const VARIABLE = { type: "string", pattern: "\\$\\{" };
const SCALAR = { type: ["string", "number", "boolean", "null"] };
/** The forms that the loader rewrites before a key's schema sees them, by that schema's `shorthand`. */
const SHORTHANDS = {
  duration: { type: "string", pattern: "^\\d+(\\.\\d+)? ?(ms|s|m|h|d)$" },
  text: { type: "string" },
  true: { const: true },
};

const strict = z.toJSONSchema(configSchema, {
  io: "input",
  unrepresentable: "any",
  target: "draft-7",
});

/** zod leaves out the default of a key whose input it transforms, so each is asked for. */
function addDefaults(node, schema) {
  const { def } = schema;
  if (def.type === "default" && node.default === undefined) node.default = def.defaultValue;
  if (def.innerType) addDefaults(node, def.innerType);
  if (def.type === "pipe") addDefaults(node, def.out);
  if (def.type === "union" && node.anyOf) addDefaults(node.anyOf[0], def.options[0]);
  if (def.type === "array" && node.items) addDefaults(node.items, def.element);
  if (def.type === "record") addDefaults(node.additionalProperties, def.valueType);
  for (const [key, child] of Object.entries(def.shape ?? {})) addDefaults(node.properties[key], child);
}
addDefaults(strict, configSchema);

/** The loader also takes variables, shorthands and scalars as text, and an editor must not underline those. */
function lenient(node, key) {
  const { description, default: fallback, shorthand, ...shape } = node;
  for (const [name, child] of Object.entries(shape.properties ?? {}))
    shape.properties = { ...shape.properties, [name]: lenient(child, name) };
  if (typeof shape.additionalProperties === "object") shape.additionalProperties = lenient(shape.additionalProperties);
  if (shape.items?.properties) shape.items = lenient(shape.items);
  if (shape.anyOf) shape.anyOf = shape.anyOf.map((branch) => lenient(branch));
  if (shape.maximum === Number.MAX_SAFE_INTEGER) shape.maximum = undefined;
  if (["env", "headers", "variables"].includes(key) && !shape.additionalProperties?.properties)
    shape.additionalProperties = SCALAR;
  if (key === "args" || (key === "command" && shape.items)) shape.items = SCALAR;
  const refusesVariable =
    shape.anyOf ||
    shape.pattern ||
    shape.enum ||
    shape.format ||
    shape.minLength > 1 ||
    /integer|boolean/.test(shape.type);
  const also = [...(shorthand ? [SHORTHANDS[shorthand]] : []), ...(refusesVariable ? [VARIABLE] : [])];
  return {
    description,
    default: fallback,
    ...(also.length > 0 ? { anyOf: [...(shape.anyOf ?? [shape]), ...also] } : shape),
  };
}

function editorSchema() {
  const schema = lenient(strict);
  const server = schema.properties.servers.additionalProperties;
  server.properties.type = { description: "A host's spelling of `transport`.", type: "string" };
  server.properties.disabled = { description: "A host's spelling of `enabled: false`.", type: "boolean" };
  schema.properties.mcpServers = { $ref: "#/properties/servers" };
  schema.properties.$schema = { type: "string" };
  return { title: "Switchboard's gateway.yaml", ...schema, required: undefined, patternProperties: { "^x-": {} } };
}

function typeOf(node) {
  if (Array.isArray(node.type)) return "text";
  if (node.shorthand === "true") return "map, boolean";
  if (node.anyOf) return [...(node.shorthand === "duration" ? ["duration"] : []), ...node.anyOf.map(typeOf)].join(", ");
  if (node.enum || "const" in node) return (node.enum ?? [node.const]).map((value) => `\`${value}\``).join(", ");
  if (node.pattern) return /ms\|/.test(node.pattern) ? "duration" : /Bb/.test(node.pattern) ? "size" : "rate";
  return node.format === "uri"
    ? "URL"
    : ({ array: "list", object: "map", string: "text" }[node.type] ?? node.type ?? "any");
}

/** One table for each map of known keys. A shape that stands in two places is shown once. */
function sections(node, path, shown) {
  const shape = node.anyOf?.[0] ?? node;
  if (typeof shape.additionalProperties === "object")
    return sections(shape.additionalProperties, `${path}.<name>`, shown);
  if (shape.items?.properties) return sections(shape.items, `${path}[]`, shown);
  const text = JSON.stringify(shape.properties);
  if (!shape.properties || shown.has(text)) return [];
  shown.add(text);
  const keys = Object.entries(shape.properties);
  const rows = keys.map(([key, child]) => {
    const fallback = typeof child.default === "object" || child.default === undefined ? "" : `\`${child.default}\``;
    return `| \`${key}\` | ${typeOf(child)} | ${shape.required?.includes(key) ? "required" : fallback} | ${child.description} |`;
  });
  const table = [
    `## ${path ? `\`${path}\`` : "Top level"}`,
    "",
    "| Key | Type | Default | Meaning |",
    "|---|---|---|---|",
    ...rows,
  ].join("\n");
  return [table, ...keys.flatMap(([key, child]) => sections(child, path ? `${path}.${key}` : key, shown))];
}

function synonyms() {
  const rows = (keys, prefix) =>
    Object.entries(keys).map(([ours, theirs]) => `| \`${prefix}${ours}\` | \`${theirs.join("`, `")}\` |`);
  const head = ["## Hosts' names for a server's keys", "", "| Key | May also be written |", "|---|---|"];
  return [...head, ...rows(SERVER_KEYS, ""), ...rows(OAUTH_KEYS, "oauth.")].join("\n");
}

const INTRODUCTION = `# Config keys

Every key of \`gateway.yaml\`, generated from the schema by \`npm run reference\`. [The config file](configuration.md) explains its form and its variables.

A duration is \`500ms\`, \`30s\`, \`10m\`, \`1h\` or \`7d\`. A size is \`512KB\` or \`32MB\`, in powers of 1,024. A rate is \`10/s\`, \`100/min\`, \`1000/h\` or \`5000/d\`. A tool's \`cache\` has the same keys as a server's.`;

/** Help is plain text, in which Markdown would take `<name>` for a tag and `${…}` for a formula. */
const escaped = (help) => help.replace(/\$\{[^}]*\}|<[^>]*>/g, "`$&`");

/** One item for each argument and option. */
function optionsOf(command) {
  const help = command.createHelp();
  const items = [
    ...command.registeredArguments.map((one) => [one.name(), help.argumentDescription(one)]),
    ...command.options.filter(({ hidden }) => !hidden).map((one) => [one.flags, help.optionDescription(one)]),
  ].map(([name, meaning]) => `- \`${name}\`: ${escaped(meaning)}`);
  return items.length > 0 ? [items.join("\n")] : [];
}

function commandSections(command, path = command.name()) {
  if (command.commands.length > 0)
    return command.commands.flatMap((one) => commandSections(one, `${path} ${one.name()}`));
  const usage = `${path} ${command.usage().replace("[options]", "").trim()}`.trim();
  return [`### \`${path}\``, `\`${usage}\`: ${escaped(command.description())}.`, ...optionsOf(command)];
}

function commandsPage() {
  const shown = program
    .createHelp()
    .visibleCommands(program)
    .filter((one) => one.name() !== "help");
  const groups = [...new Set(shown.map((one) => one.helpGroup()))].flatMap((group) => [
    `## ${group.replace(/:$/, "")}`,
    ...shown.filter((one) => one.helpGroup() === group).flatMap((one) => commandSections(one)),
  ]);
  const introduction = `Every command, generated from the command line's declarations by \`npm run reference\`. \`switchboard help COMMAND\` prints the same. [Checking and calling](terminal.md) has the details of \`check\`, \`tools\` and \`call\`.`;
  return ["# Commands", introduction, "Each command also takes these:", ...optionsOf(program), ...groups].join("\n\n");
}

export const generated = {
  "docs/reference/commands.md": `${commandsPage()}\n`,
  "gateway.schema.json": `${JSON.stringify(editorSchema(), null, 2)}\n`,
  "docs/reference/config-keys.md": `${[INTRODUCTION, ...sections(strict, "", new Set()), synonyms()].join("\n\n")}\n`,
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [file, text] of Object.entries(generated)) writeFileSync(new URL(`../${file}`, import.meta.url), text);
}
