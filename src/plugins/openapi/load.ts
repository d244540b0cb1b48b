// Gets a document from its file or URL, and has it read in another process, so that no call waits meanwhile.
// A worker thread would not do: V8's flags hold for a whole process, and a thread that runs out of memory can end it.

import { type ChildProcess, fork } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { LRUCache } from "lru-cache";
import { configuredHeaders } from "../../http/request.ts";
import { Cancellation } from "../../lib/async.ts";
import { hedged } from "../../lib/backoff.ts";
import { formatSize } from "../../lib/format.ts";
import { Limiter } from "../../lib/limiter.ts";
import { programFile } from "../../lib/product.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { type Api, MAX_DOCUMENT_BYTES } from "./api.ts";
import type { ApiClient, ApiResponse } from "./client.ts";
import type { DocumentSource, ReaderAnswer } from "./document/reader.ts";
import type { ApiLaunch } from "./index.ts";

const TOO_LARGE = `it is larger than ${formatSize(MAX_DOCUMENT_BYTES)}`;
/** The coarsest step of a file system's times. */
const FILE_CLOCK_MS = 2000;
const ACCEPT = "application/json, application/yaml, */*;q=0.5";

/** A URL's login and query may be secret. */
const nameOf = (document: URL): string =>
  document.protocol === "file:" ? fileURLToPath(document) : document.origin + document.pathname;

async function checkFile(document: URL): Promise<void> {
  const missing = new GatewayError("unavailable", "there is no such file", { reason: "file_unreadable" });
  const stats = await stat(document).catch((error) => Promise.reject(error.code === "ENOENT" ? missing : error));
  if (!stats.isFile()) throw new Error("it is not a file");
  if (stats.size > MAX_DOCUMENT_BYTES) throw new Error(TOO_LARGE);
}

async function download(url: URL, hasUrl: boolean, client: ApiClient, signal: AbortSignal): Promise<ApiResponse> {
  const bounds = { maxBytes: MAX_DOCUMENT_BYTES, tooLarge: () => new GatewayError("limit", TOO_LARGE) };
  const request = { method: "GET", url, headers: configuredHeaders(url, { accept: ACCEPT }) };
  const cancellation = new Cancellation();
  signal.addEventListener("abort", () => cancellation.cancel());
  const get = (isAnonymous: boolean): Promise<ApiResponse> =>
    hedged((attempt) => {
      const controller = new AbortController();
      attempt.onCancel(() => controller.abort(signal.reason));
      return client.send({ ...request, isAnonymous }, bounds, controller.signal, url.origin);
    }, cancellation);
  // Without `url`, only the document can show that its origin is the API's. So credentials go only if it is refused.
  let response = await get(!hasUrl);
  if (!hasUrl && [401, 403, 404].includes(response.status)) response = await get(false);
  const { status } = response;
  if (status < 300) return response;
  throw new GatewayError("unavailable", `it answered HTTP ${status}`, { httpStatus: status });
}

/** Gives the document's API, and the URL that its relative servers start from. */
export async function loadApi(
  launch: ApiLaunch,
  client: ApiClient,
  nesting: number,
  signal: AbortSignal,
): Promise<{ api: Api; location: URL }> {
  const document = new URL(launch.document);
  try {
    const fetched = document.protocol === "file:" ? undefined : await download(document, launch.hasUrl, client, signal);
    const location = fetched?.url.origin === document.origin ? fetched.url : document;
    if (!fetched) await checkFile(document);
    const source = { bytes: fetched?.body, location: location.href, configured: client.configured, nesting };
    return { api: await readInChild(source, signal), location };
  } catch (cause) {
    const { details } = GatewayError.from(cause);
    throw new GatewayError("unavailable", `cannot read ${nameOf(document)}: ${messageOf(cause)}`, details);
  }
}

const READER = programFile("openapi-reader");
/** Nearly all that a reader makes lives until it ends, so a large young generation saves copying it again and again. */
const HEAP_FLAGS = ["--max-old-space-size=1024", "--min-semi-space-size=128", "--max-semi-space-size=128"];
/** Each holds a whole document, so they are few. With two, one slow document holds up no other. */
const readers = new Limiter(2, 0);

/** Readers that have answered, in case another document waits. */
const idle = new Set<ChildProcess>();

/** Each caller may have a backend of their own. Those share one reading of a document, for as long as one holds it. */
const lastRead = new LRUCache<string, { api: WeakRef<Api>; stamps: string }>({ max: 256 });

/** A text that changes when a local document's files do. Gives nothing if one may have changed during its reading. */
async function stampsOf(
  { bytes, location }: DocumentSource,
  { files }: Api,
  readAt: number,
): Promise<string | undefined> {
  const paths = bytes ? [] : [fileURLToPath(location), ...files];
  const all = await Promise.all(paths.map((path) => stat(path).catch(() => undefined)));
  if (all.some((one) => !one || one.ctimeMs > readAt - FILE_CLOCK_MS)) return undefined;
  return all.map((one) => `${one?.ino} ${one?.size} ${one?.ctimeMs}`).join();
}

function takeReader(): ChildProcess {
  const [reader] = idle;
  if (reader && idle.delete(reader)) return reader;
  // The reader needs neither preloaded modules nor certificates, and both would slow its start.
  const env = { ...process.env, NODE_OPTIONS: undefined, NODE_EXTRA_CA_CERTS: undefined };
  // An error after its read was given up must not end the gateway.
  return fork(READER, { execArgv: HEAP_FLAGS, env, serialization: "advanced", stdio: "ignore" }).on("error", () => {});
}

/** Reads a document in another process, so that no call waits meanwhile. It waits while all the readers are busy. */
async function readInChild(source: DocumentSource, signal: AbortSignal): Promise<Api> {
  signal.throwIfAborted();
  const aborted = new Cancellation();
  signal.addEventListener("abort", () => aborted.cancel());
  if (!(await readers.acquire(source.location, 1, Infinity, aborted))) throw signal.reason;
  const answered = new AbortController();
  const until = { signal: AbortSignal.any([signal, answered.signal]) };
  let reader: ChildProcess | undefined;
  try {
    const { bytes, ...settings } = source;
    const key = createHash("sha256")
      .update(JSON.stringify(settings))
      .update(bytes ?? "")
      .digest("hex");
    const [known, startedAt] = [lastRead.get(key), Date.now()];
    const api = known?.api.deref();
    if (api && known?.stamps === (await stampsOf(source, api, startedAt))) return api;
    reader = takeReader();
    const ended = once(reader, "exit", until).then(([code, cause]) => {
      throw new Error(cause === "SIGABRT" ? "it needs more than 1GB of memory" : `its reader ended (${cause ?? code})`);
    });
    // A reader that could not start, or has ended, says so by an event.
    if (reader.connected) reader.send(source, () => {});
    const [answer]: ReaderAnswer[] = await Promise.race([once(reader, "message", until), ended]);
    if (!answer || "failure" in answer) throw new Error(answer?.failure);
    const stamps = await stampsOf(source, answer.api, startedAt);
    if (stamps !== undefined) lastRead.set(key, { api: new WeakRef(answer.api), stamps });
    idle.add(reader);
    return answer.api;
  } catch (error) {
    reader?.kill("SIGKILL");
    throw signal.aborted ? signal.reason : error;
  } finally {
    answered.abort();
    readers.release(source.location);
    // A read that waited has taken the reader by then.
    setImmediate(() => reader && idle.delete(reader) && reader.kill("SIGKILL"));
  }
}
