import { describe, expect, test } from "vitest";
import { ERAS, Lab, PAIRINGS } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

describe.each(ERAS)("a %s server", (era) => {
  const transports = era === "legacy" ? ["http", "sse", "ws"] : ["http", "ws"];

  test("is reached by hosts of both eras on every transport, which is detected", async () => {
    const lab = new Lab();
    const servers = { stdio: lab.puppet("stdio", { era }) };
    for (const transport of transports)
      servers[transport] = { url: (await lab.remotePuppet(transport, { era, transport })).url };
    const gateway = await lab.start({ servers });
    for (const hostEra of ERAS) {
      const host = await gateway.host(hostEra);
      expect(await host.names()).toEqual(Object.keys(servers).flatMap((name) => [`${name}__act`, `${name}__look`]));
      for (const server of Object.keys(servers)) {
        expect(report(await host.call(`${server}__act`, { n: 1 }))).toMatchObject({
          server,
          name: "act",
          args: { n: 1 },
        });
      }
    }
  });
});

describe.each(PAIRINGS)("a $host host and a $server server", ({ host: hostEra, server: era }) => {
  test("exchange arguments, results, errors and trace context as their original text", async () => {
    const lab = new Lab();
    const host = await (await lab.start({ servers: { a: lab.puppet("a", { era }) } })).host(hostEra);

    const written = '{"big":123456789012345678901,\r\n"price":1.50,"e":"\\u00e9\u2028"}';
    await host.call(
      "a__act",
      { x: 0 },
      { meta: { traceparent: "00-ab-cd-01" }, edit: (text) => text.replace('{"x":0}', written) },
    );
    const [{ text, params }] = lab.received("a", "tools/call");
    expect(text).toContain(written.replace("\r\n", "  "));
    expect(params._meta.traceparent).toBe("00-ab-cd-01");

    const members = '"content":[{"type":"scent","strength":2.50}],"structuredContent":{"n":1e400},"novel":[-0.0]';
    const answered = await host.call("a__act", { steps: [{ raw: `"result":{${members}}` }] });
    expect(answered.text).toContain(members);
    expect(answered.result.resultType).toBe(hostEra === "modern" ? "complete" : undefined);

    if (era === "modern" && hostEra === "legacy") {
      const type = '"resultType":"complete"';
      for (const typed of [`${type},${members}`, `${members},${type}`, `${type},"ttlMs":5,${members}`]) {
        const { text: stripped } = await host.call("a__act", { steps: [{ raw: `"result":{${typed}}` }] });
        expect(stripped).toContain(`"result":{${members}}}`);
      }
    }

    const error = '"error":{"code":77,"message":"no","data":{"id":18446744073709551615}}';
    expect((await host.call("a__act", { steps: [{ raw: error }] })).text).toContain(error);

    const bigId = await host.call("a__act", {}, { edit: (body) => body.replace(/"id":\d+/, '"id":9007199254740993') });
    expect(bigId.text).toContain('"id":9007199254740993');
  });
});
