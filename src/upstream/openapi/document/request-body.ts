import { dig, isObject, type JsonObject } from "../../../protocol/json.ts";
import type { Body, Field } from "../api.ts";
import { BYTES, essence, FORM, isJson, isText, MULTIPART } from "../media-types.ts";
import type { Argument } from "./input-schema.ts";
import { isBinary } from "./keywords.ts";
import { entriesOf, membersOf, partsOf, textOf } from "./members.ts";
import { readSpelling } from "./parameters.ts";
import type { References } from "./references.ts";

/** Of several media types, the first in this order is sent. */
const KINDS: Body["kind"][] = ["json", "multipart", "form", "text", "binary"];
const COMPOSITIONS = ["allOf", "oneOf", "anyOf"];
const FILE_ADVICE = 'A file is base64, which may follow its name and a colon: "a.txt:aGk=".';

function kindOf(mediaType: string, schema: JsonObject): Body["kind"] {
  const type = essence(mediaType);
  if (type === FORM) return "form";
  if (type.startsWith("multipart/")) return "multipart";
  if (isJson(type)) return "json";
  if (isBinary(schema)) return "binary";
  if (type === "*/*" && Object.keys(schema).length > 0) return schema.type === "string" ? "text" : "json";
  return isText(type) ? "text" : "binary";
}

/** A request cannot name a range of types, such as `image/*`. */
function concreteType(mediaType: string, kind: Body["kind"]): string {
  if (/^[ -)+-~]+$/.test(mediaType)) return mediaType;
  return { json: "application/json", form: FORM, multipart: MULTIPART, text: "text/plain", binary: BYTES }[kind];
}

function readFields({ schema, encoding }: JsonObject, references: References): Map<string, Field> {
  const fields = new Map<string, Field>();
  for (const [name, given] of entriesOf(encoding)) {
    if (!isObject(given)) continue;
    const mediaType = textOf(given.contentType).split(",")[0] ?? "";
    fields.set(name, {
      spelling: "style" in given || "explode" in given ? readSpelling(given, "form") : undefined,
      mediaType: /^[ -)+-~]+$/.test(mediaType) ? mediaType : undefined,
    });
  }
  const holdsFile = (part: JsonObject): boolean =>
    isBinary(part) || (typeof part.contentMediaType === "string" && !isText(part.contentMediaType));
  for (const [name, member] of membersOf(partsOf(schema, references, COMPOSITIONS))) {
    const parts = partsOf(member, references, COMPOSITIONS);
    const isFile = parts.some((part) => holdsFile(part) || holdsFile(references.follow(part.items)));
    // Some documents, such as Stripe's, give an upload as a plain string, and only its name tells.
    const isBare = name === "file" && parts[0]?.type === "string" && !parts[0].format && !parts[0].contentMediaType;
    if (isFile || isBare) fields.set(name, { ...fields.get(name), isFile: true });
  }
  return fields;
}

/** How to send an operation's body, and the argument that holds it. Nothing if it takes none. */
export function readRequestBody(
  given: unknown,
  references: References,
): { body: Body; argument: Argument } | undefined {
  const { content, description, required } = references.follow(given);
  const offers = entriesOf(content).map(([mediaType, one]) => {
    const media = references.follow(one);
    const schema = references.follow(media.schema);
    const kind = kindOf(mediaType, schema);
    const fields = kind === "form" || kind === "multipart" ? readFields(media, references) : undefined;
    const hasFiles = kind === "multipart" && [...(fields?.values() ?? [])].some(({ isFile }) => isFile);
    // Multipart is better than a plain form only for files.
    const rank = KINDS.indexOf(kind) + (kind === "multipart" && !hasFiles ? 1.5 : 0);
    return { mediaType: concreteType(mediaType, kind), media, schema, kind, fields, hasFiles, rank };
  });
  const [best] = offers.sort((a, b) => a.rank - b.rank);
  if (!best) return undefined;
  const { mediaType, media, schema, kind, fields, hasFiles } = best;
  // Some documents give every operation a body, even if it can hold nothing.
  const holdsNothing = schema.additionalProperties === false && entriesOf(schema.properties).length === 0;
  const hasOtherMembers = ["patternProperties", ...COMPOSITIONS].some((key) => dig(schema, key));
  if (holdsNothing && !hasOtherMembers && required !== true) return undefined;

  let listed = media.schema;
  if (kind === "binary") listed = { type: "string", contentEncoding: "base64" };
  if (kind === "text" && schema.type !== "string") listed = { type: "string", contentMediaType: mediaType };
  const advice = kind === "binary" ? "The bytes, in base64." : hasFiles ? FILE_ADVICE : "";
  return {
    body: { kind, mediaType, fields },
    argument: {
      name: "body",
      schema: listed,
      description: `${textOf(description)} ${advice}`.trim(),
      isRequired: required === true,
    },
  };
}
