import { fetch } from "undici";
import { deadlineSignal } from "../async/deadline.ts";

import { messageOf } from "../protocol/errors.ts";
import { createDispatcher } from "./dispatcher.ts";

export type Fetch = (url: string | URL, init?: RequestInit) => Promise<Response>;

/** `fetch` for the rare requests outside calls: through the environment's proxy, and with a time limit. */
export function createFetch(env: NodeJS.ProcessEnv, timeoutMs: number): Fetch {
  const dispatcher = createDispatcher(env);
  // undici's own types differ from the built-in ones only in name.
  const send = fetch as unknown as (url: string | URL, init: object) => Promise<Response>;
  return async (url, init) => {
    const response = await send(url, { ...init, dispatcher, signal: deadlineSignal(timeoutMs) }).catch((error) => {
      // The SDK takes a TypeError as the network's failure, and any other as a missing document.
      throw new TypeError(`cannot reach ${new URL(url).host}: ${messageOf(error.cause ?? error)}`, { cause: error });
    });
    // The SDK reads an error's body only from an instance of the built-in class.
    return new Response(response.body, response);
  };
}
