// A worker thread. It runs one script, and the stored scripts which that calls, under one set of limits. Each script has
// a QuickJS VM of its own, whose only ways out are the functions that the prelude is given. Values cross as JSON text.
// The time limit is enforced from outside, in threads.ts, because nothing in here can interrupt a slow built-in.
import { parentPort, workerData } from "node:worker_threads";
import { JSValueHandle, QuickJS, type Snapshot } from "quickjs-wasi";
import { isTooLargeQuoted } from "../../lib/quoted-size.ts";
import type { Limits } from "../../plugin.ts";
import { textBytes } from "../../protocol/bounds.ts";
import { tokens } from "../../protocol/json.ts";
import type { InputCheck } from "./input.ts";
import type { FromWorker, Media, Outcome, Program, Settlement, ToWorker, WorkerData, WorkerLimit } from "./messages.ts";
import { PRELUDE } from "./prelude.ts";
import { SCRIPT_NAME, ScriptSyntaxError, toFunction } from "./script-text.ts";

/** A VM's memory is freed only by a garbage collection. After this much growth, ending the thread frees it sooner. */
const MAX_KEPT_GROWTH = 16 * 2 ** 20;
/** A result is parsed once for all its queries if its VM takes no more than this. A short one is quick to parse anew. */
const SNAPSHOT = { maxBytes: 64 * 2 ** 20, minResultBytes: 2 ** 17 };
/** No VM is started with less memory than this. */
const MIN_VM_MEMORY = 2 ** 19;
const MAX_LOG_CHARACTERS = 16_000;
const MAX_FAILURE = 2000;
const MAX_NAME = 256;
const MAX_MEDIA = 100;
/** Node's timers fire at once beyond this. */
const MAX_TIMER = 2 ** 31 - 1;
const SCRIPT_LINE = new RegExp(`[( ]${SCRIPT_NAME}:(\\d+)`);
const MISSING_GLOBAL =
  /^ReferenceError: '?(fetch|require|module|exports|process|set(Immediate|Interval)|URL|Intl|Buffer)\b/;
/** A string that keeps doubling reaches the engine's greatest length before it uses up the memory. */
const OUT_OF_MEMORY = /^InternalError: (out of memory|string too long)$/;
const STUCK = {
  failure: "it awaits a promise that nothing can settle",
  advice: "Await only the tools' calls and setTimeout.",
};

interface Running {
  /** Wakes the script for the first of its own timers. */
  timer?: NodeJS.Timeout;
  growth(): number;
  settle(settlement: Settlement): void;
}

const { engine, backlog, maxTextBytes }: WorkerData = workerData;
const scripts = new Map<number, Running>();
/** The length of each open call's arguments, which the gateway holds meanwhile. */
const openCalls = new Map<number, number>();
/** The prelude's bytecode, compiled once for each thread. */
let prelude: Uint8Array;
/** The memory of the last query's VM, from when it had parsed its result and run nothing else. */
let lastParsed: { key: string; snapshot: Snapshot } | undefined;
const inputChecks = new Map<string, InputCheck>();
let limits: Limits;
let calls = 0;
let lastCall = 0;
/** The memory that the VMs of ended scripts have taken. */
let leftBehind = 0;

const post = (message: FromWorker): void => parentPort?.postMessage(message);
const sum = (numbers: Iterable<number>): number => [...numbers].reduce((total, one) => total + one, 0);
const memoryInUse = (): number => sum([...scripts.values()].map(({ growth }) => growth()));

/** Ends the thread, so that no script can catch it. */
function stop(limit: WorkerLimit): never {
  post({ type: "limit", limit });
  process.exit();
}

/** Each VM's `clip`, from the prelude. */
const clips = new WeakMap<QuickJS, JSValueHandle>();
const copyWhole = JSValueHandle.prototype.toString;

/**
 * The first `most` characters of a value in a VM. The library would copy a text of any length to this thread's heap,
 * one with a lone surrogate at many times its size, and a full heap can end the whole process.
 */
