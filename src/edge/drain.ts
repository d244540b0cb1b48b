import { WaitGroup } from "../async/wait-group.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Request } from "../protocol/messages.ts";

/** The hosts' requests that a shutdown must wait for. */
export class Drain extends WaitGroup {
  isDraining = false;

  /** Throws once the gateway is draining, unless the request goes on with a call that began before. */
  admit({ params }: Request): void {
    if (this.isDraining && params.value.requestState === undefined) {
      throw new GatewayError("not_accepting", "The gateway is shutting down");
    }
  }
}
