import { commandLine } from "../lib/format.ts";
import { type GatewayError, type Problem, withCommand } from "../protocol/errors.ts";
import type { Instance } from "./instance.ts";

/** Why an instance last failed, and how often in a row. A failure that repeats is logged as an error only once. */
export class Health {
  problem: Problem | undefined;
  /** Why it last went down, without its command, and without its output, which may hold a call's data. */
  bareProblem: Problem | undefined;
  /** Failed starts and crashes since it last answered a call or ran for a while. */
  failures = 0;
  /** Whether it has turned away the last call, though it is connected. Only a call that succeeds ends this. */
  isFailingCalls = false;
  #instance: Instance;

  constructor(instance: Instance) {
    this.#instance = instance;
  }

  wentDown({ message, details }: GatewayError, isStart: boolean): void {
    const problem = this.describe(message, details, isStart);
    this.bareProblem = { message: details.unquoted ?? message, reason: details.reason };
    this.#report(problem, this.failures++ > 0 && problem.message === this.problem?.message);
  }

  /** Notes that a call failed by the server's fault, on a backend that goes on. */
  callFailed({ message, details }: GatewayError): void {
    // The messages are not compared, as a server may put a new request id in each.
    const isSame = details.reason === this.problem?.reason && details.httpStatus === this.problem?.httpStatus;
    this.#report(this.describe(message, details, false), this.isFailingCalls && isSame);
    this.isFailingCalls = true;
  }

  recovered(): void {
    this.isFailingCalls = false;
    this.#instance.server.log.info("it takes calls again");
  }

  /** Adds what the server has printed about a failure, and for a failed start, what was run. */
  describe(why: string, { reason, httpStatus }: GatewayError["details"], isStart: boolean): Problem {
    const { server, output, ran } = this.#instance;
    const summary = output.summary();
    const message = server.masked(summary ? `${why}; its last output: ${summary}` : why);
    const words = isStart && ran?.kind === "process" ? [ran.command, ...ran.args] : undefined;
    // Secrets are masked first, as quoting could hide them. Plugins may save what they see, so they get only the line.
    const command = words && server.masked(commandLine(words.map((word) => server.options.secrets.mask(word))));
    return { message, reason, httpStatus, command, at: Date.now() };
  }

  #report(problem: Problem, isRepeat: boolean): void {
    const { reason, httpStatus } = problem;
    this.#instance.server.log[isRepeat ? "debug" : "error"]({ reason, httpStatus }, withCommand(problem));
    this.problem = problem;
  }
}
