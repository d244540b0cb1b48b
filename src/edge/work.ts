import { GatewayError } from "../protocol/errors.ts";
import type { Request } from "../protocol/messages.ts";

/** Counts the hosts' requests that shutdown must wait for. */
export class Work {
  isDraining = false;
  #count = 0;
  #whenIdle: (() => void)[] = [];

  /** Throws once the gateway is draining, unless the request goes on with a call that began before. */
  admit({ params }: Request): void {
    if (this.isDraining && params.value.requestState === undefined) {
      throw new GatewayError("not_accepting", "The gateway is shutting down");
    }
  }

  begin(): void {
    this.#count++;
  }

  end(): void {
    if (--this.#count === 0 && this.#whenIdle.length > 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  idle(): Promise<void> {
    return this.#count === 0 ? Promise.resolve() : new Promise((resolve) => this.#whenIdle.push(resolve));
  }
}
