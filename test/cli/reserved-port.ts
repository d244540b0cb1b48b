import { once } from "node:events";
import { connect, createServer } from "node:net";

/**
 * A port that refuses connections until the test listens on it, and again afterwards. One connection to it stays
 * open, so the system gives it to no other test that asks for a free port.
 */
export async function reservePort(lab) {
  const listener = createServer();
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const { port } = listener.address();
  const client = connect(port, "127.0.0.1");
  const [accepted] = await once(listener, "connection");
  listener.close();
  lab.defer(() => {
    for (const socket of [client, accepted]) socket.on("error", () => {}).destroy();
  });
  return port;
}
