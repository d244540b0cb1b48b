// What `initialize` proposes, and what it proposes next to a server that refuses.
import { LATEST_LEGACY_VERSION, LEGACY_VERSIONS } from "../../protocol/eras.ts";
import type { GatewayError } from "../../protocol/errors.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { OWN_CAPABILITIES } from "./connection.ts";

export interface Proposal {
  version: string;
  capabilities: JsonObject;
}

/** Strict parsers refuse members that are newer than they are: first those of 2025-11-25, then all. */
const FEWER_AND_FEWER: JsonObject[] = [OWN_CAPABILITIES, { elicitation: {}, sampling: {} }, {}];

export const FIRST_PROPOSAL: Proposal = { version: LATEST_LEGACY_VERSION, capabilities: OWN_CAPABILITIES };

/** Whether the server may have refused what was proposed. Any other 500 is a server that is down. */
export function isRefusal({ code, details: { httpStatus, said = "" } }: GatewayError): boolean {
  if (code === "refused" || [200, 400, 422].includes(httpStatus ?? 0)) return true;
  return (
    httpStatus === 500 && /protocol.?version|capabilit|elicitation|sampling|unrecognized|unknown field/i.test(said)
  );
}

/** Each proposal has an older version or fewer capabilities than the last, so the attempts come to an end. */
export function nextProposal({ version, capabilities }: Proposal, refusal: GatewayError): Proposal | undefined {
  if (!isRefusal(refusal)) return undefined;
  const { said = "" } = refusal.details;
  const older = LEGACY_VERSIONS.filter((one) => one < version);
  const named = older.find((one) => said.includes(one));
  const meant = named ?? (/(protocol|unsupported|mcp).?version/i.test(said) ? older[0] : undefined);
  if (meant) return { version: meant, capabilities };
  const fewer = FEWER_AND_FEWER[FEWER_AND_FEWER.indexOf(capabilities) + 1];
  return fewer && { version, capabilities: fewer };
}
