// The folders that a server's `roots` setting offers it, whatever the host has.
import { basename } from "node:path";
import { type Call, isQuestion, type Reply } from "../../protocol/call.ts";
import { stateOf, withState } from "../../protocol/continuation.ts";
import { dig, Json } from "../../protocol/json.ts";

export const rootsResult = (uris: string[]): Json =>
  Json.of({ roots: uris.map((uri) => ({ uri, name: basename(uri) })) });

const MOST_ROUNDS = 8;

/** Answers the questions that the host was `spared`, and puts the configured roots in place of any from the host. */
function withRoots(params: Json, spared: string[], uris: string[]): Json {
  const responses = params.object("inputResponses") ?? Json.empty;
  const fromHost = Object.keys(responses.value).filter((key) => dig(responses.value, key, "roots") !== undefined);
  const answers = [...spared, ...fromHost].map((key) => [key, rootsResult(uris).text]);
  return answers.length === 0
    ? params
    : params.with({ inputResponses: responses.with(Object.fromEntries(answers)).text });
}

/** Relays a call to a modern server, and answers its `roots/list` questions itself. */
export async function relayWithRoots(
  call: Call,
  uris: string[],
  relay: (call: Call) => Promise<Reply>,
): Promise<Reply> {
  const client = { ...call.client, capabilities: { ...call.client.capabilities, roots: {} } };
  let { params } = call;
  let spared = stateOf<string[]>(call, "roots") ?? [];
  for (let round = 1; ; round++) {
    const reply = await relay({ ...call, client, params: withRoots(params, spared, uris) });
    const asked = (isQuestion(reply) && reply.body.object("inputRequests")) || Json.empty;
    spared = Object.keys(asked.value).filter((key) => dig(asked.value, key, "method") === "roots/list");
    if (spared.length === 0) return reply;
    const rest = asked.with(Object.fromEntries(spared.map((key) => [key, undefined])));
    if (rest.members.size > 0 || round === MOST_ROUNDS) {
      return withState({ ...reply, body: reply.body.with({ inputRequests: rest.text }) }, "roots", spared);
    }
    params = call.params.with({ inputResponses: undefined, requestState: reply.body.members.get("requestState") });
  }
}
