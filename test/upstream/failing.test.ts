import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";

test("a REST API is failed from a 401 or 5xx until a call succeeds, which neither a 404 nor a restart changes", async () => {
  const lab = new Lab();
  let status = 200;
  const api = createServer((_, response) => response.writeHead(status).end("{}"));
  await once(api.listen(0, "127.0.0.1"), "listening");
  lab.defer(() => api.close().closeAllConnections());
  const paths = { "/notes": { get: { operationId: "list", responses: { 200: { description: "The notes" } } } } };
  const openapi = lab.write({ openapi: "3.0.0", info: { title: "Notes", version: "1" }, paths }, "api.json");
  const started = await lab.start({ servers: { notes: { openapi, url: `http://127.0.0.1:${api.address().port}` } } });
  const host = await started.host("modern");
  const states = [];
  for (status of [404, 401, 404, 200, 503, 200]) {
    await host.call("notes__list");
    states.push((await started.server("notes")).state);
  }
  expect(states).toEqual(["ready", "failed", "failed", "ready", "failed", "ready"]);
  expect(started.log()).toContain("it answered HTTP 503");

  status = 500;
  await host.call("notes__list");
  await started.restart("notes");
  await until(async () => (await started.server("notes")).running === 1);
  expect((await started.server("notes")).state).toBe("failed");
});
