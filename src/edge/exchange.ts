import type { Cancellation } from "../async/cancellation.ts";
import { type Call, type Caller, type Client, wantsLog } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Json } from "../protocol/json.ts";
import { guessId, type Message, notificationText, parseMessage } from "../protocol/messages.ts";
import { nestsDeeperThan } from "../protocol/raw-json.ts";

/** Sends a message to a host, and says whether there was a way to. */
export type Outlet = (text: string) => boolean;

/** What a transport gives one request. */
export interface Exchange {
  caller: Caller;
  send: Outlet;
  cancellation: Cancellation;
  headers?: Call["headers"];
}

/** Parses what a host sent, unless it is nested so deeply that parsing alone would hurt. */
export function readMessage(text: string, nesting: number): Message | Message[] {
  if (!nestsDeeperThan(text, nesting)) return parseMessage(text);
  const error = new GatewayError("invalid_request", `The message is nested deeper than limits.nesting (${nesting})`);
  return { kind: "invalid", id: guessId(text.slice(0, 200), text.slice(-200)) ?? "null", error };
}

/** Passes on what the host asked to hear during a request: progress under its own token, and logs at its level. */
export function notifier(request: Json, client: Client, { send, cancellation }: Exchange): Call["notify"] {
  let progress = -Infinity;
  return (method, params) => {
    if (cancellation.cancelled) return;
    if (method !== "notifications/progress") {
      if (wantsLog(client, params)) send(notificationText(method, params));
      return;
    }
    const progressToken = request.object("_meta")?.members.get("progressToken");
    // Progress must not go back, as it would when a call is sent again after a question or a crash.
    if (progressToken === undefined || Number(params.value.progress) < progress) return;
    progress = Number(params.value.progress);
    send(notificationText(method, params.with({ progressToken })));
  };
}
