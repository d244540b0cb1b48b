// One call of the chaos test. Every message that it causes carries its tag, which says whose it is.
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { form } from "../../fixtures/both-eras.ts";
import { report } from "../../fixtures/wire-host.ts";
import { answerOf } from "./hosts.ts";
import { HEALTHY, MODERN, OWES_QUESTIONS, WATCHED } from "./servers.ts";

const LOG_LEVEL = "io.modelcontextprotocol/logLevel";

export const update = (uri) => ({ announce: "notifications/resources/updated", params: { uri } });

/** Chooses what a call does, and enters it in `world.calls` under its tag. */
export function planCall({ dice, hosts, calls }, host, server, { mayCancel = true } = {}) {
  const tag = calls.length;
  const call = {
    tag,
    host,
    server,
    tool: dice.pick(["act", "look"]),
    asks: dice.oneIn(3),
    /** Whose resource it updates. */
    topic: WATCHED.includes(server) && dice.oneIn(2) ? dice.pick([...hosts, { name: "all" }]).name : undefined,
    startAfter: dice.below(100),
    cancelAfter: mayCancel && dice.oneIn(10) ? dice.below(40) : undefined,
    hasSucceeded: false,
  };
  const logsLate = !MODERN.includes(server) && !OWES_QUESTIONS.includes(server);
  call.steps = [
    { progress: { progress: 1, message: String(tag) }, log: { level: "info", data: { tag } } },
    { sleep: dice.below(60), ask: call.asks ? form(String(tag)) : undefined },
    { progress: { progress: 2, message: String(tag) }, pad: dice.pick([0, 0, 100_000]) },
    call.topic ? update(`${server}://${call.topic}/${tag}`) : {},
    logsLate ? { later: [{ sleep: dice.below(30), log: { level: "info", data: { tag, isLate: true } } }] } : {},
  ];
  calls.push(call);
  return call;
}

/** Makes the call, and notes a reply that is neither its own nor a clean failure. */
export async function makeCall({ problems }, call) {
  const { tag, host, server, tool, steps, cancelAfter } = call;
  await sleep(call.startAfter);
  const signal = cancelAfter === undefined ? undefined : AbortSignal.timeout(cancelAfter);
  const meta = { progressToken: tag, [LOG_LEVEL]: host.era === "modern" ? "info" : undefined };
  const reply = await host
    .call(`${server}__${tool}`, { tag, steps }, { signal, meta })
    .catch((error) => ({ text: error.stack }));
  call.hasSucceeded = Boolean(reply.result?.content && !reply.result.isError);
  const isRight = call.hasSucceeded ? isOwnResult(call, report(reply)) : signal?.aborted || isCleanFailure(call, reply);
  if (!isRight) problems.push(`${describe(call)} got ${reply.text?.slice(0, 500)}`);
}

export const describe = ({ tag, host, server }) =>
  `call ${tag} of ${host.name} (${host.era}, ${host.kind.transport}) to ${server}`;

function isOwnResult({ tag, host, server, tool, asks }, reported) {
  if (reported.server !== server || reported.name !== tool || reported.args.tag !== tag) return false;
  const isRefused = asks && !OWES_QUESTIONS.includes(server) && reported.answers[0]?.error;
  return Boolean(isRefused) || isDeepStrictEqual(reported.answers, asks ? [answerOf(host.name, tag)] : []);
}

function isCleanFailure({ server }, { result }) {
  return !HEALTHY.includes(server) && Boolean(result?.content?.[0].text.startsWith(`${server}: `));
}
