// The yardstick: a relay that only gives each message a new id and its answer the old one. It checks nothing.
// Usage: node bare.mjs URL, or node bare.mjs COMMAND ARGS…
import { spawn } from "node:child_process";
import { Agent, createServer, request } from "node:http";

const [target, ...args] = process.argv.slice(2);
const RING = 4096;

function whole(stream, done) {
  const chunks = [];
  stream.on("data", (chunk) => chunks.push(chunk)).on("end", () => done(JSON.parse(Buffer.concat(chunks))));
}

function overHttp() {
  const { hostname: host, port, pathname: path } = new URL(target);
  const agent = new Agent({ keepAlive: true });
  return (message, done) => {
    const headers = { "content-type": "application/json" };
    request({ host, port, path, agent, method: "POST", headers }, (response) => whole(response, done)).end(
      JSON.stringify(message),
    );
  };
}

function overStdio() {
  const child = spawn(target, args, { stdio: ["pipe", "pipe", "inherit"] });
  // A ring, since a `Map` that churns like this sometimes costs half again in garbage collection.
  const callbacks = new Array(RING);
  let rest = "";
  child.stdout.setEncoding("utf8").on("data", (chunk) => {
    const lines = chunk.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const answer of lines.map((line) => JSON.parse(line))) {
      const done = callbacks[answer.id % RING];
      callbacks[answer.id % RING] = undefined;
      done(answer);
    }
  });
  return (message, done) => {
    callbacks[message.id % RING] = done;
    child.stdin.write(`${JSON.stringify(message)}\n`);
  };
}

const forward = target.startsWith("http") ? overHttp() : overStdio();
let lastId = 0;
const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, response) =>
  whole(incoming, (message) => {
    const { id } = message;
    message.id = ++lastId;
    forward(message, (answer) => {
      answer.id = id;
      const text = JSON.stringify(answer);
      response
        .writeHead(200, { "content-type": "application/json", "content-length": Buffer.byteLength(text) })
        .end(text);
    });
  }),
);
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
