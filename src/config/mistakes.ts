// Checks the settings against the schema and against each other, and says what is wrong in a user's words.

import { z } from "zod";
import { suggest } from "../lib/suggest.ts";
import { dig } from "../protocol/json.ts";
import type { Config } from "./load.ts";
import { type ConfigEntries, configSchema } from "./schema.ts";
import type { Mistake, Path, YamlFile } from "./yaml-file.ts";

/** The keys that the object at `path` may have. */
function knownKeys(path: Path): string[] {
  const shapeOf = (node: unknown): unknown => (dig(node, "anyOf") ? Object(dig(node, "anyOf"))[0] : node);
  let node: unknown = z.toJSONSchema(configSchema, { io: "input", unrepresentable: "any" });
  for (const key of path)
    node = shapeOf(dig(node, "properties", String(key)) ?? dig(node, "additionalProperties") ?? dig(node, "items"));
  // The schema lacks these two, as they are respelt before it runs.
  const pasted = path.length === 0 ? ["mcpServers"] : path.length === 2 && path[0] === "servers" ? ["disabled"] : [];
  return [...Object.keys(dig(node, "properties") ?? {}), ...pasted];
}

export function schemaMistakes(issues: z.core.$ZodIssue[], base: Path = []): Mistake[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path];
    if (issue.code === "unrecognized_keys") {
      return issue.keys.map((key) => ({
        path: [...path, key],
        message: `unknown key${suggest(key, knownKeys(path))}`,
      }));
    }
    // A union's branch that has the right type, and a mistake only inside, is the one that the user meant.
    const isInner = (inner: z.core.$ZodIssue): boolean => inner.path.length > 0 || inner.code === "unrecognized_keys";
    const meant = issue.code === "invalid_union" && issue.errors.find((branch) => branch.every(isInner));
    if (meant) return schemaMistakes(meant, path);
    const message = issue.message
      .replace(/^Invalid (input|option): /, "")
      .replace(/.*received undefined$/, "is required")
      .replace(/.*(received null|>=1 characters)$/, "is empty")
      .replace(/^expected (object|record)/, "expected a map");
    return [{ path, message }];
  });
}

type UnknownName = Mistake & { name: string };

const unknownName = (path: Path, what: string, name: string, known: string[]): UnknownName[] =>
  known.includes(name) ? [] : [{ name, path, message: `there is no ${what} ${name}${suggest(name, known)}` }];

/** Finds names that refer to nothing, keys that two callers share, and a public gateway that needs none. */
function referenceMistakes({ profiles, auth, listen }: ConfigEntries): Mistake[] {
  const mistakes: Mistake[] = [];
  if (listen.publicUrl && !auth && !listen.allowUnauthenticated)
    mistakes.push({
      path: ["listen", "publicUrl"],
      message: "needs auth; add a key with `switchboard key add`, or set listen.allowUnauthenticated: true",
    });
  const owners = new Map<string, string>();
  for (const [name, { key, profile, admin }] of Object.entries(auth?.keys ?? {})) {
    const path = ["auth", "keys", name];
    if (profile !== undefined)
      mistakes.push(...unknownName([...path, "profile"], "profile", profile, Object.keys(profiles)));
    if (owners.has(key)) mistakes.push({ path, message: `has the same key as ${owners.get(key)}` });
    if (admin && profile) mistakes.push({ path, message: "an admin sees every server, so it cannot have a profile" });
    // Taken as it stands, this would be a key that anyone can guess.
    if (/^\$\{?[A-Z_][A-Z\d_]*$/.test(key))
      mistakes.push({ path: [...path, "key"], message: "write a variable as ${NAME}" });
    owners.set(key, name);
  }
  return mistakes;
}

/** The servers that profiles name, and the config lacks. */
function unknownServers({ servers, profiles }: ConfigEntries, leftOut: { name: string }[]): UnknownName[] {
  const known = [...Object.keys(servers), ...leftOut.map(({ name }) => name)];
  return Object.entries(profiles).flatMap(([profile, { servers: named = [] }]) =>
    named.flatMap((name) => unknownName(["profiles", profile, "servers"], "server", name, known)),
  );
}

/** Throws if there is a mistake. Profiles may still name the servers that were `leftOut` of `settings`. */
export function checkSettings(
  settings: unknown,
  leftOut: { name: string }[],
  source: YamlFile,
): { entries: ConfigEntries } & Pick<Config, "unknownServers"> {
  // Compiling a parser would take longer than this one use of it.
  const { data, error } = configSchema.safeParse(settings, { jitless: true });
  const unknown = data ? unknownServers(data, leftOut) : [];
  // A profile may name a plugin as it does a server, and a plugin's name is not known before it is loaded.
  const mistakes = data
    ? [...(data.plugins.length > 0 ? [] : unknown), ...referenceMistakes(data)]
    : schemaMistakes(error.issues);
  if (data && mistakes.length === 0)
    return {
      entries: data,
      unknownServers: unknown.map(({ name, path, message }) => ({ name, error: source.say(path, message) })),
    };
  // A misspelt key often causes the other mistakes, so it goes first.
  const rank = ({ message }: Mistake): number => (message.startsWith("unknown key") ? 0 : 1);
  return source.fail(mistakes.toSorted((a, b) => rank(a) - rank(b)));
}