function copyOut(value: JSValueHandle, most: number): string {
  const { vm } = value;
  const clip = clips.get(vm);
  return vm.withScope(() => {
    const isShort = value.isString && value.length <= Math.min(most, MAX_FAILURE);
    const clipped = isShort || !clip ? value : vm.callFunction(clip, vm.undefined, value, vm.newNumber(most));
    if (clip && !clipped.isString) stop("scriptMemory");
    const text = copyWhole.call(clipped);
    // This is what the library gives when the VM has no memory for the copy.
    if (text === "<null>" && clipped.length !== text.length) stop("scriptMemory");
    return text.toWellFormed();
  });
}

// The library also copies by itself, such as the message of whatever a script throws.
JSValueHandle.prototype.toString = function (this: JSValueHandle): string {
  return copyOut(this, MAX_FAILURE);
};

/** An answer or a call's arguments. It is weighed before it is copied, and again before the gateway gets it. */
function copyWithin(value: JSValueHandle, limit: "requestSize" | "resultSize"): string {
  if (value.length > limits[limit]) stop(limit);
  if (value.length > maxTextBytes) stop("heap");
  const text = copyOut(value, value.length);
  // An answer is quoted in a text block. Arguments are JSON already.
  if (limit === "resultSize" ? isTooLargeQuoted(text, maxTextBytes) : textBytes(text) > maxTextBytes) stop("heap");
  return text;
}

