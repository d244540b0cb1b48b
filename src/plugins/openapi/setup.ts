// A REST API as a server: its document's operations are its tools.

import { randomUUID } from "node:crypto";
import { type Stats, unwatchFile, watchFile } from "node:fs";
import { setTimeout as nextTurn } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { statusFailure } from "../../http/request.ts";
import { Deadline } from "../../lib/async.ts";
import { formatDuration } from "../../lib/format.ts";
import { Reservation } from "../../lib/limiter.ts";
import { heapFor, TINY_BYTES } from "../../lib/memory.ts";
import type { Backend, BackendContext, Call, Reply, Setup, Target } from "../../plugin.ts";
import { NO_ROOM, replyBounds } from "../../protocol/bounds.ts";
import type { Definition } from "../../protocol/definitions.ts";
import { cancelledError, GatewayError, messageOf } from "../../protocol/errors.ts";
import { Json, members } from "../../protocol/json.ts";
import { createListing, listWeight, NO_LISTS, reserveList } from "../../protocol/lists.ts";
import { resultReply } from "../../protocol/messages.ts";
import { resultOf, textBlock } from "../../protocol/results.ts";
import { type Api, isRead, type Operation, type Tool } from "./api.ts";
import { ApiClient, type ApiResponse } from "./client.ts";
import type { ApiLaunch } from "./index.ts";
import { loadApi } from "./load.ts";
import { type ApiRequest, ArgumentError, buildRequest } from "./request.ts";
import { toResult } from "./result.ts";

const POLL_MS = 250;
const MAX_REPORTED = 100;

export const setup: Setup = (gateway) => {
  gateway.hook("backend", (next) => async (context, cancellation) => {
    const { launch } = context.settings();
    if (launch.kind !== "openapi") return next(context, cancellation);
    const backend = new ApiBackend(launch, context);
    cancellation.onCancel(() => backend.close());
    try {
      await backend.load();
    } catch (error) {
      await backend.close();
      throw error;
    }
    return backend;
  });
};

/** A request is held as a URL, as its text, and as what is written to the socket. */
const REQUEST_COPIES = 3;

/** The call's own size is counted already. This reserves what encoding has added to it, for as long as it is in flight. */
function reserveGrowth({ url, headers, payload }: ApiRequest, argumentsLength: number, owner: string): Reservation {
  const size = url.href.length + Object.values(headers).join().length;
  const weight = size * REQUEST_COPIES + (payload?.bytes.length ?? 0) - argumentsLength;
  const reservation = new Reservation(heapFor(weight), `requests of ${owner}`);
  if (weight > TINY_BYTES && !reservation.grow(weight)) throw new GatewayError("limit", `the request ${NO_ROOM}`);
  return reservation;
}

class ApiBackend implements Backend {
  #isClosed = false;
  #launch: ApiLaunch;
  #context: BackendContext;
  #client: ApiClient;
  /** `read` is held so that other callers' backends can share it, as load.ts keeps it only weakly. */
  #api: { read: Api; operations: Map<string, Operation>; servers: Servers } | undefined;
  /** The loads and calls that `close` must end. */
  #inFlight = new Set<AbortController>();
  #watched = new Set<string>();
  #loads = 0;
  #bufferOwner = randomUUID();

  constructor(launch: ApiLaunch, context: BackendContext) {
    this.#launch = launch;
    this.#context = context;
    this.#client = new ApiClient(launch, context.env, context.openTokens);
    if (launch.document.startsWith("file:")) this.#watch(fileURLToPath(launch.document));
  }

