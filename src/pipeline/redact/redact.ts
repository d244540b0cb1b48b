import { maskJson, maskText } from "../../masking/mask.ts";
import { maskMessage } from "../../masking/message.ts";
import type { Reply } from "../../protocol/call.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Services, Stage } from "../stage.ts";

/** Masks a server's replies before the cache, history or a script sees them. */
export function redact({ secrets }: Services): Stage {
  const masked = (reply: Reply): Reply => {
    const body = maskMessage(secrets, reply.body);
    return body === reply.body ? reply : { ...reply, body };
  };
  // A failure may quote the server's response or its last output.
  const throwMasked = (thrown: unknown): never => {
    const { code, message, details } = GatewayError.from(thrown);
    const data = details.data && JSON.parse(maskJson(secrets, JSON.stringify(details.data)));
    throw new GatewayError(code, maskText(secrets, message), { ...details, data });
  };
  return (next) => (call) => next(call).then(masked, throwMasked);
}
