// The elicitation by which a caller approves its own call.
import { type Call, type Client, type Reply, resultReply } from "../../protocol/call.ts";
import { dig, Json } from "../../protocol/json.ts";
import { APPROVAL, missingCapability } from "../../protocol/questions.ts";
import type { ApprovalRequest } from "./approvals.ts";

const METHOD = "elicitation/create";

export const canBeAsked = ({ capabilities }: Client): boolean =>
  !missingCapability(METHOD, { _meta: { [APPROVAL]: true } }, capabilities);

export function question({ tool, arguments: args, message }: ApprovalRequest): Reply {
  const params = {
    mode: "form",
    message: [`Allow this call of ${tool}?`, message, args].filter(Boolean).join("\n\n"),
    requestedSchema: { type: "object", properties: {} },
    _meta: { [APPROVAL]: true },
  };
  return resultReply(
    Json.of({ resultType: "input_required", inputRequests: { approval: { method: METHOD, params } } }),
  );
}

export const isAccepted = ({ params }: Call): boolean =>
  dig(params.value.inputResponses, "approval", "action") === "accept";
