// Holds a call until its caller or an administrator approves it, for rules and for `call.confirm`.
//
// The decision is tied to a subject: a digest of the caller, the tool, its server's address and the arguments.
// A call that has been decided on passes the stages again from their start, so that the config of that moment judges it,
// and whoever asked then finds the decision. A caller's decision comes with the host's retry, whose `requestState` works
// only once.

import type { Call, Context, Reply } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { eachInSlices, nextSlice } from "../lib/async.ts";
import { formatSize } from "../lib/format.ts";
import { TINY_BYTES } from "../lib/memory.ts";
import { digest } from "../protocol/digest.ts";
import { GatewayError, notCalled, RPC } from "../protocol/errors.ts";
import { comparable, dig, Json, quote, tokens } from "../protocol/json.ts";
import type { Answers } from "../protocol/questions.ts";
import {
  APPROVAL,
  declinedError,
  missingCapability,
  questionReply,
  stateOf,
  withState,
} from "../protocol/questions.ts";
import { MASK, type Secrets } from "../secrets/secrets.ts";
import type { Source } from "../upstream/source.ts";
import { hostNameOf } from "./context.ts";

/** What a stage wants approved. */
export interface Confirmation {
  /** Names the asker in an error, such as "the rule at gateway.yaml:7". */
  asker: string;
  /** Tells this request from others about the same call, so that each needs an answer of its own. */
  topic?: string;
  /** Set if a plugin tool's handler asks, which runs after all the stages. */
  isFromHandler?: boolean;
  /** Tells the approver why they are asked. */
  message?: string;
  approver?: "caller" | "admin";
  /** The arguments that are shown masked. */
  hidden?: string[];
  /** Asks the host without a second pass through the stages, for an asker that cannot start again. */
  ask?(requests: Json): Promise<Answers>;
}

/** What an approver is shown. */
export interface ApprovalRequest {
  tool: string;
  /** JSON text, masked and escaped. */
  arguments: string;
  caller: string;
  callerName?: string;
  /** The name that the host gave for itself. */
  host?: string;
  /** The `FILE:LINE` of the rule that judged the call. */
  rule?: string;
  message?: string;
}

export interface Decision {
  subject: string;
  isApproved: boolean;
  /** The id of the principal who decided. */
  by: string;
  as: "caller" | "admin";
  /** Set if the host accepted the form without its field, as a client written for an empty form does. */
  lacksField?: boolean;
}

/** What `requestState` carries from a question to its retry. */
interface State {
  /** The subject that the question was about. Absent if the question was not a request for approval. */
  asked?: string;
  decisions: Decision[];
}

/** Begins the subject of a handler's confirmation. */
const HANDLER = "handler-";
const METHOD = "elicitation/create";
/** Longer arguments are refused, since cutting them short could hide the part that matters. */
const MAX_SHOWN = 2 ** 20;
const INVISIBLE = /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
/** Some hosts accept a form that has no field without asking anyone, so only a ticked box approves. */
const FORM = {
  type: "object",
  properties: { approve: { type: "boolean", title: "Approve this call" } },
  required: ["approve"],
};

/** The decisions on one request. */
export class Approvals {
  readonly decisions: Decision[];
  /** Set once the host has said that it cannot ask its user. */
  cannotAsk = false;
  /** Set if a decision came during this request, and not before a question of the server's. */
  isFresh = false;
  /** Set when an administrator's decision has ended a pass through the stages, so that `route` begins another. */
  needsNewPass = false;
  /** The decisions that a rule or plugin has read in this pass through the stages. */
  readonly taken = new Set<Decision>();

  constructor(decisions: Decision[] = []) {
    this.decisions = decisions;
  }

  /** Reads the decisions that a retry carries, with the host's answer to the last question. */
  static of(retry: Call): Approvals {
    const { asked, decisions = [] } = stateOf<State>(retry, "approval") ?? {};
    const approvals = new Approvals(decisions);
    if (asked) approvals.add(callerDecision(retry, asked, retry.params.value.inputResponses, retry.refusals));
    return approvals;
  }

  /** No decision means that the host could not ask. */
  add(decision: Decision | undefined): void {
    this.isFresh = true;
    if (decision) this.decisions.push(decision);
    else this.cannotAsk = true;
  }

  /** Begins a pass through the stages. The server must get nothing that the approver did not see, such as answers. */
  begin(call: Call): Call {
    this.needsNewPass = false;
    this.taken.clear();
    call.context.notes.approvedBy = undefined;
    if (!this.isFresh) return call;
    const params = call.params.with({ inputResponses: undefined, requestState: undefined });
    return { ...call, params, states: undefined, refusals: undefined };
  }

  /** Adds the decisions to any question, for its retry. That must work only once, as a replay would run the tool again. */
  carry(question: Reply): Reply {
    const state: State = { ...Object(question.states?.approval), decisions: this.decisions };
    return { ...withState(question, "approval", state), isSingleUse: true };
  }

  /** Throws if someone said no, and no rule or plugin has read that or is still to read it. */
  throwIfDeclined(call: Call, { isBeforeHandler = false } = {}): void {
    const unread = this.decisions.filter((decision) => !decision.isApproved && !this.taken.has(decision));
    const declined = unread.find(({ subject }) => !(isBeforeHandler && subject.startsWith(HANDLER)));
    if (!declined) return;
    call.context.notes.rejectedBy = declined.by;
    throw declinedError(call, declined);
  }
}

