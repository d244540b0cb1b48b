import type { RemoteLaunch } from "../../config/servers.ts";
import { behindTlsProxy } from "../../http/interceptors.ts";
import type { ResponseHandler } from "../../http/request.ts";
import { joined } from "../../lib/outbox.ts";
import { GatewayError, type Reason } from "../../protocol/errors.ts";
import { isEventStream, readEvents } from "./event-stream.ts";
import { lostSession, mayWrite, RemoteClient } from "./remote.ts";
import type { Outgoing, Transport, TransportEvents, TransportOptions } from "./transport.ts";

/** The HTTP+SSE transport of 2024-11-05: one stream from the server, whose first event says where to post. */
export function sseTransport(launch: RemoteLaunch, options: TransportOptions, events: TransportEvents): Transport {
  const client = new RemoteClient(launch, options);
  const lose = (why: string, reason?: Reason): void =>
    events.lost(new GatewayError("unavailable", why, { reason, delivery: "unknown" }));

  const endpoint = new Promise<URL>((resolve) => {
    const announced = (data: string): void => {
      const named = URL.parse(data, client.url.href);
      const url = named && behindTlsProxy(client.url, named);
      const why = `its endpoint event names another origin, ${url?.origin}, which must not get its credentials`;
      if (url?.origin === client.url.origin) resolve(url);
      else lose(why, "other_origin");
    };
    const start: ResponseHandler["start"] = (status, headers) => {
      if (status !== 200) return client.readText((body) => events.lost(client.failure(status, body)));
      if (!isEventStream(headers["content-type"])) lose("its response is not an event stream", "wrong_transport");
      return readEvents(client.bounds(), {
        event({ event = "message", data }) {
          if (event === "endpoint") announced(String(data));
          else if (event === "message") events.message(data);
        },
        end: () => lose("it closed its event stream", "wrong_transport"),
      });
    };
    const headers = { accept: "text/event-stream" };
    client.request({ method: "GET", headers, isStream: true }, { start, error: events.lost });
  });

  const post = (url: URL, { text, id, method }: Outgoing): Promise<void> =>
    new Promise((delivered) => {
      const finish = (error?: GatewayError): void => {
        if (error && id !== undefined) events.failed(id, error);
        delivered();
      };
      const start: ResponseHandler["start"] = (status) =>
        client.readText((body) => {
          if (status < 300) return finish();
          const lost = method !== "initialize" && lostSession(status, body, true);
          finish(lost || client.failure(status, body));
          // The other calls in flight fail too, but as calls that may have run.
          if (lost) lose(lost.ownSentence);
        });
      const headers = { "content-type": "application/json" };
      const kind = { mayWrite: mayWrite(method), isBackground: id === undefined, isSessionUrl: true };
      client.request({ method: "POST", url, headers, body: joined(text), ...kind }, { start, error: finish });
    });

  return {
    streamPerRequest: false,
    send: (message) => endpoint.then((url) => post(url, message)),
    close: () => client.close(),
  };
}
