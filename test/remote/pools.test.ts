import { once } from "node:events";
import { createServer } from "node:http";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { HttpClient } from "../../src/http/client.ts";
import { withCookies } from "../../src/http/interceptors.ts";
import { exchange } from "../../src/http/request.ts";

/** Two callers' clients of a server that repeats what it knows of a request, and never answers `/hold`. */
async function twoCallers() {
  const server = createServer(({ url, headers: { authorization, cookie }, socket }, response) => {
    if (url === "/hold") return;
    response.setHeader("set-cookie", `session=${authorization}`);
    response.end(JSON.stringify({ port: socket.remotePort, authorization, cookie }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const [ann, bob] = ["ann", "bob"].map((authorization) => {
    const client = new HttpClient({ env: {}, origin });
    onTestFinished(() => client.close());
    const send = withCookies(client.send, {});
    const get = async (path = "/") => {
      const request = { url: new URL(path, origin), method: "GET", headers: { authorization } };
      const { body } = await exchange(send, request, { maxBytes: 1000 }, new AbortController().signal);
      // The connection is free again one turn after its response.
      await nextTurn();
      return JSON.parse(body);
    };
    return { client, get };
  });
  return { server, ann, bob };
}

test("callers share a connection, but neither a token nor a cookie", async () => {
  const { ann, bob } = await twoCallers();
  const { port } = await ann.get();
  expect(await bob.get()).toEqual({ port, authorization: "bob" });
  expect(await ann.get()).toEqual({ port, authorization: "ann", cookie: "session=ann" });
});

test("closing one caller's client ends only its own requests, and the last one closes the connections", async () => {
  const { server, ann, bob } = await twoCallers();
  const held = ann.get("/hold").catch((error) => error);
  const [{ socket: heldSocket }] = await once(server, "request");
  const [{ port }, [{ socket }]] = await Promise.all([bob.get(), once(server, "request")]);
  await Promise.all([ann.client.close(), once(heldSocket, "close")]);
  expect((await held).details.delivery).toBe("unknown");
  expect((await bob.get()).authorization).toBe("bob");
  expect(socket).toMatchObject({ remotePort: port, destroyed: false });
  await Promise.all([bob.client.close(), once(socket, "close")]);
});
