import type { Subscriber } from "./subscriber.ts";

/** Changes that come this close together are announced once. */
const COALESCE_MS = 20;

/** Brings changes that happen outside a call to every host that listens, each through its own view. */
export class Subscribers {
  readonly all = new Set<Subscriber>();
  #timer: NodeJS.Timeout | undefined;

  /** The config has changed. */
  reloaded(): void {
    for (const subscriber of this.all) subscriber.startServers();
    this.changed();
  }

  /** A list has changed. */
  changed(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const subscriber of this.all) subscriber.review();
    }, COALESCE_MS);
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const subscriber of this.all) subscriber.close();
  }
}
