// A process that answers one document with its API, or with why it cannot be read.
import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { messageOf } from "../../../protocol/errors.ts";
import type { Api } from "../api.ts";
import { parseDocument } from "./parse.ts";
import { type ApiSettings, readApi } from "./read-api.ts";

export interface DocumentSource extends ApiSettings {
  /** A local document is read here instead. */
  bytes: Uint8Array | undefined;
}

export type ReaderAnswer = { api: Api } | { failure: string };

function answer({ bytes, ...settings }: DocumentSource): ReaderAnswer {
  try {
    // V8's optimizer makes parsing YAML three times as fast, but costs twice the CPU of the rest of the work.
    setFlagsFromString("--opt");
    const document = parseDocument(bytes ?? readFileSync(new URL(settings.location)));
    setFlagsFromString("--no-opt");
    return { api: readApi(document, settings) };
  } catch (error) {
    return { failure: messageOf(error) };
  }
}

// Without the callback, a gateway that has gone would make this throw.
process.on("message", (source: DocumentSource) => process.send?.(answer(source), () => {}));
