// Gets a document from its file or URL, and has a worker read it, so that no call waits meanwhile.
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { formatSize } from "../../config/units.ts";
import { PACKAGE_ROOT } from "../../product.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { type Api, MOST_DOCUMENT_BYTES } from "./api.ts";
import { type ApiClient, type ApiResponse, basicLogin } from "./client.ts";
import type { DocumentSource } from "./document/read-api.ts";

// The command is bundled, so this file's own place says nothing of the worker's.
const WORKER = join(PACKAGE_ROOT, "dist", "src", "upstream", "openapi", "document", "worker.js");
const WORKER_HEAP_MB = 1024;
const TOO_LARGE = `it is larger than ${formatSize(MOST_DOCUMENT_BYTES)}`;
const ACCEPT = "application/json, application/yaml, */*;q=0.5";

/** By document. Many callers' instances may start at once, and their workers would each hold a copy. */
const turns = new Map<string, Promise<unknown>>();

function inTurn<T>(key: string, work: () => Promise<T>): Promise<T> {
  const turn = (turns.get(key) ?? Promise.resolve()).then(work, work);
  turns.set(key, turn);
  return turn.finally(() => turns.get(key) === turn && turns.delete(key));
}

/** A URL's login and query may be secret. */
export const nameOf = (document: URL): string =>
  document.protocol === "file:" ? fileURLToPath(document) : document.origin + document.pathname;

async function readLocal(document: URL): Promise<Buffer> {
  const stats = await stat(document).catch((error) => {
    throw error.code === "ENOENT"
      ? new GatewayError("unavailable", "there is no such file", { reason: "file_unreadable" })
      : error;
  });
  if (!stats.isFile()) throw new Error("it is not a file");
  if (stats.size > MOST_DOCUMENT_BYTES) throw new Error(TOO_LARGE);
  return readFile(document);
}

async function download(url: URL, hasUrl: boolean, client: ApiClient, signal: AbortSignal): Promise<ApiResponse> {
  const bounds = { mostBytes: MOST_DOCUMENT_BYTES, signal, tooLarge: () => new GatewayError("limit", TOO_LARGE) };
  const get = (isAnonymous: boolean): Promise<ApiResponse> =>
    client.send(
      { method: "GET", url, headers: { accept: ACCEPT, ...basicLogin(url) }, isAnonymous },
      bounds,
      url.origin,
    );
  // Without `url`, only the document can show that its origin is the API's. So credentials go only if it is refused.
  let response = await get(!hasUrl);
  if (!hasUrl && [401, 403, 404].includes(response.status)) response = await get(false);
  const { status } = response;
  if (status < 300) return response;
  throw new GatewayError("unavailable", `it answered HTTP ${status}`, { httpStatus: status });
}

function readInWorker(source: DocumentSource, signal: AbortSignal): Promise<Api> {
  signal.throwIfAborted();
  const { buffer, byteLength } = source.bytes;
  const worker = new Worker(WORKER, {
    workerData: source,
    // A small buffer shares its memory with others, and is copied instead.
    transferList: buffer instanceof ArrayBuffer && buffer.byteLength === byteLength ? [buffer] : [],
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: WORKER_HEAP_MB },
  });
  const stop = (): void => void worker.terminate();
  signal.addEventListener("abort", stop);
  return new Promise<Api>((resolve, reject) => {
    worker.on("message", resolve).on("error", reject);
    worker.on("exit", () => reject(signal.reason));
  }).finally(() => signal.removeEventListener("abort", stop));
}

/** Gives the document's API, and the URL that its relative servers start from. */
export async function loadApi(
  document: URL,
  hasUrl: boolean,
  client: ApiClient,
  signal: AbortSignal,
): Promise<{ api: Api; location: URL }> {
  try {
    const fetched = document.protocol === "file:" ? undefined : await download(document, hasUrl, client, signal);
    const location = fetched?.url.origin === document.origin ? fetched.url : document;
    const api = await inTurn(document.href, async () => {
      const bytes = fetched?.body ?? (await readLocal(document));
      return readInWorker({ bytes, location: location.href, configured: client.configured }, signal);
    });
    return { api, location };
  } catch (cause) {
    const { details } = GatewayError.from(cause);
    throw new GatewayError("unavailable", `cannot read ${nameOf(document)}: ${messageOf(cause)}`, details);
  }
}
