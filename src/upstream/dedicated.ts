import type { Instance } from "./instance.ts";

/** At the limit of instances, one that has been unused for this long makes room. */
const EVICTABLE_MS = 60_000;

/** Whether it counts towards `limits.instances`. A stopped one does if a host owns it or a call will start it. */
export const takesRoom = ({ owner, state, isBusy }: Instance): boolean =>
  owner !== undefined || state !== "stopped" || isBusy;

const neededAt = ({ usedAt, launchedAt }: Instance): number => Math.max(usedAt, launchedAt);

/** A server's instances for single callers or hosts, by their key. */
export class DedicatedInstances {
  #instances = new Map<string, Instance>();
  #close: (instance: Instance) => void;

  constructor(close: (instance: Instance) => void) {
    this.#close = close;
  }

  get all(): Instance[] {
    return [...this.#instances.values()];
  }

  get(key: string): Instance | undefined {
    return this.#instances.get(key);
  }

  add(key: string, instance: Instance): Instance {
    this.#instances.set(key, instance);
    return instance;
  }

  remove(isMeant: (instance: Instance, key: string) => boolean): void {
    for (const [key, instance] of this.#instances) {
      if (!isMeant(instance, key)) continue;
      this.#instances.delete(key);
      this.#close(instance);
    }
  }

  /** Stops a long unused instance if that is needed for another to run. Says whether another may. */
  makeRoom(limit: number): boolean {
    const running = this.all.filter(takesRoom);
    if (running.length < limit) return true;
    const [oldest] = running.filter(({ isBusy }) => !isBusy).sort((a, b) => neededAt(a) - neededAt(b));
    if (!oldest || performance.now() - neededAt(oldest) < EVICTABLE_MS) return false;
    // Only stop a caller's instance: removing it would change their lists, and listing again would evict another.
    if (oldest.owner) this.remove((instance) => instance === oldest);
    else oldest.stop();
    return true;
  }
}
