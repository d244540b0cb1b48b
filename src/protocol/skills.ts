// The Skills extension: a skill is a folder of resources, listed with its SKILL.md's frontmatter and each file's digest.

import { z } from "zod";
import { SKILLS_EXTENSION } from "./eras.ts";
import { dig, type JsonObject } from "./json.ts";
import type { ServerInfo } from "./lists.ts";

export const MANIFEST = "/SKILL.md";
/** Each folder in a URI is indexed, so a very long one would cost far more than its text. */
const MAX_URI = 2048;

/** The extension's settings, if the server declares it. */
export const skillsOf = ({ capabilities }: ServerInfo): unknown => dig(capabilities, "extensions", SKILLS_EXTENSION);

/** The URI of a skill's folder, from that of its SKILL.md. */
export const rootOf = (uri: string): string => uri.slice(0, -MANIFEST.length);

/** A listed skill's name, which is that of its folder. */
export const skillNameOf = (uri: string): string => rootOf(canonical(uri)).split("/").at(-1) ?? "";

/** The URIs of a skill's files. A `dynamic` skill names none. */
export const filesOf = ({ resources }: JsonObject): string[] =>
  Array.isArray(resources) ? resources.map((file) => String(dig(file, "uri"))) : [];

/** The URIs of all that a skill's entry shows: its files, and the folders that they are in. */
export function partsOf(skill: JsonObject): string[] {
  const root = rootOf(String(skill.uri));
  const parts = new Set([root]);
  for (const file of [String(skill.uri), ...filesOf(skill)])
    for (let end = file.length; end > root.length; end = file.lastIndexOf("/", end - 1)) parts.add(file.slice(0, end));
  return [...parts];
}

/** Hosts compare URIs as a browser would write them, and take `%26` for `&`. */
function canonical(uri: string): string {
  const href = URL.parse(uri)?.href ?? "";
  return href.replace(/%(?!2f|00|25)[0-7][\da-f]/gi, decodeURIComponent);
}

/** Says which rule of the extension a skill's URIs break. */
function flawOf(uri: string, name: string, files: string[] | undefined): string | undefined {
  const own = canonical(uri);
  if (!uri.endsWith(MANIFEST) || !own.endsWith(`/${name}${MANIFEST}`)) return `it must end in /${name}${MANIFEST}`;
  if (!files) return undefined;
  const folder = `${rootOf(own)}/`;
  const isInside = (file: string): boolean =>
    file.length <= MAX_URI &&
    canonical(file).startsWith(folder) &&
    !/[?#]|\/\/|\/$|%2f|%00/i.test(file.slice(folder.length - 1));
  const stray = files.find((file) => !isInside(file));
  if (stray !== undefined) return `${JSON.stringify(stray)} is not a file in its folder`;
  const distinct = new Set(files.map(canonical));
  return distinct.has(own) && distinct.size === files.length
    ? undefined
    : "its resources must name it, and each file once";
}

/** An SDK client refuses the whole list over one entry that breaks these rules. */
export const skillShape = z.lazy(() => {
  const file = z.object({ uri: z.string(), digest: z.string().regex(/^sha256:[\da-f]{64}$/), size: z.int().min(0) });
  const upTo = (most: number): z.ZodType<string> =>
    z.string().refine((text) => text && [...text].length <= most, `expected 1 to ${most} characters`);
  const frontmatter = z.object({
    name: z
      .string()
      .max(64)
      .regex(/^[\da-z]+(-[\da-z]+)*$/),
    description: upTo(1024),
    compatibility: upTo(500).optional(),
    metadata: z.record(z.string(), z.string()).optional(),
  });
  const resources = z.union(
    [z.array(file), z.literal("dynamic")],
    'expected "dynamic", or each file\'s uri, digest and size',
  );
  return z
    .object({ uri: z.string(), frontmatter, resources, _meta: z.object({}).optional() })
    .superRefine((skill, context) => {
      const message = flawOf(
        skill.uri,
        skill.frontmatter.name,
        skill.resources === "dynamic" ? undefined : filesOf(skill),
      );
      if (message) context.addIssue({ code: "custom", path: ["uri"], message });
    });
});
