// The hosts of the chaos test: two of each kind, with a key each unless they are on stdio.
import { connectHost, HOSTS } from "../../fixtures/channel-host.ts";
import { send } from "../../fixtures/wire-host.ts";
import { WATCHED } from "./servers.ts";

export const REGULARS = [...HOSTS, ...HOSTS].map((kind, at) => ({ ...kind, name: `host${at}` }));

const keyOf = (name) => `the-key-of-${name}`;

/** A visitor leaves in mid-call. An outsider calls nothing, and sees only a server whose lists never change. */
export const ACCESS = {
  profiles: { outside: { servers: ["lazy"] } },
  auth: {
    keys: {
      ...Object.fromEntries([...REGULARS, { name: "visitor" }].map(({ name }) => [name, { key: keyOf(name) }])),
      outsider: { key: keyOf("outsider"), profile: "outside" },
    },
  },
};

/** An answer that shows who gave it, and to which question. */
export const answerOf = (name, message) => ({ action: "accept", content: { name: `${name} on ${message}` } });

/** On each watched server, a host subscribes to a resource of its own and to one that all share. */
export const urisOf = (name) => WATCHED.flatMap((server) => [`${server}://${name}`, `${server}://all`]);

/** Connects a host and opens its stream of notices. */
export async function join({ started, problems }, { name, ...kind }, uris = []) {
  const key = kind.transport === "stdio" ? undefined : keyOf(name);
  const host = await connectHost(started, kind, { key, answer: ({ params }) => answerOf(name, params.message) });
  const { receive, request } = host;

  // An HTTP response holds one answer, but a shared channel could carry a second.
  const answered = new Set();
  host.receive = (text) => {
    const { id, method } = JSON.parse(text);
    if (!method && answered.has(id)) problems.push(`${name} got a second answer: ${text}`);
    if (!method) answered.add(id);
    return receive.call(host, text);
  };

  /** The tags of the calls that ended a round with a question. */
  const parked = new Set();
  host.request = async (method, params, options) => {
    const reply = await request.call(host, method, params, options);
    if (reply.result?.resultType === "input_required") parked.add(params.arguments.tag);
    return reply;
  };

  return Object.assign(host, { name, kind, parked, stream: await host.listen(uris) });
}

export async function leave(host) {
  host.stream.close?.();
  await (host.close?.() ?? (host.session && send(host.url, { method: "DELETE", headers: host.headersFor() })));
}
