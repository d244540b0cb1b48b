// Sets a tool's fixed arguments, and lets the rules allow its call, deny it, or hold it for approval.

import type { Call, Handler, Reply, Setup } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { Json, quote } from "../../protocol/json.ts";
import { declinedError } from "../../protocol/questions.ts";
import { SECRET_NAME } from "../../secrets/patterns.ts";
import { argumentsOf, asListed, fixedOf } from "./arguments.ts";
import type { Rule } from "./configure.ts";
import { isAboutTask, labelsIn, strayLabels } from "./labels.ts";
import { dryRun, type Judged, Policy, type Verdict } from "./policy.ts";

export const setup: Setup = async (gateway, config) => {
  const { services } = gateway;
  const policy = new Policy(config);
  const onSeen = config.rules.filter((rule) => policy.readsSeen(rule));
  const named = onSeen.flatMap((rule) => policy.labelsNamedBy(rule));
  const carried = config.servers.flatMap(labelsIn);
  const hasLabels = onSeen.length > 0 || carried.length > 0;
  // Such a rule stops nothing, and not everyone runs `check`.
  for (const rule of config.rules as Rule[])
    for (const problem of strayLabels(policy.labelsNamedBy(rule), [...carried, ...(rule.idleLabels ?? [])]))
      services.log.warn(`the rule at ${rule.where}: ${problem}`);
  const tracking = hasLabels ? (await import("./tracking.ts")).track(gateway, config, named) : undefined;

  async function onceApproved(call: Call, rule: Rule, next: Handler): Promise<Reply> {
    const { where, approver } = rule;
    const origins = onSeen.includes(rule) && tracking?.describe(call.caller.host);
    const message = [rule.message, origins].filter(Boolean).join("\n\n") || undefined;
    // Only fixed arguments are hidden for their name. Otherwise a caller could hide anything under `password`.
    const hidden = Object.keys(fixedOf(call.context.route.entry) ?? {}).filter((name) => SECRET_NAME.test(name));
    const answer = await services.confirm(call, { asker: `the rule at ${where}`, message, approver, hidden });
    if (!("isApproved" in answer)) return answer;
    if (!answer.isApproved) throw declinedError(call, answer);
    return next(call);
  }

  gateway.hook("definitions", (tools, { source }) =>
    tools.map((tool) => {
      const fixed = Object.hasOwn(source.settings.tools, tool.id) && source.settings.tools[tool.id]?.arguments;
      if (!fixed) return tool;
      const json = new Json(tool.json.text).map("inputSchema", (schema) =>
        withoutArguments(schema, Object.keys(asListed(fixed, tool))),
      );
      return { ...tool, json };
    }),
  );

  function carryOut(verdict: Verdict, sent: Call, next: Handler): Promise<Reply> {
    if (verdict.rule) sent.context.notes.rule = verdict.rule.where;
    if (verdict.action === "deny") {
      // The error of a failed condition may quote a fixed argument, which may be a secret.
      const { code, message, details } = verdict.error;
      throw new GatewayError(code, services.secrets.mask(message), details);
    }
    const fixed = fixedOf(sent.context.route.entry);
    const call = fixed
      ? { ...sent, params: sent.params.with({ arguments: argumentsOf(sent).with(fixed).text }) }
      : sent;
    return verdict.action === "ask" ? onceApproved(call, verdict.rule, next) : next(call);
  }

  gateway.hook("dryRun", (caller, entry, args) => dryRun(policy, services.views, caller, entry, args));

  gateway.hook("mayRefuseSubscriptions", (caller) => {
    if (onSeen.some((rule) => policy.judgesOthers(rule))) return true;
    const verdict = policy.judge(caller);
    return verdict instanceof Promise || verdict.action === "deny";
  });

  function judge(call: Call, caller: Judged, next: Handler): Promise<Reply> {
    const { entry, source, view } = call.context.route;
    // A task needs no verdict, as the call that began it had one.
    if (source.isOwn || isAboutTask(call)) return next(call);
    const toolCall =
      entry && call.method === "tools/call" ? { entry, args: argumentsOf(call), inventory: view.inventory } : undefined;
    const verdict = policy.judge(services.views.showing(caller, source, entry), toolCall, call.cancellation);
    return verdict instanceof Promise
      ? verdict.then((late) => carryOut(late, call, next))
      : carryOut(verdict, call, next);
  }

  gateway.hook("policy", (next) => {
    if (!tracking) return (call) => judge(call, call.caller, next);
    const tracked = tracking.stage(next);
    return async (call) => {
      const labels = await tracking.read(call.caller.host);
      const seen = labels ? [...labels.keys()] : null;
      if (seen?.length) call.context.notes.seen = seen;
      return judge(call, { ...call.caller, seen }, tracked);
    };
  });
};

/** A fixed argument is left out of the schema that hosts see. */
function withoutArguments(schema: Json, names: string[]): Json {
  const removed = Object.fromEntries(names.map((name) => [name, undefined]));
  const { required } = schema.value;
  const rest = Array.isArray(required) ? required.filter((name) => !names.includes(name)) : [];
  return schema
    .map("properties", (properties) => properties.with(removed))
    .map("allOf", (part) => withoutArguments(part, names))
    .map("anyOf", (part) => withoutArguments(part, names))
    .map("oneOf", (part) => withoutArguments(part, names))
    .with({ required: rest.length > 0 ? quote(rest) : undefined });
}
