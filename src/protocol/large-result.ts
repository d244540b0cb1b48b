// Lets a large result travel from a server's pipe to a host's socket as bytes, without being decoded and encoded again.

import { isUtf8 } from "node:buffer";
import { SMALL_BYTES } from "../lib/memory.ts";
import { isTooHeavy, RESULT_COPIES } from "./bounds.ts";
import { isObject, Json, UNREAD } from "./json.ts";
import { parseMessage, type Response } from "./messages.ts";
import { LEFT_OUT, skeletonOf } from "./skeleton.ts";

/** A string that reads the same in Latin-1 and UTF-8, and is short enough to keep. */
const SHORT_ASCII = /^[ -~]{0,256}$/;

/** What `Json.peek` gives for a member. */
function outlined(value: unknown): unknown {
  if (typeof value === "string") return SHORT_ASCII.test(value) ? value : UNREAD;
  if (Array.isArray(value)) return [];
  return isObject(value) ? {} : value;
}

/**
 * Checks that a line is one valid result, and gives it with its body as bytes. For any other line it gives nothing,
 * and the caller decodes that line and parses it as usual, which also decides how a bad one fails.
 */
export function parseLargeResult(line: Buffer): Response | undefined {
  const skeleton = isUtf8(line) && skeletonOf(line);
  // A plugin may still decode the result, and its text may then take two bytes for each character.
  if (!skeleton || isTooHeavy(skeleton, 2 * RESULT_COPIES, line.length)) return undefined;
  const message = parseMessage(skeleton);
  if (Array.isArray(message) || message.kind !== "result" || !SHORT_ASCII.test(message.id)) return undefined;
  const { text, value } = message.body;
  // The body is not found if it had line breaks, which parsing replaces.
  const start = skeleton.indexOf(text);
  const after = skeleton.slice(start + text.length);
  // With no long string around the body, the bytes around it are as many as the characters.
  if (start < 0 || (skeleton.slice(0, start) + after).includes(LEFT_OUT)) return undefined;
  const members = Object.fromEntries(Object.entries(value).map(([key, member]) => [key, outlined(member)]));
  const outline = { members, skeleton: skeleton.length <= SMALL_BYTES ? text : undefined };
  const body = new Json(line.subarray(start, line.length - after.length), undefined, outline);
  // The id is a slice of the text, and would keep all of it alive.
  return { kind: "result", id: structuredClone(message.id), body };
}
