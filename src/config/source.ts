import { type Document, isMap, isNode, isPair, isSeq, LineCounter, parseDocument, visit } from "yaml";
import { messageOf } from "../protocol/errors.ts";

export type Path = readonly PropertyKey[];

/** A mistake in the config. Each line of its message starts with `FILE:LINE`. */
export class ConfigError extends Error {}

/** Under these keys a scalar is text, so `1.10`, `0755` and long ids stay as they were written. */
const TEXT_KEYS = new Set(["env", "args", "headers", "variables"]);

/** A parsed YAML file that can say where each of its keys stands. */
export class Source {
  readonly file: string;
  readonly value: unknown;
  #document: Document;
  #lines = new LineCounter();

  constructor(file: string, text: string) {
    this.file = file;
    const document = parseDocument(text, { lineCounter: this.#lines, merge: true, prettyErrors: false });
    this.#document = document;
    const [error] = document.errors;
    if (error) {
      const hint = text[error.pos[0] - 1] === "$" ? ' (inside { } or [ ], put a variable in quotes: "${NAME}")' : "";
      throw new ConfigError(`${file}:${this.#lines.linePos(error.pos[0]).line}: ${error.message}${hint}`);
    }
    visit(document, {
      Scalar(place, node, ancestors) {
        const owner = ancestors.at(place === "value" ? -3 : -2);
        // The pair four levels down names a server, which may be called `env` too.
        const isText = isPair(owner) && owner !== ancestors[4] && TEXT_KEYS.has(String(owner.key));
        if (isText && place !== "key" && node.value !== null) {
          node.value = node.source;
        }
      },
    });
    try {
      this.value = document.toJS();
    } catch (cause) {
      throw new ConfigError(`${file}:1: ${messageOf(cause)}`);
    }
  }

  /** `FILE:LINE` of the key at `path`, or of its nearest ancestor that is in the file. */
  where(path: Path): string {
    const [first, ...rest] = path;
    const pasted = first === "servers" && this.#document.hasIn(["mcpServers", ...rest.slice(0, 1)]);
    let node: unknown = this.#document.contents;
    let offset = 0;
    for (const key of pasted ? ["mcpServers", ...rest] : path) {
      const pair = isMap(node) ? node.items.find((item) => String(item.key) === String(key)) : undefined;
      node = isSeq(node) ? node.items[Number(key)] : pair?.value;
      const marker = pair?.key ?? node;
      if (isNode(marker)) offset = marker.range?.[0] ?? offset;
    }
    return `${this.file}:${this.#lines.linePos(offset).line || 1}`;
  }

  /** A message about the key at `path`, with its place and name. */
  say(path: Path, message: string): string {
    return `${this.where(path)}: ${path.length > 0 ? `${path.join(".")}: ` : ""}${message}`;
  }
}
