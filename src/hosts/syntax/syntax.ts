import type { JsonObject } from "../../protocol/json.ts";

/** One server as the text of a host's file, with any comments inside it. */
export type EntryText = string;

/** Reads one kind of file, and edits it without touching the rest of its text. `path` leads to a map of servers. */
export interface Syntax {
  /** Its errors start with `FILE:LINE` and quote nothing, as the file holds secrets. */
  parse(text: string, file: string): unknown;
  print(text: string, path: string[], name: string, entry: JsonObject): EntryText;
  add(text: string, path: string[], entry: EntryText): string;
  remove(text: string, path: string[], name: string): { text: string; entry: EntryText };
}
