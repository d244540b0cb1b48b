// The two ways that a login's answer comes back: the browser's redirect, or that address pasted into the terminal.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";

const PATIENCE_MINUTES = 10;
const STRANGER = "That is not the address that this login was sent back to.";

export interface Redirect {
  uri: string;
  /** Waits for the answer that carries `state`. Any other is turned away, so a web page cannot end the login. */
  answer(state: string, say: (text: string) => void): Promise<URLSearchParams>;
  close(): void;
}

export async function listenForRedirect(port = 0): Promise<Redirect> {
  const server = createServer();
  await once(server.listen(port, "127.0.0.1"), "listening").catch((cause) => {
    throw new Error(`cannot listen on oauth.callbackPort ${port}: ${cause.code}`, { cause });
  });
  // Only a Unix socket's address is a string.
  const uri = `http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`;

  const answer: Redirect["answer"] = (state, say) =>
    new Promise((resolve, reject) => {
      const answerIn = (address: string): URLSearchParams | undefined => {
        const query = URL.canParse(address, uri) ? new URL(address, uri).searchParams : undefined;
        return query?.get("state") === state ? query : undefined;
      };
      server.on("request", (request, response) => {
        const query = answerIn(request.url ?? "");
        if (query) response.on("close", () => resolve(query));
        response.writeHead(query ? 200 : 400, { "content-type": "text/plain", connection: "close" });
        response.end(query ? "You can close this tab. The terminal shows how the login went." : STRANGER);
      });
      createInterface({ input: process.stdin }).on("line", (line) => {
        const query = answerIn(line.trim().replace(/^["']|["']$/g, ""));
        if (query) resolve(query);
        else if (line.trim()) say(`${STRANGER} It starts with ${uri}; paste all of it.`);
      });
      const late = new Error(`no answer came within ${PATIENCE_MINUTES} minutes`);
      setTimeout(reject, PATIENCE_MINUTES * 60_000, late).unref();
    });
  return { uri, answer, close: () => void server.close() };
}
