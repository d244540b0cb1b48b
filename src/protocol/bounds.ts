// How large a message may be. Its weight is the heap that it would take once parsed, estimated before it is parsed.

import type { Bounds } from "../http/request.ts";
import { formatSize } from "../lib/format.ts";
import { Reservation } from "../lib/limiter.ts";
import { buffers, MAX_WEIGHT, MORE_HEAP } from "../lib/memory.ts";
import { GatewayError } from "./errors.ts";
import { countValues } from "./json.ts";

/** A request is kept as text and as values, both as it came and as it is sent on. */
export const REQUEST_COPIES = 4;
/** A result is held as text, as values, and as the text that leaves. */
export const RESULT_COPIES = 3;
/** A key or value as an object, with its share of the tables that edits and cache keys build. */
const VALUE_BYTES = 120;

/** A longer message is too heavy whatever it holds, and is not even decoded. */
export const MAX_MESSAGE_BYTES = Math.floor(MAX_WEIGHT / RESULT_COPIES);

/** One character beyond Latin-1 makes V8 keep the whole string in two bytes for each. */
export const textBytes = (text: string): number => text.length * (/[\u0100-\uffff]/.test(text) ? 2 : 1);

export const weigh = (text: string, copies: number): number =>
  textBytes(text) * copies + countValues(text) * VALUE_BYTES;

/**
 * Whether a message is too heavy to parse. Most are too short for that whatever they hold, and are not scanned.
 * If `text` is a skeleton, `length` is that of the whole.
 */
export const isTooHeavy = (text: string, copies = RESULT_COPIES, length = text.length): boolean =>
  length * (VALUE_BYTES + 2 * copies) > MAX_WEIGHT &&
  weigh(text, copies) + (length - text.length) * copies > MAX_WEIGHT;

export const TOO_HEAVY = `is too large, or holds too many values, for the gateway's memory; ${MORE_HEAP}`;
export const NO_ROOM = `finds no room in the gateway's memory, which other messages fill; try again later, or ${MORE_HEAP}`;

export const messageTooHeavy = (): GatewayError => new GatewayError("too_large", `The message ${TOO_HEAVY}`);
export const noRoomForMessage = (): GatewayError => new GatewayError("overloaded", `The message ${NO_ROOM}`);
export const noRoomForReply = (): GatewayError => new GatewayError("limit", `The call ran, but its reply ${NO_ROOM}`);

/** Why a server's message of this size was dropped. */
export function replyDropped(size: number, resultSize: number): GatewayError {
  if (size > resultSize)
    return new GatewayError("limit", `its reply is larger than limits.resultSize (${formatSize(resultSize)})`);
  return new GatewayError("limit", `its reply ${size > MAX_MESSAGE_BYTES ? TOO_HEAVY : NO_ROOM}`);
}

/** The bounds of one reply. It counts against the share that `owner` has of the memory for buffers. */
export const replyBounds = (resultSize: number, owner: string): Bounds => ({
  maxBytes: Math.min(resultSize, MAX_MESSAGE_BYTES),
  reservation: new Reservation(buffers.fromServers, owner),
  tooLarge: (size) => replyDropped(size, resultSize),
});
