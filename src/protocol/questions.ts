import { dig, isObject, type JsonObject } from "./json.ts";

/** Marks an elicitation as a rule's, in `_meta`. As an experimental capability, it says that a host answers only those. */
export const APPROVAL = "switchboard/approval";

export const isApproval = (params: unknown): boolean => dig(params, "_meta", APPROVAL) === true;

/** The capability that a host lacks to answer this question, in the shape of `ClientCapabilities`. */
export function missingCapability(method: unknown, params: unknown, has: JsonObject): JsonObject | undefined {
  if (method === "roots/list") return has.roots ? undefined : { roots: {} };
  if (method === "sampling/createMessage") {
    if (!has.sampling) return { sampling: {} };
    return dig(params, "tools") && !dig(has, "sampling", "tools") ? { sampling: { tools: {} } } : undefined;
  }
  if (method !== "elicitation/create") return undefined;
  if (isApproval(params) && dig(has, "experimental", APPROVAL)) return undefined;
  const mode = dig(params, "mode") === "url" ? "url" : "form";
  const modes = has.elicitation;
  // An elicitation capability that names no mode means form.
  const able = isObject(modes) && (modes[mode] || (mode === "form" && !modes.url));
  return able ? undefined : { elicitation: { [mode]: {} } };
}

export const lacksCapability = (missing: JsonObject): string =>
  `the host cannot answer this server's question: it did not declare the capability ${JSON.stringify(missing)}`;
