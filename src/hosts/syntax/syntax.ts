import type { JsonObject } from "../../protocol/json.ts";

export const ODD_SPACE_HINT = "; there is a space of an unusual kind, as from a web page";

/** One server as the text of a host's file, with any comments inside it. */
type EntryText = string;

/** Reads one kind of file, and edits it without touching the rest of its text. `path` leads to a map of servers. */
export interface Syntax {
  /** Its errors start with `FILE:LINE` and quote nothing, as the file holds secrets. */
  parse(text: string, file: string): unknown;
  print(text: string, path: string[], name: string, entry: JsonObject): EntryText;
  add(text: string, path: string[], entry: EntryText): string;
  remove(text: string, path: string[], name: string): { text: string; entry: EntryText };
}
