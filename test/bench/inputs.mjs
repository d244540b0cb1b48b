// The longest turn of the event loop that each kind of oversized input causes, beside relaying as much in arguments.
import { once } from "node:events";
import { get } from "node:http";
import { HELLO, META } from "./hosts.mjs";
import { row } from "./measure.mjs";
import { echoServer, said, startGateway } from "./subjects.mjs";

const PROBE = new URL("turn-probe.mjs", import.meta.url).href;
const framed = (method, params, id = 1) => ({ jsonrpc: "2.0", id, method, params });
const call = (params, id) => framed("tools/call", { name: "a__echo", arguments: { text: "" }, ...params }, id);
const keys = (count, value) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`k${at}`, value]));
const completion = (value) => ({ ref: { type: "ref/resource", uri: value }, argument: { name: "a", value } });

/** `text` is a long string, and `many` an object of about that length. */
const messagesWith = (text, many) => ({
  "text in arguments": call({ arguments: { text: "", pad: text } }),
  "keys in arguments": call({ arguments: { text: "", ...many } }),
  "keys deep in arguments": call({ arguments: { text: "", many } }),
  "a URI": framed("resources/read", { uri: `https://a.test/${text}` }),
  "a subscription": framed("resources/subscribe", { uri: text }),
  "a name": call({ name: text }),
  "a method": framed(text, {}),
  "an id": call({}, text),
  "a cursor": framed("tools/list", { cursor: text }),
  "a progress token": call({ _meta: { progressToken: text } }),
  "text in _meta": call({ _meta: { traceparent: text, baggage: text } }),
  "keys in _meta": call({ _meta: { many } }),
  "a completion": framed("completion/complete", completion(text)),
  "a requestState": call({ requestState: `${text}.${text.slice(0, 43)}` }),
  answers: call({ inputResponses: many }),
  "keys in an answer": call({ inputResponses: { a: many } }),
  capabilities: framed("initialize", { ...HELLO, capabilities: many }),
  "a client's name": framed("initialize", { ...HELLO, clientInfo: { name: text } }),
  "a version": call({ _meta: { ...META, "io.modelcontextprotocol/protocolVersion": text } }),
});

export async function inputs() {
  const gateway = await startGateway({ servers: { a: echoServer({ tools: 5000 }) } }, ["--import", PROBE]);
  const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  const post = (message, more) =>
    fetch(gateway.url, { method: "POST", headers: { ...headers, ...more }, body: JSON.stringify(message) });
  async function longestTurn(message, more) {
    await (await post(message, more)).arrayBuffer();
    await (await post(framed("ping"))).arrayBuffer();
    const told = said(gateway.stdout, /\d+ ms/);
    gateway.kill("SIGUSR2");
    return told;
  }
  headers["mcp-session-id"] = (await post(framed("initialize", HELLO))).headers.get("mcp-session-id");
  for (const warming of [framed("tools/list"), call(), call({ name: "a" })]) await longestTurn(warming);

  const [small, large] = [
    messagesWith("a/".repeat(30_000), keys(9000, {})),
    messagesWith("a/".repeat(2 ** 22), keys(200_000, {})),
  ];
  for (const label in small)
    row(
      `The longest turn for ${label}`,
      `${await longestTurn(small[label])}, and ${await longestTurn(large[label])} if huge`,
    );
  const lists = Array.from({ length: 40 }, (_, at) => framed("tools/list", {}, at));
  row("The longest turn for a batch of 40 lists of 5,000 tools", await longestTurn(lists));
  const [stream] = await once(get(gateway.url.replace(/mcp$/, "sse")), "response");
  const path = await said(stream, /\/sse\S+(?=\n)/);
  const postForStream = (message) =>
    fetch(new URL(path, gateway.url), { method: "POST", headers, body: JSON.stringify(message) });
  await postForStream(framed("initialize", HELLO));
  await postForStream(lists);
  await new Promise((resolve) => {
    let end = "";
    stream.on("data", (chunk) => {
      end = (end + chunk).slice(-3);
      if (end === "]\n\n") resolve();
    });
  });
  row("The same over SSE", await longestTurn(framed("ping")));
  stream.destroy();
  row("The longest turn for a header of 15 KB", await longestTurn(call(), { accept: `${"a,".repeat(7500)}*/*` }));
}
