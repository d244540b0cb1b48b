import type { Entry } from "../../catalog/catalog.ts";
import type { Rule } from "../../config/rules-schema.ts";
import { isQuestion, type Reply } from "../../protocol/call.ts";
import { stateOf, withState } from "../../protocol/continuation.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { Json, quote } from "../../protocol/json.ts";
import { canonical } from "../../protocol/raw-json.ts";
import { type Context, type Handler, ROUTE_AGAIN, routeOf, type StageCall } from "../context.ts";
import type { Services, Stage } from "../stage.ts";
import { Approvals } from "./approvals.ts";
import { display } from "./display.ts";
import { Policy } from "./policy.ts";
import { canBeAsked, isAccepted, provedUnable, question } from "./question.ts";

export { Approvals };

/** Leave for one call. */
interface Grant {
  /** A digest of the caller, the server, the tool and the arguments that the server gets. */
  subject: string;
  by: string;
  as: "caller" | "admin";
}

/** What this layer keeps over a question: its own, or one that the approved call's server asks. */
type State = { asked: string } | { granted: Grant };

export interface Administration {
  /** Whether anyone could see a call that waits. */
  isReachable(): boolean;
  isStopping(): boolean;
}

const denied = (why: string): GatewayError => new GatewayError("denied", `Not called: ${why}.`);

const argumentsOf = ({ params }: StageCall): Json => params.object("arguments") ?? Json.empty;

const subjectOf = (call: StageCall, { identity }: Entry): string =>
  digest(quote([call.caller.principal.id, identity, canonical(argumentsOf(call).text)]));

/** An approved call starts from the beginning, with nothing that the approver did not see. */
const afresh = (call: StageCall): StageCall => ({
  ...call,
  params: call.params.with({ inputResponses: undefined, requestState: undefined }),
  states: undefined,
  refusals: undefined,
});

/** Sets a tool's fixed arguments, and lets the rules allow the call, deny it, or hold it for approval. */
export function rules(services: Services, administration: Administration): Stage {
  const approvals = new Approvals(services);
  /** An administrator's word lasts for the request, however often that is routed. */
  const given = new WeakMap<Context, Grant>();
  let policy: Policy | undefined;

  function decide(call: StageCall, entry: Entry): Rule | undefined {
    if (policy?.config !== services.config) policy = new Policy(services.config);
    try {
      return policy.decide(entry, argumentsOf(call).text, call.caller);
    } catch (thrown) {
      // A failed condition may quote a fixed argument.
      const { code, message, details } = GatewayError.from(thrown);
      throw new GatewayError(code, services.secrets.mask(message), details);
    }
  }

  async function run(call: StageCall, granted: Grant, next: Handler): Promise<Reply> {
    call.context.approvedBy = granted.by;
    const reply = await next(call);
    // A retry that could be replayed would run the tool again.
    return isQuestion(reply) ? { ...withState(reply, "rules", { granted } satisfies State), isSingleUse: true } : reply;
  }

  async function seekApproval(call: StageCall, entry: Entry, rule: Rule, subject: string): Promise<Reply> {
    const { principal } = call.caller;
    const shown = display(argumentsOf(call), entry.fixed, services.secrets);
    const request = { tool: entry.name, arguments: shown, caller: principal.id, message: rule.message };
    if (rule.approver !== "admin" && canBeAsked(call))
      return { ...withState(question(request), "rules", { asked: subject } satisfies State), isSingleUse: true };
    if (!administration.isReachable())
      throw denied(`the rule at ${rule.where} needs an approval that no one can give here; call it through \`serve\``);

    const by = await approvals.obtain(subject, request, call.cancellation, administration.isStopping);
    given.set(call.context, { subject, by, as: "admin" });
    // The config may have changed meanwhile.
    throw ROUTE_AGAIN;
  }

  /** Takes a call that needs approval, or that had one asked for or given under an earlier config. */
  async function hold(call: StageCall, entry: Entry, rule: Rule | undefined, next: Handler): Promise<Reply> {
    const state = stateOf<State>(call, "rules");
    const subject = subjectOf(call, entry);
    let grant = given.get(call.context);
    let passed = afresh(call);
    if (state && "asked" in state) {
      if (!isAccepted(call) && !provedUnable(call))
        throw denied(`this call of ${entry.name} needs the user's approval, and did not get it`);
      if (isAccepted(call)) grant ??= { subject: state.asked, by: call.caller.principal.id, as: "caller" };
    } else if (!grant) {
      [grant, passed] = [state?.granted, call];
    }
    if (grant?.subject === subject && (rule?.approver !== "admin" || grant.as === "admin"))
      return run(passed, grant, next);
    call.context.approvedBy = undefined;
    // A parked call is already running, so it is too late to ask.
    if (rule?.action !== "ask" || call.context.resumes) return next(passed);
    return seekApproval(call, entry, rule, subject);
  }

  return (next) => (sent) => {
    const { entry, source } = routeOf(sent);
    if (sent.method !== "tools/call" || source.isOwn || !entry) return next(sent);
    const rule = decide(sent, entry);
    if (rule?.action === "deny")
      throw new GatewayError("denied", rule.message ?? `Not called: the rule at ${rule.where} denies this call.`);
    const call = entry.fixed
      ? { ...sent, params: sent.params.with({ arguments: argumentsOf(sent).with(entry.fixed).text }) }
      : sent;
    const isHeld = rule?.action === "ask" || call.states?.rules !== undefined || given.has(call.context);
    return isHeld ? hold(call, entry, rule, next) : next(call);
  };
}
