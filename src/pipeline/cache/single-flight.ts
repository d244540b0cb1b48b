import { Cancellation } from "../../async/cancellation.ts";
import { isComplete, type Reply } from "../../protocol/call.ts";
import { cancelledError, RPC } from "../../protocol/errors.ts";
import type { Handler, RoutedCall } from "../stage.ts";

interface Flight {
  reply: Promise<Reply>;
  cancellation: Cancellation;
  waiting: Set<RoutedCall>;
}

/** A final result or a failure holds for anyone. A question, a task and errors about one host do not. */
function isShareable(reply: Reply): boolean {
  if (reply.isHostSpecific) return false;
  if (reply.kind === "result") return isComplete(reply);
  return reply.body.value.code !== RPC.missingCapability && reply.body.value.code !== RPC.legacyUrlElicitation;
}

/** Lets identical calls in flight share one upstream call, which goes on while any of them still waits. */
export class SingleFlight {
  #flights = new Map<string, Flight>();

  async share(key: string, call: RoutedCall, fetch: Handler): Promise<Reply> {
    const joined = this.#flights.get(key);
    const flight = joined ?? this.#lead(key, call, fetch);
    const reply = await this.#wait(key, flight, call);
    if (!joined) return reply;
    if (isShareable(reply)) return { ...reply, cache: { outcome: "collapsed" } };
    flight.waiting.delete(call);
    if (flight.waiting.size === 0) flight.cancellation.cancel();
    return fetch(call);
  }

  #lead(key: string, leader: RoutedCall, fetch: Handler): Flight {
    const cancellation = new Cancellation();
    const waiting = new Set([leader]);
    // Progress concerns all who wait. A log message belongs to the host whose call it is.
    const notify: RoutedCall["notify"] = (method, params) => {
      for (const call of waiting)
        if (call === leader || method === "notifications/progress") call.notify(method, params);
    };
    const reply = fetch({ ...leader, cancellation, notify }).finally(() => this.#land(key, flight));
    const flight: Flight = { reply, cancellation, waiting };
    this.#flights.set(key, flight);
    return flight;
  }

  #wait(key: string, flight: Flight, call: RoutedCall): Promise<Reply> {
    flight.waiting.add(call);
    return new Promise((resolve, reject) => {
      flight.reply.then(resolve, reject);
      call.cancellation.onCancel(() => {
        reject(cancelledError());
        if (!flight.waiting.delete(call) || flight.waiting.size > 0) return;
        this.#land(key, flight);
        flight.cancellation.cancel();
      });
    });
  }

  #land(key: string, flight: Flight): void {
    if (this.#flights.get(key) === flight) this.#flights.delete(key);
  }
}