/** Gives the decision on a call, or else the question that the stage must reply with to get one. */
export async function confirm(gateway: Gateway, call: Call, confirmation: Confirmation): Promise<Decision | Reply> {
  const { asker, topic, message, approver, hidden = [], ask } = confirmation;
  const { context, caller } = call;
  const { entry, source } = context.route;
  const args = call.params.object("arguments") ?? Json.empty;
  const parts = [
    caller.principal.id,
    entry?.identity,
    addressOf(source),
    comparable(args.text),
    ...(topic ? [topic] : []),
  ];
  const subject = (confirmation.isFromHandler ? HANDLER : "") + digest(quote(parts));
  const approvals = context.approvals ?? new Approvals();
  context.approvals = approvals;
  const take = (decision: Decision): Decision => {
    approvals.taken.add(decision);
    context.notes[decision.isApproved ? "approvedBy" : "rejectedBy"] = decision.by;
    return decision;
  };

  const counts = ({ as, isApproved }: Decision): boolean => approver !== "admin" || as === "admin" || !isApproved;
  const known = approvals.decisions.find((decision) => decision.subject === subject && counts(decision));
  if (known) return take(known);
  // A call that is parked at its source is already running, so it is too late to ask.
  if (context.resumes && !context.resumes.stage && !ask) return { subject, isApproved: true, by: "", as: "caller" };

  const shown = await display(args, hidden, gateway.secrets);
  const request = {
    tool: entry?.name ?? call.method,
    arguments: shown,
    caller: caller.principal.id,
    callerName: caller.principal.name,
    host: hostNameOf(call, gateway.secrets),
    rule: context.notes.rule,
    message,
  };
  const canAsk = !missingCapability(METHOD, { _meta: { [APPROVAL]: true } }, call.client.capabilities);
  if (approver !== "admin" && canAsk && !approvals.cannotAsk) {
    const requests = question(request);
    if (!ask) return withState(questionReply(requests.text), "approval", { asked: subject });
    const { responses = "{}", refusals } = await ask(requests);
    const decision = callerDecision(call, subject, JSON.parse(responses), refusals);
    if (decision) return take(decision);
  }

  const endWait = beginWait(context);
  const decision = await gateway.hooks("approver")[0]?.(subject, request, call.cancellation)?.finally(endWait);
  if (!decision) throw notCalled(`${asker} needs an approval that no one can give here; call it through \`serve\``);
  if (ask) return take(decision);
  approvals.add(decision);
  approvals.needsNewPass = true;
  throw new GatewayError("outdated", "the call must be routed again");
}

/** For each request, when the last of its waits ended. */
const waitedUntil = new WeakMap<Context, number>();

/** Gives a function that adds the time since now to the wait of a call and of the scripts around it. */
function beginWait(context: Context): () => void {
  const began = performance.now();
  return () => {
    const now = performance.now();
    for (let one: Context | undefined = context; one; one = one.parent) {
      // A script's calls may wait side by side, and that time counts once.
      one.notes.waitedMs = (one.notes.waitedMs ?? 0) + Math.floor(now - Math.max(began, waitedUntil.get(one) ?? 0));
      waitedUntil.set(one, now);
    }
  };
}

/** A reload may point a server's name at another program or URL, where an earlier approval must not count. */
function addressOf({ settings: { launch } }: Source): unknown {
  if (launch?.kind === "process") return [launch.command, launch.args];
  return launch && "url" in launch ? [launch.url, launch.document] : undefined;
}

function question({ tool, arguments: args, message }: ApprovalRequest): Json {
  const params = {
    mode: "form",
    message: [`Allow this call of ${tool}?`, message, args].filter(Boolean).join("\n\n"),
    requestedSchema: FORM,
    _meta: { [APPROVAL]: true },
  };
  return Json.of({ approval: { method: METHOD, params } });
}

/** Gives nothing if the host could not ask. A gateway in between, as with `stdio --url`, learns that only by trying. */
function callerDecision(
  { caller }: Call,
  subject: string,
  responses: unknown,
  refusals: Call["refusals"],
): Decision | undefined {
  const code = refusals?.get("approval")?.body.value.code;
  if (code === RPC.missingCapability || code === RPC.methodNotFound) return undefined;
  const answer = dig(responses, "approval");
  const [isAccepted, approve] = [dig(answer, "action") === "accept", dig(answer, "content", "approve")];
  const lacksField = isAccepted && typeof approve !== "boolean";
  return { subject, isApproved: isAccepted && approve === true, by: caller.principal.id, as: "caller", lacksField };
}

const asEscapes = (character: string): string =>
  character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Arguments as an approver reads them: whole, on one line, with none of the config's secrets and nothing invisible. */
async function display(args: Json, hidden: string[], secrets: Secrets): Promise<string> {
  if (args.text.length > MAX_SHOWN)
    throw notCalled(`it needs approval, and arguments over ${formatSize(MAX_SHOWN)} cannot be shown to anyone`);
  let [previous, label] = ["", ""];
  const mask = (text: string): string => secrets.maskResult(text, label);
  const masked = (token: string): string => {
    if (token.length === 1) label = token === ":" ? previous : "";
    if (token.length === 1) return token === "," || token === ":" ? `${token} ` : token;
    if (token[0] !== '"') return mask(token) === token ? token : quote(mask(token));
    previous = JSON.parse(token);
    return quote(mask(previous));
  };
  const { text } = args.with(Object.fromEntries(hidden.map((name) => [name, quote(MASK)])));
  let [plain, shown] = ["", ""];
  if (text.length > TINY_BYTES) await nextSlice();
  await eachInSlices(tokens(text), (token) => (plain += masked(token)));
  await eachInSlices(plain.matchAll(/.{1,256}/gsu), ([piece]) => (shown += piece.replace(INVISIBLE, asEscapes)));
  return shown;
}
