import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

export interface Received {
  method: string;
  url: URL;
  headers: IncomingHttpHeaders;
  body: string;
  /** Settles when the connection closes. */
  closed: Promise<unknown>;
}

type Reply = [status: number, body: string | object, headers?: Record<string, string>] | "hang" | "reset";
export type Behaviour = Reply | ((request: Received) => Reply);

const PROVIDERS = ["WTTR", "OPEN_METEO", "OPEN_METEO_GEOCODING", "OPENWEATHER", "SERPER", "WIKIPEDIA"] as const;
export type Behaviours = Partial<Record<(typeof PROVIDERS)[number] | "SEARXNG", Behaviour>>;

/** A web service on loopback that lasts for one test. */
export async function standIn(behaviour: Behaviour) {
  const requests: Received[] = [];
  const server = createServer(async (request, response) => {
    const received = {
      method: request.method ?? "",
      url: new URL(request.url ?? "", `http://${request.headers.host}`),
      headers: request.headers,
      closed: new Promise((resolve) => response.once("close", resolve)),
      body: Buffer.concat(await request.toArray()).toString(),
    };
    requests.push(received);
    const reply = typeof behaviour === "function" ? behaviour(received) : behaviour;
    if (reply === "hang") return;
    if (reply === "reset") return request.socket.destroy();
    const [status, body, headers] = reply;
    response.writeHead(status, { "content-type": "text/plain", ...headers });
    response.end(typeof body === "string" ? body : JSON.stringify(body));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, server };
}

/** Settings that point every provider at a stand-in. One with no behaviour given is down. */
export async function standIns(behaviours: Behaviours) {
  const all: Behaviours = { ...Object.fromEntries(PROVIDERS.map((name) => [name, [503, "down"]])), ...behaviours };
  const env: Record<string, string> = {};
  const requests: Record<string, Received[]> = {};
  for (const [name, behaviour] of Object.entries(all)) {
    ({ url: env[`${name}_URL`], requests: requests[name] } = await standIn(behaviour));
  }
  return { env, requests };
}
