// Asks another gateway of this user, over its control socket.

import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { json } from "node:stream/consumers";
import { dig } from "../../protocol/json.ts";
import type { RunningGateway } from "./running-gateways.ts";

const ANSWER_MS = 10_000;

/** Makes one request of a gateway. If the gateway answers with an error, what is thrown has its HTTP `status`. */
export async function ask<Answer>(
  { socket, token }: RunningGateway,
  method: "GET" | "POST",
  path: string,
  timeout = ANSWER_MS,
): Promise<Answer> {
  const headers = { authorization: `Bearer ${token}` };
  // An agent would first test whether the host is an IPv6 address, and compiling that pattern takes 4 ms.
  const sent = request({ createConnection: () => connect({ path: socket, timeout }), method, path, headers, timeout });
  sent.on("timeout", () => sent.destroy(new Error(`no answer within ${timeout / 1000} s`)));
  const [response] = await once(sent.end(), "response");
  const answer = await json(response);
  if (response.statusCode >= 400)
    throw Object.assign(new Error(String(dig(answer, "error"))), { status: response.statusCode });
  return answer as Answer; // The route's own type, from reports.ts.
}
