// Lets a large result travel from a server to a host with its long strings as bytes, neither decoded nor encoded again.

import { isTooHeavy, RESULT_COPIES } from "./bounds.ts";
import { parseMessage, type Response } from "./messages.ts";
import { skeletonOf } from "./skeleton.ts";

/**
 * Checks that a line is one valid result, and gives it with its long strings as bytes. For any other line it gives
 * nothing, and the caller decodes that line and parses it as usual, which also decides how a bad one fails.
 */
export function parseLargeResult(line: Buffer): Response | undefined {
  const skeleton = skeletonOf(line);
  // A plugin may still decode the result, and its text may then take two bytes for each character.
  if (!skeleton || isTooHeavy(skeleton.text, 2 * RESULT_COPIES, line.length)) return undefined;
  const message = parseMessage(skeleton.text);
  if (Array.isArray(message) || message.kind !== "result") return undefined;
  const { body } = message;
  return skeleton.long.areAllIn(body.text) ? { ...message, body: body.withLongStrings(skeleton.long) } : undefined;
}
