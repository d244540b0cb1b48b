import { Cancellation } from "../async/cancellation.ts";
import { ANONYMOUS, type Caller, failureReply, type Reply } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Json } from "../protocol/json.ts";
import type { Core } from "./core.ts";
import { toModern } from "./modern/to-modern.ts";

export const LOCAL_CALLER: Caller = { principal: ANONYMOUS, host: { id: "local" } };

/** Makes one request from inside the process, as a modern host that can answer no questions. Never throws. */
export async function localRequest(
  core: Core,
  method: string,
  params: Json,
  caller = LOCAL_CALLER,
  cancellation = new Cancellation(),
): Promise<Reply> {
  const call = {
    method,
    params,
    caller,
    cancellation,
    client: { era: "modern", capabilities: {} },
    notify() {},
  } as const;
  core.drain.begin();
  try {
    return toModern(await core.handle({ ...call }), call, false);
  } catch (error) {
    return failureReply(GatewayError.from(error), method);
  } finally {
    core.drain.end();
  }
}