  /** Reads the document, and lists its operations. */
  async load(): Promise<void> {
    const { settings, limits, log, publish } = this.#context;
    const serial = ++this.#loads;
    const { startTimeout } = settings();
    const late = `it took longer than startTimeout (${formatDuration(startTimeout)})`;
    const { api, location } = await this.#bounded(startTimeout, late, (signal) =>
      loadApi(this.#launch, this.#client, limits().nesting, signal),
    );
    const servers = chooseServers(this.#launch, api.server, location);
    // For a large API, receiving the tools, digesting them and publishing them each take long. Calls pass in between.
    await nextTurn();
    const tools = api.tools.map(defineTool);
    const weight = tools.reduce((sum, { json }) => sum + listWeight(json.text, 1), 0);
    reserveList(settings().name, "tools", tools, weight);
    const listing = createListing({ era: "modern", capabilities: { tools: {} } }, { ...NO_LISTS, tools });
    await nextTurn();
    // A later load may have overtaken this one.
    if (this.#isClosed || (serial !== this.#loads && this.#api)) return;
    for (const file of api.files) this.#watch(file);
    for (const why of api.skipped.slice(0, MAX_REPORTED)) log.warn(`skipped ${why}`);
    if (api.skipped.length > MAX_REPORTED) log.warn(`skipped ${api.skipped.length - MAX_REPORTED} more operations`);
    this.#api = { read: api, operations: new Map(api.tools.map(({ name, operation }) => [name, operation])), servers };
    this.#client.options.origin = servers.origin;
    publish(listing);
  }

  async call(call: Call, { tool }: Target): Promise<Reply> {
    const operation = tool && this.#api?.operations.get(tool.definition.id);
    if (!operation || !this.#api) throw new GatewayError("unknown_method", `Method not found: ${call.method}`);
    try {
      return await this.#request(call, operation, this.#api.servers.of(operation));
    } catch (error) {
      if (error instanceof ArgumentError) {
        const failure = new GatewayError("refused", error.message, { unquoted: "its arguments do not fit" });
        return { ...resultReply(resultOf([textBlock(error.message)], true)), failure };
      }
      const { code, message, details } = GatewayError.from(error);
      throw new GatewayError(code === "internal" ? "unavailable" : code, this.#client.query.mask(message), details);
    }
  }

  close(): Promise<void> {
    this.#isClosed = true;
    for (const file of this.#watched) unwatchFile(file, this.#changed);
    for (const request of this.#inFlight) request.abort(new GatewayError("unavailable", "it was stopped"));
    return this.#client.close();
  }

  async #request(call: Call, operation: Operation, server: URL): Promise<Reply> {
    const text = call.params.members.get("arguments") ?? "{}";
    if (!text.startsWith("{") && text !== "null") throw new ArgumentError("The arguments must be an object");
    const given = members(text === "null" ? "{}" : text);
    const request = buildRequest(operation, given, server, this.#client.configured);
    const limits = this.#context.limits();
    const timeout = Math.min(this.#context.settings().timeout, limits.callDuration);
    const bounds = replyBounds(limits.resultSize, this.#bufferOwner);
    const late = `it did not answer within its timeout (${formatDuration(timeout)})`;
    const reservation = reserveGrowth(request, Buffer.byteLength(text), call.caller.principal.id);
    const send = (signal: AbortSignal): Promise<ApiResponse> => this.#client.send(request, bounds, signal);
    const response = await this.#bounded(timeout, late, send, call).finally(() => reservation.release());
    const result = toResult(operation.method, response, this.#client.query);
    // These count against the server's health. Any other status is the operation's own answer.
    const isFault = response.status === 401 || response.status >= 500;
    return { ...resultReply(result), fault: isFault ? statusFailure(response.status) : undefined };
  }

  /** Runs `work` until `ms` pass, the call is cancelled or the backend is closed. */
  async #bounded<T>(ms: number, late: string, work: (signal: AbortSignal) => Promise<T>, call?: Call): Promise<T> {
    const controller = new AbortController();
    const deadline = new Deadline(ms, () => controller.abort(new GatewayError("timeout", late)));
    this.#inFlight.add(controller);
    call?.cancellation.onCancel(() => controller.abort(cancelledError()));
    try {
      return await work(controller.signal);
    } finally {
      deadline.clear();
      this.#inFlight.delete(controller);
    }
  }

  #watch(file: string): void {
    if (!this.#watched.has(file)) watchFile(file, { interval: POLL_MS, persistent: false }, this.#changed);
    this.#watched.add(file);
  }

  #changed = (now: Stats, before: Stats): void => {
    // `watchFile` calls this at once for a missing file, which is no change.
    if (now.ino === 0 && before.ino === 0) return;
    this.load().then(this.#context.dataChanged, (error) => {
      if (!this.#isClosed) this.#context.log.error(`${messageOf(error)} (its tools are unchanged)`);
    });
  };
}

/** Where an API's requests go. */
interface Servers {
  /** The origin that gets the credentials. */
  origin: string;
  of(operation: Operation): URL;
}

function resolve(server: string, base: URL): URL {
  const url = !/[{}]/.test(server) && URL.canParse(server, base.href) ? new URL(server, base) : undefined;
  if (url?.protocol === "https:" || url?.protocol === "http:") return url;
  const why = server === "/" ? "names no server" : `names the server ${server}, which is not a whole address`;
  throw new GatewayError("unavailable", `its document ${why}; set \`url\` to the API's address`);
}

/** `first` is the document's first server, and `location` is where the document came from. */
function chooseServers({ url, hasUrl }: ApiLaunch, first: string, location: URL): Servers {
  if (hasUrl) {
    const configured = new URL(url);
    return { origin: configured.origin, of: () => configured };
  }
  const main = resolve(first, location);
  const isLocal = location.protocol === "file:";
  // Otherwise whoever can change the document could send the credentials anywhere.
  if (!isLocal && main.origin !== location.origin) {
    const why = `its document names a server at another origin; to use that, set \`url: ${main.origin}${main.pathname}\``;
    throw new GatewayError("unavailable", why);
  }
  return { origin: main.origin, of: ({ server }) => (server ? resolve(server, isLocal ? main : location) : main) };
}

/** The gateway wrote this text itself, so it skips `define`'s checks, which would take as long as reading the document did. */
const defineTool = ({ name, definition, returns, operation }: Tool): Definition => ({
  id: name,
  json: new Json(definition),
  readOnly: isRead(operation.method),
  returns,
  jsonArgument: operation.body?.kind === "json" ? "body" : undefined,
});
