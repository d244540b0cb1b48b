/**
 * Runs inside the VM before each script, and gives it `tools`, `results`, `args`, `result`, `console` and timers.
 * A script can tamper with all of this but `clip`, which uses only what it took beforehand. No other part upholds a limit or a right.
 */
export const PRELUDE = String.raw`(function (request, log, finish, attach, listTools) {
  const { parse, stringify, rawJSON } = JSON;
  const { String, SyntaxError, InternalError, Reflect: { apply } } = globalThis;
  const { slice, toWellFormed } = String.prototype;
  const PATIENCE_MS = 5000;
  const open = new Map();
  const timers = new Map();
  const unhandled = new Map();
  let lastTimer = 0;
  let returned;
  let giveUpAt = 0;
  let hasRaced = false;
  for (const name of ["race", "any"]) {
    const original = Promise[name];
    Promise[name] = function (promises) { hasRaced = true; return original.call(this, promises); };
  }
  BigInt.prototype.toJSON = function () { return rawJSON(String(this)); };

  const exactly = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;

  // A reviver is slow, so only text that holds a big integer gets one.
  function read(text, hasBigInteger) {
    try { return hasBigInteger ? parse(text, exactly) : parse(text); } catch (error) {
      // JSON that is too large or too deep to parse must not pass for plain text.
      if (error instanceof SyntaxError) return text;
      throw error;
    }
  }

  function show(value) {
    if (typeof value === "string") return value;
    try { return (value instanceof Error ? undefined : stringify(value)) ?? String(value); } catch { return String(value); }
  }

  const write = (...values) => void log(values.map(show).join(" "));
  globalThis.console = { log: write, info: write, warn: write, error: write, debug: write };

  globalThis.setTimeout = (run, ms, ...values) => {
    if (typeof run !== "function") throw new TypeError("setTimeout needs a function");
    timers.set(++lastTimer, { dueAt: Date.now() + (ms > 0 ? Number(ms) : 0), run: () => run(...values) });
    return lastTimer;
  };
  globalThis.clearTimeout = (id) => void timers.delete(id);

  function firstTimer() {
    let first;
    for (const [id, timer] of timers) if (!first || timer.dueAt < first.dueAt) first = { id, ...timer };
    return first;
  }

  const caller = (name, kind) => (args, more) => new Promise((resolve, reject) => {
    // It is made now, so that its stack has the line of the call.
    const error = new Error();
    const text = stringify(typeof args === "string" ? read(args, true) : args ?? {});
    // As a callback of map, a tool also gets an index, which is not meant for it.
    const hasMore = more != null && typeof more !== "number";
    if (text?.[0] !== "{" || hasMore) throw new TypeError("the arguments of " + name + " must be one object");
    if (typeof args?.then === "function") throw new TypeError("the arguments of " + name + " are a promise; await it");
    open.set(request(name, text, kind), { resolve, reject, error });
  });

  const isName = (name) => typeof name === "string" && name !== "then" && name !== "toJSON";
  const tool = (name) => Object.assign(caller(name, "value"), { raw: caller(name, "raw") });
  let names;
  const toolNames = () => (names ??= new Set(parse(listTools())));
  const tools = new Proxy({}, {
    get: (_, name) => (isName(name) ? tool(name) : undefined),
    has: (_, name) => toolNames().has(name),
    ownKeys: () => [...toolNames()],
    getOwnPropertyDescriptor: (_, name) =>
      toolNames().has(name) ? { value: tool(name), enumerable: true, configurable: true } : undefined,
  });
  const results = new Proxy({}, { get: (_, id) => (isName(id) ? caller(id, "kept")() : undefined) });

  function withoutMedia(_, value) {
    const isMedia = (value?.type === "image" || value?.type === "audio") && typeof value.data === "string";
    const number = isMedia && attach(value.type, value.mimeType, value.data);
    return number ? { ...value, data: "(attachment " + number + ")" } : value;
  }

  function answer(value) {
    Map.prototype.toJSON = function () { return Object.fromEntries(this); };
    Set.prototype.toJSON = function () { return [...this]; };
    if (typeof value === "string") return finish(true, value, timers.size);
    const text = stringify(value);
    // A replacer is slow, so only a value that may hold media gets one.
    finish(true, text?.includes('"mimeType":') ? stringify(value, withoutMedia) : text, timers.size);
  }

  // A list or record of calls that lacks its Promise.all would be shown as empty objects, and its calls cancelled.
  async function awaited(value) {
    const isPromise = (one) => one instanceof Promise;
    if (Array.isArray(value)) return value.some(isPromise) ? Promise.all(value) : value;
    if (value?.constructor !== Object || !Object.values(value).some(isPromise)) return value;
    const values = await Promise.all(Object.values(value));
    return Object.fromEntries(Object.keys(value).map((key, at) => [key, values[at]]));
  }

  const fail = (error) => finish(false, show(error), String(error?.stack));

  return {
    // Gives nothing if there is no memory for it.
    clip(value, most) {
      try { return apply(toWellFormed, apply(slice, String(value), [0, most]), []); } catch (error) {
        return error === null || error instanceof InternalError ? undefined : "";
      }
    },
    give(name, text, hasBigInteger) { globalThis[name] = read(text, hasBigInteger); },
    start(script, hasTools) {
      if (hasTools) Object.assign(globalThis, { tools, results });
      script().then(awaited).then((value) => {
        returned = { value };
        giveUpAt = Date.now() + PATIENCE_MS;
        // A script that races its calls means to leave the slower ones behind.
        if (hasRaced && value !== undefined) answer(value);
      }).catch(fail);
    },
    rejected(promise, reason, isHandled) {
      if (isHandled) unhandled.delete(promise);
      else unhandled.set(promise, reason);
    },
    // Gives the milliseconds until it must be woken, or -1. As in Node, a script that has returned goes on until all that
    // it began has ended, and fails if any of that does. An answer is held back only while calls keep ending.
    idle() {
      const [now, dueAt] = [Date.now(), firstTimer()?.dueAt ?? Infinity];
      const endsAt = returned?.value === undefined ? Infinity : giveUpAt;
      if (dueAt < endsAt) return Math.max(dueAt - now, 0);
      if (!returned || (open.size > 0 && now < endsAt)) return endsAt === Infinity ? -1 : endsAt - now;
      if (unhandled.size > 0) fail(unhandled.values().next().value);
      else try { answer(returned.value); } catch (error) { fail(error); }
      return -1;
    },
    wake() {
      const timer = firstTimer();
      if (!timer || timer.dueAt > Date.now()) return;
      timers.delete(timer.id);
      try { timer.run(); } catch (error) { fail(error); }
    },
    settle(call, isFailure, text, hasBigInteger) {
      const { resolve, reject, error } = open.get(call);
      open.delete(call);
      giveUpAt = Date.now() + PATIENCE_MS;
      if (isFailure) reject(Object.assign(error, { message: text }));
      else resolve(read(text, hasBigInteger));
    },
  };
})`;
