import { isUtf8 } from "node:buffer";
import { existsSync, readFileSync } from "node:fs";

/** Decodes a file that people write. Any other encoding is refused, as decoding it would silently change its values. */
export function decodeUtf8(bytes: Uint8Array): string {
  if (isUtf8(bytes) && !bytes.includes(0)) return new TextDecoder().decode(bytes);
  const lines = Buffer.from(bytes).toString("latin1").split("\n");
  const line = lines.findIndex((text) => text.includes("\0") || !isUtf8(Buffer.from(text, "latin1"))) + 1;
  const cause = bytes.subarray(0, 4).includes(0) ? "it seems to be UTF-16" : `see line ${line}`;
  throw new Error(`it is not UTF-8 text; save it as UTF-8 (${cause})`);
}

/** Its errors start with the file's name. */
export function readUtf8(file: string): string {
  try {
    return decodeUtf8(readFileSync(file));
  } catch (cause) {
    throw new Error(`${file}: ${existsSync(file) ? Object(cause).message : "there is no such file"}`, { cause });
  }
}
