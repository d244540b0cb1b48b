/** Things that are being closed in the background, which a shutdown must wait for. */
export class Endings {
  #pending = new Set<Promise<unknown>>();

  add(ending: Promise<unknown> | undefined): void {
    if (!ending) return;
    const settled: Promise<unknown> = ending.catch(() => {}).then(() => this.#pending.delete(settled));
    this.#pending.add(settled);
  }

  async all(): Promise<void> {
    await Promise.all(this.#pending);
  }
}
