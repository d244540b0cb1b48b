import { Reservation } from "../memory/budget.ts";
import { heapFor, TINY_BYTES } from "../memory/heap.ts";
import { textBytes } from "../protocol/weight.ts";
import { unsentReply } from "./exchange.ts";

/** Waits for a batch's replies, which stay on the heap until the last has come. One with no room becomes an error. */
export async function gatherReplies(
  replies: Promise<string | undefined>[],
  owner: string,
): Promise<(string | undefined)[]> {
  const reservation = new Reservation(heapFor(Infinity), owner);
  // Joining them makes a second copy.
  const keep = (text: string | undefined): string | undefined =>
    text === undefined || text.length <= TINY_BYTES || reservation.grow(2 * textBytes(text)) ? text : unsentReply(text);
  // `splice` lets go of the promises, each of which would keep its reply alive.
  return Promise.all(replies.splice(0).map((reply) => reply.then(keep))).finally(() => reservation.release());
}
