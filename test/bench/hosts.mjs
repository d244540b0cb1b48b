// Hosts on raw sockets, which cost far less than what they measure. Every reply is checked.
import { once } from "node:events";
import { get } from "node:http";
import { connect } from "node:net";
import { createParser } from "eventsource-parser";

export const META = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
  "io.modelcontextprotocol/clientInfo": { name: "bench", version: "1" },
};
export const HELLO = { protocolVersion: "2025-03-26", capabilities: {}, clientInfo: { name: "bench", version: "1" } };
let lastId = 0;

/** One keep-alive connection, with one request at a time. An event stream's first part is its reply, unless `toEnd`. */
export async function openSocket(url, toEnd = false) {
  const { port, host } = new URL(url);
  const socket = connect({ port, host: "127.0.0.1", noDelay: true }).setEncoding("latin1");
  await once(socket, "connect");
  let waiting;
  let [received, head, length] = ["", undefined, 0];
  socket
    .on("error", (error) => waiting?.reject(error))
    .on("data", (chunk) => {
      received += chunk;
      if (head === undefined) {
        const end = received.indexOf("\r\n\r\n");
        if (end < 0) return;
        [head, received] = [received.slice(0, end), received.slice(end + 4)];
        length = Number(/content-length: (\d+)/i.exec(head)?.[1]);
      }
      const isStream = !toEnd && head.includes("text/event-stream");
      if (!isStream && (Number.isNaN(length) ? !received.endsWith("0\r\n\r\n") : received.length < length)) return;
      const reply = { head, body: received };
      [received, head] = ["", undefined];
      waiting.resolve(reply);
    });
  const send = (method, path, headers, body = "") =>
    new Promise((resolve, reject) => {
      waiting = { resolve, reject };
      const common = `host: ${host}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n`;
      socket.write(`${method} ${path} HTTP/1.1\r\n${common}${headers}content-length: ${body.length}\r\n\r\n${body}`);
    });
  return { send, close: () => socket.destroy() };
}

const bearer = (key) => (key ? `authorization: Bearer ${key}\r\n` : "");
const framed = (id, method, params) => JSON.stringify({ jsonrpc: "2.0", id, method, params });

/** A host is a function `(socket, method, params)` that gives the reply's text. */
export function modernHost(url, key) {
  const [{ pathname }, credential] = [new URL(url), bearer(key)];
  return async (socket, method, params) => {
    const headers = `mcp-protocol-version: 2026-07-28\r\nmcp-method: ${method}\r\n${params.name ? `mcp-name: ${params.name}\r\n` : ""}${credential}`;
    params._meta = META;
    return (await socket.send("POST", pathname, headers, framed(++lastId, method, params))).body;
  };
}

/** Also has `send(socket, httpMethod)`, to open the session's stream or delete it. */
export async function legacyHost(url, opener, key) {
  const [{ pathname }, credential] = [new URL(url), bearer(key)];
  const { head } = await opener.send("POST", pathname, credential, framed(++lastId, "initialize", HELLO));
  const session = /mcp-session-id: \S+\r\n/i.exec(`${head}\r\n`)?.[0] ?? "";
  const headers = `mcp-protocol-version: 2025-03-26\r\n${session}${credential}`;
  await opener.send("POST", pathname, headers, framed(undefined, "notifications/initialized"));
  const host = async (socket, method, params) =>
    (await socket.send("POST", pathname, headers, framed(++lastId, method, params))).body;
  return Object.assign(host, {
    async send(socket, method) {
      const { head: status } = await socket.send(method, pathname, headers);
      if (!status.startsWith("HTTP/1.1 200")) throw new Error(`${method} got ${status}`);
    },
  });
}

/** A host on the 2024-11-05 transport, which is all that mcp-hub serves. */
export async function sseHost(url) {
  const [stream] = await once(get(url, { headers: { accept: "text/event-stream" } }), "response");
  const waiting = new Map();
  const path = await new Promise((resolve) => {
    const onEvent = ({ event, data }) => {
      if (event === "endpoint") return resolve(data);
      const { id } = JSON.parse(data);
      waiting.get(id)?.(data);
      waiting.delete(id);
    };
    const parser = createParser({ onEvent });
    stream
      .setEncoding("utf8")
      .on("data", (chunk) => parser.feed(chunk))
      .on("error", () => {});
  });
  const host = async (socket, method, params) => {
    const id = ++lastId;
    const answered = new Promise((resolve) => waiting.set(id, resolve));
    await socket.send("POST", path, "", framed(id, method, params));
    return answered;
  };
  const opener = await openSocket(url);
  await host(opener, "initialize", HELLO);
  await opener.send("POST", path, "", framed(undefined, "notifications/initialized"));
  opener.close();
  return Object.assign(host, { close: () => stream.destroy() });
}

/** Calls the echo tool, and throws unless its own text comes back. */
export async function echo(host, socket, name, text, large) {
  const reply = await host(socket, "tools/call", { name, arguments: { text, large } });
  const isRight = reply.includes(`"text":"${text}${large ? "const" : '"'}`) && (!large || reply.length > 1e6);
  if (!isRight) throw new Error(`wrong reply to ${text}: ${reply.slice(0, 300)}`);
}
