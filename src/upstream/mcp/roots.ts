// The folders that a server's `roots` setting offers it, whatever the host has.
import { basename } from "node:path";
import { type Call, isQuestion, type Reply } from "../../protocol/call.ts";
import { dig, Json, quote } from "../../protocol/json.ts";

export const rootsResult = (uris: string[]): Json =>
  Json.of({ roots: uris.map((uri) => ({ uri, name: basename(uri) })) });

const MOST_ROUNDS = 8;
/** Marks a `requestState` that also holds the keys of roots questions which the host was spared. */
const MARK = "roots:";

/** The retry as the server must see it: with its own state, and the configured roots in place of any from the host. */
function withAnswers(params: Json, uris: string[]): Json {
  const { requestState } = params.value;
  const marked = typeof requestState === "string" && requestState.startsWith(MARK);
  const [keys = "", ...state] = marked ? requestState.slice(MARK.length).split(" ") : [];
  const responses = params.object("inputResponses") ?? Json.empty;
  const fromHost = Object.keys(responses.value).filter((key) => dig(responses.value, key, "roots") !== undefined);
  const answered = [...new URLSearchParams(keys).keys(), ...fromHost];
  if (answered.length === 0) return params;
  const inputResponses = responses.with(Object.fromEntries(answered.map((key) => [key, rootsResult(uris).text]))).text;
  if (!marked) return params.with({ inputResponses });
  return params.with({ inputResponses, requestState: state.length > 0 ? quote(state.join(" ")) : undefined });
}

/** Relays a call to a modern server, and answers its `roots/list` questions itself. */
export async function relayWithRoots(
  call: Call,
  uris: string[],
  relay: (call: Call) => Promise<Reply>,
): Promise<Reply> {
  const client = { ...call.client, capabilities: { ...call.client.capabilities, roots: {} } };
  let { params } = call;
  for (let round = 1; ; round++) {
    const reply = await relay({ ...call, client, params: withAnswers(params, uris) });
    const asked = (isQuestion(reply) && reply.body.object("inputRequests")) || Json.empty;
    const keys = Object.keys(asked.value).filter((key) => dig(asked.value, key, "method") === "roots/list");
    if (keys.length === 0) return reply;
    const { requestState: own } = reply.body.value;
    const spared = new URLSearchParams(keys.map((key): [string, string] => [key, ""]));
    const requestState = quote(`${MARK}${spared}${typeof own === "string" ? ` ${own}` : ""}`);
    const rest = asked.with(Object.fromEntries(keys.map((key) => [key, undefined])));
    if (rest.members.size > 0 || round === MOST_ROUNDS) {
      return { ...reply, body: reply.body.with({ inputRequests: rest.text, requestState }) };
    }
    params = call.params.with({ inputResponses: undefined, requestState });
  }
}
