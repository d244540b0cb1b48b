// Compares what the hosts of the chaos test have heard with what their calls caused.
import { describe } from "./calls.ts";
import { LASTING, OWES_LOGS, OWES_QUESTIONS } from "./servers.ts";

const PROGRESS = "notifications/progress";
const LOG = "notifications/message";
const QUESTION = "elicitation/create";
const UPDATE = "notifications/resources/updated";
export const KINDS = [PROGRESS, LOG, QUESTION, UPDATE];

const TAG_IN = {
  [PROGRESS]: ({ message }) => Number(message),
  [LOG]: ({ data }) => data.tag,
  [QUESTION]: ({ message }) => Number(message),
  [UPDATE]: ({ uri }) => Number(uri.split("/").at(-1)),
};

const isSubscribed = (host, { topic }) => topic === "all" || topic === host.name;

function isFor(host, call, method, params) {
  if (method === UPDATE) return isSubscribed(host, call) && params.uri === `${call.server}://${call.topic}/${call.tag}`;
  if (method === PROGRESS && params.progressToken !== call.tag) return false;
  // What comes after its call's end is kept from other principals. Hosts on stdio are all one.
  return params.data?.isLate ? host.key === call.host.key : host === call.host;
}

/** The messages that reached a host that they were not for. */
export function crossed({ hosts, calls }) {
  return hosts.flatMap((host) =>
    KINDS.flatMap((method) =>
      host
        .heardOf(method)
        .filter((params) => !isFor(host, calls[TAG_IN[method](params)], method, params))
        .map((params) => `${host.name} heard ${method} ${JSON.stringify(params)}`),
    ),
  );
}

/** The messages that a call must have caused, if it succeeded. */
export function owed({ hosts }, call) {
  const { tag, host, server, asks, hasSucceeded } = call;
  if (!hasSucceeded) return [];
  // On a shared stream a call may carry its neighbour's question. A modern host then has no request to hear it on.
  const mayBeDeaf = host.parked.has(tag) && !OWES_QUESTIONS.includes(server);
  const messages = mayBeDeaf ? [] : [1, 2].map((progress) => ({ host, method: PROGRESS, progress }));
  if (OWES_LOGS.includes(server)) messages.push({ host, method: LOG });
  if (asks && OWES_QUESTIONS.includes(server)) messages.push({ host, method: QUESTION });
  // A server that restarts is not yet subscribed to when its first calls come.
  const subscribers = LASTING.includes(server) ? hosts.filter((one) => isSubscribed(one, call)) : [];
  return [...messages, ...subscribers.map((subscriber) => ({ host: subscriber, method: UPDATE }))];
}

/** The owed messages that have not arrived, or did so twice. Only a server that died may have run a call twice. */
export function miscounted(world, calls) {
  return calls.flatMap((call) =>
    owed(world, call).flatMap(({ host, method, progress }) => {
      const isIt = (params) => TAG_IN[method](params) === call.tag && params.progress === progress;
      const times = host.heardOf(method).filter(isIt).length;
      const isRight = LASTING.includes(call.server) ? times === 1 : times >= 1;
      return isRight ? [] : [`${host.name} heard ${method} ${times} times for ${describe(call)}`];
    }),
  );
}
