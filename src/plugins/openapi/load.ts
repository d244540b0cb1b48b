// Gets a document from its file or URL, and has it read in another process, so that no call waits meanwhile.
// A thread would not do: the reader sets V8's flags, which hold for a whole process, and it may run out of memory.

import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { LRUCache } from "lru-cache";
import { configuredHeaders } from "../../http/request.ts";
import { Cancellation } from "../../lib/async.ts";
import { hedged } from "../../lib/backoff.ts";
import { formatSize } from "../../lib/format.ts";
import { Limiter } from "../../lib/limiter.ts";
import { JobPool, OutOfMemory, startProcess } from "../../lib/workers.ts";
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

function cancelledBy(signal: AbortSignal): Cancellation {
  signal.throwIfAborted();
  const cancellation = new Cancellation();
  signal.addEventListener("abort", () => cancellation.cancel());
  return cancellation;
}

async function checkFile(document: URL): Promise<void> {
  const missing = new GatewayError("unavailable", "there is no such file", { reason: "file_unreadable" });
  const stats = await stat(document).catch((error) => Promise.reject(error.code === "ENOENT" ? missing : error));
  if (!stats.isFile()) throw new Error("it is not a file");
  if (stats.size > MAX_DOCUMENT_BYTES) throw new Error(TOO_LARGE);
}

async function download(url: URL, hasUrl: boolean, client: ApiClient, signal: AbortSignal): Promise<ApiResponse> {
  const bounds = { maxBytes: MAX_DOCUMENT_BYTES, tooLarge: () => new GatewayError("limit", TOO_LARGE) };
  const request = { method: "GET", url, headers: configuredHeaders(url, { accept: ACCEPT }) };
  const get = (isAnonymous: boolean): Promise<ApiResponse> =>
    hedged((attempt) => {
      const controller = new AbortController();
      attempt.onCancel(() => controller.abort(signal.reason));
      return client.send({ ...request, isAnonymous }, bounds, controller.signal, url.origin);
    }, cancelledBy(signal));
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

/** Nearly all that a reader makes lives until it ends, so a large young generation saves copying it again and again. */
const HEAP_FLAGS = ["--max-old-space-size=1024", "--min-semi-space-size=128", "--max-semi-space-size=128"];
/** Each holds a whole document, so they are few. With two, one slow document holds up no other. */
const MAX_READERS = 2;
/** A waiting document gets its turn only once the last one's files are stamped, and the reader must last until then. */
const IDLE_MS = 5000;

const turns = new Limiter(MAX_READERS, 0);
const readers = new JobPool<DocumentSource, ReaderAnswer>(() => {
  // The reader needs neither preloaded modules nor certificates, and both would slow its start.
  const env = { ...process.env, NODE_OPTIONS: undefined, NODE_EXTRA_CA_CERTS: undefined };
  return startProcess("openapi-reader", HEAP_FLAGS, env);
}, IDLE_MS);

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

/** Waits while all the readers are busy. */
async function readInChild(source: DocumentSource, signal: AbortSignal): Promise<Api> {
  const cancellation = cancelledBy(signal);
  if (!(await turns.acquire(source.location, 1, Infinity, cancellation))) throw signal.reason;
  try {
    const { bytes, ...settings } = source;
    const key = createHash("sha256")
      .update(JSON.stringify(settings))
      .update(bytes ?? "")
      .digest("hex");
    const [known, startedAt] = [lastRead.get(key), Date.now()];
    const api = known?.api.deref();
    if (api && known?.stamps === (await stampsOf(source, api, startedAt))) return api;
    const answer = await readers.run(source, cancellation);
    if ("failure" in answer) throw new Error(answer.failure);
    const stamps = await stampsOf(source, answer.api, startedAt);
    if (stamps !== undefined) lastRead.set(key, { api: new WeakRef(answer.api), stamps });
    return answer.api;
  } catch (error) {
    signal.throwIfAborted();
    throw error instanceof OutOfMemory ? new Error("it needs more than 1GB of memory") : error;
  } finally {
    turns.release(source.location);
    // A document that waited has taken the turn by now. If none did, the readers' heaps are freed at once.
    if (turns.free === MAX_READERS) readers.close();
  }
}
