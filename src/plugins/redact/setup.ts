import type { Call, Env, Reply, Setup, Source } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { Json } from "../../protocol/json.ts";
import { createListing, LIST_KINDS, type Listing } from "../../protocol/lists.ts";
import { type Masker, maskJson, maskMessage, resultMasker } from "../../secrets/mask.ts";
import { MASK_WORD } from "../../secrets/secrets.ts";
import { maskTokens } from "../../secrets/token-formats.ts";

export const setup: Setup = (gateway, config) => {
  const { secrets } = gateway.services;
  // A plugin's tools have no settings of their own.
  const settingOf = ({ settings, isOwn }: Source): boolean | undefined => !isOwn && (settings.redact ?? config.redact);
  const isMasked = (source: Source): boolean => settingOf(source) ?? config.auth !== undefined;
  const maskerFor = (source: Source, own: Env | (string | undefined)[] = []): Masker =>
    resultMasker(
      secrets,
      settingOf(source) === true,
      Object.values(own).flatMap((value) => value ?? []),
    );

  function masked({ context, caller }: Call, reply: Reply): Reply {
    const { source } = context.route;
    const { variables } = caller.principal;
    // Callers who share a server's instance have the same values for the variables that it uses.
    const shared = source.settings.callerVariables?.map((name) => variables?.[name]);
    const body = maskMessage(maskerFor(source, shared), reply.body);
    if (body === reply.body) return reply;
    const own = variables ? maskMessage(maskerFor(source, variables), reply.body) : body;
    // A reply that shows any other of this caller's variables must not reach a shared cache.
    return own.text === body.text ? { ...reply, body } : { ...reply, body: own, isHostSpecific: true };
  }

  /** A failure may quote the server's response or its last output. */
  function throwMasked({ context, caller }: Call, thrown: unknown): never {
    const masker = maskerFor(context.route.source, caller.principal.variables);
    const { code, message, details } = GatewayError.from(thrown);
    const data = details.data && JSON.parse(maskJson(masker, JSON.stringify(details.data)));
    throw new GatewayError(code, masker.mask(message), { ...details, data });
  }

  // A text that was read from one server may be written to any other, so this holds for all.
  gateway.hook("call", (next) => (call) => {
    if (!holdsMask(call)) return next(call);
    const why = `not called: its arguments hold ${MASK_WORD}, which stands for a secret that was hidden from you. Sending it would overwrite the real value. Change only the parts around it, or ask the user to.`;
    throw new GatewayError("denied", why, { server: call.context.route.source.name });
  });
  // Replies are masked before the cache, history or a script sees them.
  gateway.hook("relay", (next) => (call) => {
    if (!isMasked(call.context.route.source)) return next(call);
    return next(call).then(
      (reply) => masked(call, reply),
      (thrown) => throwMasked(call, thrown),
    );
  });
  gateway.hook("message", (params, source, own) =>
    isMasked(source) ? maskMessage(maskerFor(source, own), params) : params,
  );
  gateway.hook("listing", (listing, source, own) =>
    isMasked(source) ? maskListing(maskerFor(source, own), listing) : listing,
  );
  // The core masks the config's secrets in all output.
  gateway.hook("output", (text, source) => (settingOf(source) ? maskTokens(text, "***") : text));
  gateway.hook("tag", (source) => (settingOf(source) ? "masked with tokens" : isMasked(source) ? "masked" : ""));
};

/** The gateway's own tools write nothing, and the calls that they make are judged in turn. */
function holdsMask({ method, params, context }: Call): boolean {
  if (method !== "tools/call" || context.route.source.isOwn) return false;
  // Long arguments are searched as bytes. An escape may spell any letter of the mask.
  const data = params.toData();
  if (!data.includes(MASK_WORD) && !data.includes("\\u00")) return false;
  return JSON.stringify(params.value.arguments ?? {}).includes(MASK_WORD);
}

function maskListing(masker: Masker, { info, lists: given }: Listing): Listing {
  const lists = { ...given };
  for (const kind of LIST_KINDS) {
    const masked = given[kind].map((definition) => {
      const text = maskJson(masker, definition.json.text);
      return text === definition.json.text ? definition : { ...definition, json: new Json(text) };
    });
    // A list with no secret stays the same array, which saves hashing it again.
    if (masked.some((definition, at) => definition !== given[kind][at])) lists[kind] = masked;
  }
  const { instructions } = info;
  return createListing({ ...info, instructions: instructions && masker.mask(instructions) }, lists);
}