/** Whether JSON has an integer that parsing would round. Digits in a string or a fraction do not count. */
function hasBigInteger(text: string): boolean {
  if (!/(?<![\d."])\d{16}/.test(text)) return false;
  for (const token of tokens(text))
    if (token.length >= 16 && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token))) return true;
  return false;
}

function forget(script: number): void {
  leftBehind += scripts.get(script)?.growth() ?? 0;
  clearTimeout(scripts.get(script)?.timer);
  scripts.delete(script);
}

function failure(text: string, stack: string): Outcome {
  return {
    failure: text.slice(0, MAX_FAILURE).toWellFormed(),
    line: Number(SCRIPT_LINE.exec(stack)?.[1]) || undefined,
    advice: MISSING_GLOBAL.test(text)
      ? "A script has only standard JavaScript, `tools`, `results`, `console` and `setTimeout`."
      : undefined,
  };
}

function createVm(
  snapshot: Snapshot | undefined,
  onRejection: (promise: JSValueHandle, reason: JSValueHandle, isHandled: boolean) => void,
): Promise<QuickJS> {
  const memoryLimit = limits.scriptMemory - memoryInUse();
  if (memoryLimit < MIN_VM_MEMORY) stop("scriptMemory");
  // Inside a promise's executor, running out of memory only rejects the promise, and the script would go on.
  const onUnhandledRejection = (promise: JSValueHandle, reason: JSValueHandle, isHandled: boolean): void => {
    if (reason.isError && OUT_OF_MEMORY.test(String(reason))) stop("scriptMemory");
    onRejection(promise, reason, isHandled);
  };
  const options = { wasm: engine, memoryLimit, onUnhandledRejection };
  return snapshot ? QuickJS.restore(snapshot, options) : QuickJS.create(options);
}

/** Asks the gateway to call a tool, and gives the number by which the call is settled. */
function requestCall(script: number, name: string, args: string, kind: string): number {
  if (++calls > limits.scriptCalls) stop("scriptCalls");
  openCalls.set(++lastCall, args.length);
  if (sum(openCalls.values()) > limits.scriptMemory) stop("scriptMemory");
  post({ type: "call", script, call: lastCall, name, args, kind });
  return lastCall;
}

function end(script: number, outcome: Outcome): void {
  if ("failure" in outcome && OUT_OF_MEMORY.test(outcome.failure)) stop("scriptMemory");
  forget(script);
  post({ type: "end", script, outcome, hasGrown: leftBehind > MAX_KEPT_GROWTH });
}

async function mistakeIn(args: string, schema: string): Promise<string | undefined> {
  const check = inputChecks.get(schema) ?? (await import("./input.ts")).compileInput(JSON.parse(schema));
  inputChecks.set(schema, check);
  return check(args);
}

async function start(script: number, { code, args = "{}", input, result, toolNames = "[]" }: Program): Promise<void> {
  const mistake = input && (await mistakeIn(args, input.schema));
  if (mistake) return post({ type: "refused", script, why: `${input.name} did not run: ${mistake}` });
  const key = result && `${result.id} ${limits.scriptMemory}`;
  if (lastParsed?.key !== key) lastParsed = undefined;
  const vm: QuickJS = await createVm(lastParsed?.snapshot, (promise, reason, isHandled) => {
    // This fails when the stack is used up, and the script's own failure then says so.
    try {
      vm.withScope(
        () => void vm.callFunction(api.getProp("rejected"), api, promise, reason, vm.hostToHandle(isHandled)),
      );
    } catch {}
  });
  const media: Media[] = [];
  let mediaLength = 0;
  let awaitedCalls = 0;
  let logRoom = MAX_LOG_CHARACTERS;
  let outcome: Outcome | undefined;

  const request = vm.newFunction("request", (name, text, kind) => {
    awaitedCalls++;
    if (!name || !text) return vm.undefined;
    const args = copyWithin(text, "requestSize");
    return vm.newNumber(requestCall(script, copyOut(name, MAX_NAME), args, String(kind)));
  });
  const log = vm.newFunction("log", (value) => {
    if (!value || logRoom <= 0) return vm.undefined;
    const line = copyOut(value, logRoom);
    const text = line.length + 1 >= logRoom ? `${line}… (the log is cut here)` : line;
    logRoom -= line.length + 1;
    post({ type: "log", script, text });
    return vm.undefined;
  });
  /** `detail` is how many timers an answer leaves, or a failure's stack. */
  const finish = vm.newFunction("finish", (hasAnswer, text, detail) => {
    if (hasAnswer?.toBoolean())
      outcome ??= {
        answer: text?.isString ? copyWithin(text, "resultSize") : undefined,
        media,
        hasTimers: detail?.toBoolean() ?? false,
      };
    else outcome ??= failure(String(text), String(detail));
    return vm.undefined;
  });
  /** Gives the block's number. One that a host would refuse gets none, and stays in the answer's text. */
  const attach = vm.newFunction("attach", (kind, mediaType, base64) => {
    const [type, mimeType] = [String(kind), String(mediaType)];
    if (!base64?.isString || media.length === MAX_MEDIA || /^(image|audio)\/[\w.+-]+/.exec(mimeType)?.[1] !== type)
      return vm.undefined;
    const data = copyWithin(base64, "resultSize");
    if (data.length % 4 !== 0 || !/^[A-Za-z\d+/]+={0,2}$/.test(data)) return vm.undefined;
    const known = media.findIndex((one) => one.data === data);
    if (known >= 0) return vm.newNumber(known + 1);
    mediaLength += data.length;
    if (mediaLength > limits.resultSize) stop("resultSize");
    if (mediaLength > maxTextBytes) stop("heap");
    return vm.newNumber(media.push({ type, mimeType, data }));
  });
  const listTools = vm.newFunction("listTools", () => vm.hostToHandle(toolNames));
  const waysOut = [request, log, finish, attach, listTools];
  const api: JSValueHandle = vm.callFunction(vm.evalBytecode(prelude), vm.undefined, ...waysOut);
  clips.set(vm, api.getProp("clip"));
  let startSize = vm.getLinearMemorySize();

  /** Calls a function of the prelude with these values and a text, which it parses. */
  function invoke(method: string, values: unknown[], text: string): void {
    vm.withScope(() => {
      // The library encodes a text with a lone surrogate through an array, at many times its size.
      const handles = [...values, text.toWellFormed(), hasBigInteger(text)].map((value) => vm.hostToHandle(value));
      vm.callFunction(api.getProp(method), api, ...handles);
    });
  }

  /** Parses a query's `result`. Each query gets a copy of that VM, so none sees what another has changed. */
  function giveResult(key: string, bytes: Uint8Array): void {
    if (lastParsed) {
      // Every copy would otherwise draw the same numbers.
      const random = vm.newFunction("random", () => vm.newNumber(Math.random()));
      vm.getGlobal().getProp("Math").setProp("random", random);
      return;
    }
    invoke("give", ["result"], new TextDecoder().decode(bytes));
    if (bytes.length < SNAPSHOT.minResultBytes || vm.getLinearMemorySize() > SNAPSHOT.maxBytes) return;
    lastParsed = { key, snapshot: vm.snapshot() };
    // This growth is what makes the thread worth keeping, so it must not end it.
    startSize = vm.getLinearMemorySize();
  }

  /** Runs `step`, and then the script for as far as it can go without another call's result or a timer. */
  function advance(step: () => void): void {
    let waitMs = -1;
    clearTimeout(running.timer);
    try {
      step();
      while (!outcome && vm.executePendingJob());
      if (!outcome) waitMs = vm.withScope(() => vm.callFunction(api.getProp("idle"), api).toNumber());
    } catch (thrown) {
      if (thrown instanceof ScriptSyntaxError) {
        const advice = "Send the body of an async function, with no import.";
        outcome = { failure: `SyntaxError: ${thrown.message}`, line: thrown.line, advice };
      } else if (/out of memory|malloc|allocat/i.test(String(thrown))) stop("scriptMemory");
      else outcome = failure(String(thrown), String(Object(thrown).stack));
    }
    if (!outcome && waitMs >= 0) running.timer = setTimeout(wake, Math.min(waitMs, MAX_TIMER));
    else if (outcome || awaitedCalls === 0) end(script, outcome ?? STUCK);
  }

  function wake(): void {
    advance(() => invoke("wake", [], ""));
    checkMemory();
  }

  const running: Running = {
    // A VM never gives memory back.
    growth: () => vm.getLinearMemorySize() - startSize,
    settle({ call, isFailure, text }) {
      awaitedCalls--;
      advance(() => invoke("settle", [call, isFailure], text));
    },
  };
  scripts.set(script, running);
  advance(() => {
    const source = toFunction(code, result !== undefined);
    if (key && result) giveResult(key, result.bytes);
    invoke("give", ["args"], args);
    const body = vm.evalCode(source, SCRIPT_NAME);
    vm.callFunction(api.getProp("start"), api, body, vm.hostToHandle(!result));
  });
}

async function receive(message: ToWorker): Promise<void> {
  if (message.type === "abandon") return forget(message.script);
  if (message.type === "settle") {
    Atomics.sub(backlog, 0, message.text.length);
    openCalls.delete(message.call);
    scripts.get(message.script)?.settle(message);
  } else {
    if (message.limits) {
      // A new outermost script starts the counts afresh.
      limits = message.limits;
      calls = 0;
      leftBehind = 0;
      openCalls.clear();
    }
    await start(message.script, message.program);
  }
  checkMemory();
}

/** Each VM's own limit knows nothing of those that started after it. */
function checkMemory(): void {
  if (scripts.size > 1 && memoryInUse() > limits.scriptMemory) stop("scriptMemory");
}

/** Runs the parser and the engine once, so that the first script's time is its own. */
async function warmUp(): Promise<void> {
  const vm = await QuickJS.create({ wasm: engine });
  prelude = vm.compile(PRELUDE, "prelude");
  vm.evalCode(toFunction("return 1"));
  post({ type: "ready" });
}

// Starting a VM is asynchronous, and the next message must not overtake it.
let queue = warmUp();
parentPort?.on("message", (message: ToWorker) => {
  queue = queue.then(() => receive(message));
});
