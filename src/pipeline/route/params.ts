// Checks the members of `params` that the gateway reads, so that a server cannot read them otherwise.
import { META } from "../../protocol/eras.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { expectHeader } from "../../protocol/headers.ts";
import { dig, foldKey, isObject } from "../../protocol/json.ts";
import type { Target } from "../../upstream/source.ts";
import type { StageCall } from "../context.ts";

const invalid = (why: string): GatewayError => new GatewayError("invalid_params", `Invalid params: ${why}`);

/** Makes a check that an object spells none of `keys` in another letter case, which Go's decoder would take for it. */
function spelling(...keys: string[]): (object: unknown) => void {
  const [exact, folded] = [new Set(keys), new Map(keys.map((key) => [foldKey(key), key]))];
  return (object) => {
    if (!isObject(object)) return;
    for (const key in object) {
      const meant = exact.has(key) ? undefined : folded.get(foldKey(key));
      if (meant) throw invalid(`${key} must be spelt ${meant}`);
    }
  };
}

export const checkMembers = spelling(
  "name",
  "arguments",
  "uri",
  "ref",
  "task",
  "taskId",
  "requestState",
  "inputResponses",
  "_meta",
);
const checkMeta = spelling("progressToken", ...Object.values(META));
const checkRef = spelling("type", "name", "uri");
const checkResponse = spelling("action", "roots");

export function checkParams({ method, params: { value }, headers }: StageCall, { tool }: Target): void {
  const { arguments: args, inputResponses } = value;
  checkMembers(value);
  checkMeta(value._meta);
  checkRef(value.ref);
  if (method === "tools/call" && args != null && !isObject(args)) throw invalid("arguments must be an object");
  if (inputResponses !== undefined) {
    if (!isObject(inputResponses) || !Object.values(inputResponses).every(isObject))
      throw invalid("inputResponses must be an object of results");
    Object.values(inputResponses).forEach(checkResponse);
  }
  if (!headers) return;
  for (const { header, path } of tool?.definition.mirrored ?? [])
    expectHeader(header, headers[header], dig(args, ...path));
}
