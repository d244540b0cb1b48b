import { setTimeout as sleep } from "node:timers/promises";
import type { Instance } from "./instance.ts";

/** How soon to look again at a catalog that another gateway is refreshing, and at one whose refresh has failed. */
const AGAIN_MS = { waiting: 500, failed: 600_000 };

/** Keeps the saved catalog of a lazy server fresh while that server is stopped. */
export class CatalogRefresh {
  /** Set while a refresh is under way. */
  pending: Promise<void> | undefined;
  #shared: Instance;
  #timer: NodeJS.Timeout | undefined;
  #failedAt = -Infinity;

  constructor(shared: Instance) {
    this.#shared = shared;
  }

  /** Refreshes the lists in the background if they are out of date, or else sets the time for that. */
  check(): void {
    const { server, state, isClosing } = this.#shared;
    if (!server.isLazy || server.options.laziness === "unlisted" || this.pending || isClosing) return;
    const afterFailure = this.#failedAt + AGAIN_MS.failed - performance.now();
    const leftMs = state === "stopped" ? Math.max(server.saved.freshForMs, afterFailure) : AGAIN_MS.failed;
    this.stop();
    if (leftMs > 0) this.#timer = setTimeout(() => this.check(), leftMs).unref();
    else
      this.pending = this.#refresh().finally(() => {
        this.pending = undefined;
        if (server.saved.freshForMs === 0) this.#failedAt = performance.now();
        this.check();
      });
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** Only one gateway starts the server. The others take what that one saves. */
  async #refresh(): Promise<void> {
    const shared = this.#shared;
    const { saved } = shared.server;
    const isWanted = (): boolean => shared.state === "stopped" && !shared.isClosing;
    let release = await saved.claim();
    for (; !release && isWanted(); release = await saved.claim()) await sleep(AGAIN_MS.waiting);
    const listing = isWanted() ? saved.read() : undefined;
    if (listing && !saved.isBorrowed && saved.freshForMs > 0) shared.show(listing);
    else if (isWanted()) await shared.launch();
    await release?.();
  }
}
