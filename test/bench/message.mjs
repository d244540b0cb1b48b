// The memory that one large message takes on its way through.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { echo, META, modernHost, openSocket } from "./hosts.mjs";
import { median, row } from "./measure.mjs";
import { heldKb, WITH_PROBE } from "./scale.mjs";
import { echoServer, residentKb, startGateway, stop } from "./subjects.mjs";

const BYTES = 10 * 2 ** 20;
const ROUNDS = 3;

/** Resolves when the response begins, and leaves its body unread. */
async function post(url, args) {
  const params = { name: "a__echo", arguments: args, _meta: { ...META, progressToken: 1 } };
  const headers = {
    "content-type": "application/json",
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": params.name,
  };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params });
  const [response] = await once(request(url, { method: "POST", headers }).end(body), "response");
  if (response.statusCode !== 200) throw new Error(`the call got ${response.statusCode}`);
  return response.on("error", () => {});
}

const peakKb = ({ pid }) => Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);

async function measure(args, isRight) {
  const gateway = await startGateway({ servers: { a: echoServer() } }, WITH_PROBE);
  await echo(modernHost(gateway.url), await openSocket(gateway.url), "a__echo", "first");
  const [held, resident] = [await heldKb(gateway), residentKb(gateway)];
  // This resets the peak.
  writeFileSync(`/proc/${gateway.pid}/clear_refs`, "5");
  const response = await post(gateway.url, args);
  if (!isRight(response.headers)) throw new Error(`wrong response: ${JSON.stringify(response.headers)}`);
  const figures = { peak: peakKb(gateway) - resident, held: (await heldKb(gateway)) - held };
  response.destroy();
  await stop([gateway]);
  return figures;
}

export async function message() {
  const cases = {
    "A 10 MB request that its server works on": [
      { text: "x".repeat(BYTES), hold: true },
      (headers) => headers["content-type"] === "text/event-stream",
    ],
    "A 10 MB result that its host has yet to read": [
      { text: "x", repeat: BYTES },
      (headers) => headers["content-length"] > BYTES,
    ],
  };
  for (const [work, [args, isRight]] of Object.entries(cases)) {
    const rounds = [];
    for (let n = 0; n < ROUNDS; n++) rounds.push(await measure(args, isRight));
    const mb = (figure) => (median(rounds.map((round) => round[figure])) / 1024).toFixed(0);
    row(work, `${mb("held")} MB held; resident memory peaks ${mb("peak")} MB higher, garbage included`);
  }
}
