// What an operation answers with: the media types to ask for, and a shallow shape for scripts' signatures.
import { dig, type JsonObject } from "../../../protocol/json.ts";
import { isJson } from "../media-types.ts";
import { typeOf } from "./keywords.ts";
import { entriesOf, listOf, membersOf, partsOf } from "./members.ts";
import type { References } from "./references.ts";

/** The members of members are named only where the whole shape stays this short. */
const DETAILED_CHARACTERS = 1500;
const MOST_MEMBERS = 100;
const MOST_CHOICES = 4;
/** Arrays and unions can hold themselves without an object between. */
const MOST_WRAPPERS = 2;

export class Responses {
  #references: References;
  #shapes = new Map<unknown, JsonObject>();

  constructor(references: References) {
    this.#references = references;
  }

  read(responses: unknown): { accept?: string; returns?: JsonObject } {
    const successes = entriesOf(responses).filter(([status]) => status.startsWith("2"));
    const answers = successes.length > 0 ? successes.map(([, answer]) => answer) : [dig(responses, "default")];
    let accept: string | undefined;
    try {
      const offered = answers.flatMap((answer) => entriesOf(this.#references.follow(answer).content));
      const json = offered.find(([type]) => type === "application/json") ?? offered.find(([type]) => isJson(type));
      const types = new Set((json ? [json] : offered).map(([type]) => type).filter((type) => /^[ -~]+$/.test(type)));
      accept = [...types].join(", ") || undefined;
      const schema = dig((json ?? offered.find(([type]) => type === "*/*"))?.[1], "schema");
      return { accept, returns: schema ? this.#shapeOf(this.#references.follow(schema)) : undefined };
    } catch {
      // A call needs neither, so a broken response does not cost the operation.
      return { accept };
    }
  }

  #shapeOf(schema: JsonObject): JsonObject {
    let shape = this.#shapes.get(schema);
    if (shape) return shape;
    shape = this.#shape(schema, 1);
    if (JSON.stringify(shape).length < DETAILED_CHARACTERS) {
      const detailed = this.#shape(schema, 2);
      if (JSON.stringify(detailed).length <= DETAILED_CHARACTERS) shape = detailed;
    }
    this.#shapes.set(schema, shape);
    return shape;
  }

  #shape(source: unknown, levels: number, wrappers = 0): JsonObject {
    const parts = partsOf(source, this.#references);
    const members = membersOf(parts).slice(0, MOST_MEMBERS);
    const type = parts.map(typeOf).find(Boolean) ?? (members.length > 0 ? "object" : undefined);
    if (members.length > 0 && levels > 0) {
      const properties = Object.fromEntries(members.map(([name, one]) => [name, this.#shape(one, levels - 1)]));
      const required = parts.flatMap((part) => listOf(part.required)).filter((name) => String(name) in properties);
      return { type, properties, ...(required.length > 0 && { required }) };
    }
    const inner = (part: unknown): JsonObject => this.#shape(part, levels, wrappers + 1);
    const items = parts.find((part) => part.items)?.items;
    if (items && wrappers < MOST_WRAPPERS) return { type: type ?? "array", items: inner(items) };
    const choices = parts.flatMap((part) => listOf(part.oneOf ?? part.anyOf));
    if (choices.length === 0 || choices.length > MOST_CHOICES || wrappers >= MOST_WRAPPERS) return type ? { type } : {};
    const distinct = [...new Map(choices.map(inner).map((shape) => [JSON.stringify(shape), shape])).values()];
    return distinct.length > 1 ? { anyOf: distinct } : (distinct[0] ?? {});
  }
}
