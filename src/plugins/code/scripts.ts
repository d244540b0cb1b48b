// Runs scripts: a model's, the config's stored ones, and queries over kept results. Each gets a VM in a worker thread,
// and its tool calls pass every stage as calls of its caller. A question parks the script until the host retries.

import type { BuiltinGateway, Call, Caller, Context, Limits, Profile, Reply, Services } from "../../plugin.ts";
import { Conversation, renewedCaller } from "../../protocol/conversation.ts";
import { cancelledError, GatewayError } from "../../protocol/errors.ts";
import { quote } from "../../protocol/json.ts";
import { isComplete, resultReply } from "../../protocol/messages.ts";
import { blocksOf, saidIn, textOf } from "../../protocol/results.ts";
import type { FromScript, Outcome, Program, ScriptCall } from "./messages.ts";
import { attachmentsOf, type CallMade, report } from "./report.ts";
import { type Thread, ThreadPool } from "./threads.ts";

const MAX_STORED_DEPTH = 4;
const MAX_CODE = 2 ** 20;
const MAX_ERROR = 4000;
/** Finds `tools` where it is not just indexed. Only such a script is sent the names, which may be thousands. */
const MAY_LIST_TOOLS = /\btools\b(?!\s*[.[])/;
/** The codes of the errors that the gateway throws before it has sent a call. */
const REFUSALS = ["denied", "refused", "invalid_params", "overloaded", "outdated"];

interface Script extends Program {
  /** What a stored script sees, in place of its caller's profile. */
  profile?: Profile;
  /** If set, the script may call only read-only tools. The text is added to the error. */
  readOnlyAdvice?: string;
  /** Holds the script for as long as it runs, so that it can be dropped. */
  running?: Set<Conversation>;
}

/** A script that has started. */
interface Run {
  conversation: Conversation;
  thread: Thread;
  limits: Limits;
  /** False for a stored script that another script called, whose thread and limits it shares. */
  isOutermost: boolean;
  isStored: boolean;
  /** How many stored scripts are running, from the outermost script down to this one. */
  depth: number;
  hasEnded: boolean;
  /** Throws if a reload has taken away the caller's access. */
  caller(): Caller;
  readOnlyAdvice: string | undefined;
  keptResult(id: string): Promise<Buffer | undefined>;
}

/** The gateway's one `Scripts`, which outlasts reloads. */
export function scriptsOf(gateway: BuiltinGateway): Scripts {
  const scripts = gateway.keep("scripts", (services) => new Scripts(services));
  gateway.hook("stopping", () => scripts.close());
  return scripts;
}

export class Scripts {
  #services: Services;
  #threads: ThreadPool;
  /** Keyed by each request that a script serves. That is the parent of its calls, by which a stored script finds it. */
  #runs = new WeakMap<Context, Run>();

  constructor(services: Services) {
    this.#services = services;
    this.#threads = new ThreadPool(services);
  }

  /** Gives the script's answer or failure as a tool's result, or its question. */
  async run(call: Call, { profile, readOnlyAdvice, running, ...program }: Script): Promise<Reply> {
    if (program.code.length > MAX_CODE)
      throw new GatewayError("refused", "The script is longer than 1MB. Let it fetch its data with tools.");
    const calledFrom = call.context.parent && this.#runs.get(call.context.parent);
    const depth = (calledFrom?.depth ?? 0) + (profile ? 1 : 0);
    if (depth > MAX_STORED_DEPTH)
      throw new GatewayError("limit", `stored scripts nest more than ${MAX_STORED_DEPTH} deep`);
    const caller = { ...call.caller, profileOverride: profile };
    if (MAY_LIST_TOOLS.test(program.code)) program.toolNames = await this.#toolNames(caller);
    if (call.cancellation.cancelled) throw cancelledError();

    // An inner script shares the outer one's thread, and with it the limits, unless that has ended meanwhile.
    // Nothing may be awaited from here until it runs, as the thread of an ended script is closed or lent anew.
    const outer = calledFrom?.hasEnded ? undefined : calledFrom;
    const owner = call.caller.principal.id;
    const thread = outer?.thread ?? (await this.#threads.acquire(owner, call.cancellation));
    const conversation = new Conversation(call);
    const run: Run = {
      conversation,
      thread,
      limits: this.#services.config.limits,
      isOutermost: !outer,
      isStored: profile !== undefined,
      depth,
      hasEnded: false,
      caller: () => renewedCaller(this.#services, caller),
      keptResult: async (id) =>
        this.#services.hooks("keptResult")[0]?.({ ...conversation.request, caller: run.caller() }, id),
      readOnlyAdvice: call.readOnlyAdvice ?? readOnlyAdvice,
    };
    this.#runs.set(call.context, run);
    conversation.onRetry = ({ context }) => this.#runs.set(context, run);
    running?.add(conversation);
    const work = execute(program, run);
    const release = (): void => {
      running?.delete(conversation);
      if (!outer) this.#threads.release(owner, thread);
    };
    work.then(release, release);
    return conversation.serve(work);
  }

  /** A failure is left for the script to meet, which can report it. */
  warmUp(): void {
    this.#threads.warmUp().catch(() => {});
  }

  close(): Promise<void> {
    return this.#threads.close();
  }

  async #toolNames(caller: Caller): Promise<string> {
    await this.#services.views.settled(caller);
    const tools = [...this.#services.views.for(caller).tools.values()];
    return quote(tools.filter(({ definition }) => !definition.appOnly).map(({ name }) => name));
  }
}

/** Settles once the script has stopped, which may be before its host collects the answer. Rejects if it never ran. */
function execute(program: Program, run: Run): Promise<Reply> {
  const { thread, conversation, isOutermost } = run;
  const log: string[] = [];
  const calls: CallMade[] = [];
  return new Promise((resolve, reject) => {
    function end(outcome: Outcome): void {
      run.hasEnded = true;
      // Equal calls must not share a failure that may come from an outer script's limits.
      resolve({ ...resultReply(report(outcome, log, calls)), isHostSpecific: !isOutermost && "failure" in outcome });
    }

    async function receive(message: FromScript): Promise<void> {
      if (message.type === "end") return end(message.outcome);
      if (message.type === "refused") {
        run.hasEnded = true;
        return reject(new GatewayError("refused", message.why));
      }
      if (message.type === "log") return void log.push(message.text);
      // If the script ends first, this state is the one that is reported.
      const made: CallMade = { name: message.name, state: "cancelled", attachments: [] };
      if (message.kind !== "kept") calls.push(made);
      const { text, ...settled } = await (message.kind === "kept" ? readKept : callTool)(message, run);
      if (run.hasEnded) return;
      Object.assign(made, settled);
      thread.settle({ script, call: message.call, isFailure: made.state !== "ok", text });
    }

    const script = thread.run(program, receive, isOutermost ? run.limits : undefined);
    conversation.dropped.onCancel(() => {
      if (run.hasEnded) return;
      thread.abandon(script);
      end({ failure: "it was cancelled" });
    });
  });
}

type Settled = Partial<CallMade> & { text: string };

async function readKept({ name: id }: ScriptCall, run: Run): Promise<Settled> {
  const bytes = await run.keptResult(id).catch(() => undefined);
  if (bytes && !run.hasEnded) return { state: "ok", text: bytes.toString() };
  return { state: "failed", text: `No result is kept under the id ${id}; it may have expired` };
}

/** Never throws. */
async function callTool({ name, args, kind }: ScriptCall, run: Run): Promise<Settled> {
  let reply: Reply | undefined;
  try {
    reply = await run.conversation.call(name, args, run);
    const text = valueText(reply, kind === "raw");
    return { state: "ok", text, attachments: attachmentsOf(reply.body, kind === "raw") };
  } catch (thrown) {
    const error = GatewayError.from(thrown);
    const { code, message } = error;
    const search = message.endsWith("?") ? "" : "; find the exact name with search_tools";
    const hint = run.isStored ? "; is it in the script's `uses`?" : search;
    const why = message.slice(0, MAX_ERROR).toWellFormed() + (code === "invalid_params" ? hint : "");
    return { state: wasRefused(reply?.failure ?? error) ? "refused" : "failed", text: `${name}: ${why}` };
  }
}

/** Whether it is certain that the call did not run. Only the rate limit gives `retryAfter`. */
const wasRefused = ({ code, details }: GatewayError): boolean =>
  (REFUSALS.includes(code) && !details.hasBegun) ||
  details.delivery === "unsent" ||
  (code === "limit" && details.data?.retryAfter !== undefined);

/** The text that the script's value is read from. Throws if the call failed. */
function valueText(reply: Reply, isRaw: boolean): string {
  const { body, kind } = reply;
  if (kind === "error") throw new Error(String(body.value.message));
  if (!isComplete(reply)) throw new Error(`it answered with a ${body.value.resultType}, which a script cannot take`);
  if (isRaw) return body.with({ resultType: undefined }).text;
  const structured = body.value.structuredContent == null ? undefined : body.members.get("structuredContent");
  if (body.value.isError !== true) return structured ?? saidIn(body);
  const texts = blocksOf(body).flatMap((block) => textOf(block) ?? []);
  throw new Error(texts.join("\n") || structured || "it failed, and gave no reason");
}
