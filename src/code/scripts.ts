import { Deadline } from "../async/deadline.ts";
import type { Config } from "../config/load.ts";
import type { Call, CallContext, Caller, Principal, Reply } from "../protocol/call.ts";
import { cancelledError, GatewayError } from "../protocol/errors.ts";
import type { Program } from "./messages.ts";
import { ScriptRun } from "./script-run.ts";
import type { Thread } from "./thread.ts";
import { Threads } from "./threads.ts";

export interface Script extends Program {
  /** A stored script's globs, which stand in for its caller's profile. */
  uses?: string[];
  /** Holds it to read-only tools; see `Call`. */
  readOnlyHold?: string;
  /** Told of the run as it starts. */
  started?(run: ScriptRun): void;
}

/** Where a script runs, and inside how many stored scripts its calls are. */
interface Nest {
  thread: Thread;
  depth: number;
  run: ScriptRun;
}

interface Gateway {
  readonly config: Config;
  renew(principal: Principal): Principal | undefined;
}

const DEEPEST_STORED_SCRIPT = 4;
const LONGEST_CODE = 2 ** 20;

/** Runs a gateway's scripts: a model's, the config's, and queries over kept results. */
export class Scripts {
  #gateway: Gateway;
  #threads: Threads;
  /** By the requests that scripts serve, so that a stored script finds the one that called it. */
  #nests = new WeakMap<CallContext, Nest>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    this.#threads = new Threads(() => gateway.config);
  }

  /** Gives the script's answer or failure as a tool's result, or its question. */
  async run(call: Call, { uses, readOnlyHold, started, ...program }: Script): Promise<Reply> {
    if (program.code.length > LONGEST_CODE)
      throw new GatewayError("refused", "The script is longer than 1MB. Let it fetch its data with tools.");
    const nest = call.context.parent && this.#nests.get(call.context.parent);
    // An inner script shares the outer one's thread, and with it the limits, unless that has ended meanwhile.
    const outer = nest?.run.hasEnded ? undefined : nest;
    const depth = (nest?.depth ?? 0) + (uses ? 1 : 0);
    if (depth > DEEPEST_STORED_SCRIPT)
      throw new GatewayError("limit", `stored scripts nest more than ${DEEPEST_STORED_SCRIPT} deep`);
    if (call.cancellation.cancelled) throw cancelledError();
    const { config } = this.#gateway;
    const owner = call.caller.principal.id;
    const thread = outer?.thread ?? (await this.#threads.acquire(owner, call.cancellation));
    const { limits } = this.#gateway.config;
    const run: ScriptRun = new ScriptRun(call, program, {
      thread,
      limits,
      isOutermost: !outer,
      isStored: uses !== undefined,
      caller: () => this.#present({ ...call.caller, uses }, config),
      readOnlyHold: call.readOnlyHold ?? readOnlyHold,
      serves: ({ context }) => this.#nests.set(context, { thread, depth, run }),
    });
    if (!outer) {
      const overdue = (): void => void thread.end({ failure: "it went past limits.callDuration" });
      const deadline = new Deadline(limits.callDuration, overdue);
      run.ended.then(() => {
        deadline.clear();
        this.#threads.release(owner, thread);
      });
    }
    started?.(run);
    return run.serve(call);
  }

  close(): Promise<void> {
    return this.#threads.close();
  }

  /** A script can outlast the config that let its caller in, but not the caller's rights, limits or variables. */
  #present(caller: Caller, admittedBy: Config): Caller {
    if (this.#gateway.config === admittedBy) return caller;
    const principal = this.#gateway.renew(caller.principal);
    if (!principal)
      throw new GatewayError("denied", "Not called: the caller's access has changed since the script began.");
    return { ...caller, principal };
  }
}
