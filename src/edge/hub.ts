import type { Audience } from "./audience.ts";

/** Changes that come this close together are announced once. */
const COALESCE_MS = 20;

/** Brings changes that happen outside a call to every host that listens, each through its own view. */
export class Hub {
  readonly audiences = new Set<Audience>();
  #timer: NodeJS.Timeout | undefined;

  /** A list or the config has changed. */
  changed(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const audience of this.audiences) audience.review();
    }, COALESCE_MS);
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const audience of this.audiences) audience.close();
  }
}
