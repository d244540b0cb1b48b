// The room for callers' own instances of one server: `limits.instances` for processes, and memory for connections.

import type { Principal } from "../call.ts";
import { Limiter, Reservation } from "../lib/limiter.ts";
import { connections, MORE_HEAP } from "../lib/memory.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Instance } from "./instance.ts";
import type { Server } from "./server.ts";

/** At the limit of instances, one that has been unused for this long is stopped to make room. */
const EVICTABLE_MS = 60_000;
/** The heap that an idle connection to a remote server takes, with its instance and its sockets. */
const CONNECTION_BYTES = 65_536;
/** Callers who find no room are logged at most this often. */
const NO_ROOM_LOG_MS = 10_000;

/** Gives the function that takes room for a principal's instance, or says why there is none. */
export function roomOf(server: Server): (principal: Principal) => Reservation | GatewayError {
  const maxProcesses = (): number => server.options.limits.instances;
  const processes = new Limiter(maxProcesses, () => server.fairPart(maxProcesses()));
  let loggedAt = -Infinity;
  return ({ id }) => {
    const isProcess = server.settings.launch.kind === "process";
    const [room, weight] = isProcess ? [processes, 1] : [connections, CONNECTION_BYTES];
    const isFull = room.free < weight;
    // A principal that has its share may replace only its own instances.
    if (room.hasRoom(id, weight) || evict(server, isFull ? undefined : id)) {
      const reservation = new Reservation(room, id);
      reservation.overdraw(weight);
      return reservation;
    }
    const limit = `limits.instances (${maxProcesses()})`;
    const why = isProcess
      ? `${isFull ? `it already runs ${limit} times` : `this caller has its share of ${limit}`}; try again later`
      : `another connection to it finds no room in the gateway's memory; try again later, or ${MORE_HEAP}`;
    if (performance.now() - loggedAt > NO_ROOM_LOG_MS) {
      loggedAt = performance.now();
      server.log.warn({ caller: id }, `a caller was turned away: ${why}`);
    }
    return new GatewayError("limit", why, { server: server.name });
  };
}

/** Stops the longest unused instance, of one principal or of any. Says whether there was one. */
function evict(server: Server, owner: string | undefined): boolean {
  const neededAt = ({ usedAt, launchedAt }: Instance): number => Math.max(usedAt, launchedAt);
  const [oldest] = server.instances
    .filter(({ audience: { principal } }) => principal && (!owner || principal.id === owner))
    .filter(({ state, isBusy }) => state !== "stopped" && !isBusy)
    .sort((a, b) => neededAt(a) - neededAt(b));
  if (!oldest || performance.now() - neededAt(oldest) < EVICTABLE_MS) return false;
  oldest.stop();
  server.discard(oldest);
  return true;
}
