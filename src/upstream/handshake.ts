import { PRODUCT } from "../product.ts";
import { waitFor } from "../protocol/cancellation.ts";
import { type Era, LATEST_LEGACY_VERSION, LEGACY_VERSIONS, MODERN_VERSION } from "../protocol/eras.ts";
import { GatewayError } from "../protocol/errors.ts";
import { isObject, Json, type JsonObject } from "../protocol/json.ts";
import type { Answer } from "../protocol/messages.ts";
import { type Connection, OWN_CAPABILITIES } from "./connection.ts";

/** What a server says of itself when the connection opens. */
export interface Greeting {
  era: Era;
  capabilities: JsonObject;
  instructions?: string;
}

/** How long `server/discover` may go unanswered before `initialize` follows it. */
const PROBE_SILENCE_MS = 1000;

function greeting(era: Era, { capabilities, instructions }: JsonObject): Greeting {
  return {
    era,
    capabilities: isObject(capabilities) ? capabilities : {},
    instructions: typeof instructions === "string" ? instructions : undefined,
  };
}

/** An opening request is never cancelled; whoever opens the connection bounds the wait. */
async function open(connection: Connection, era: Era, method: string, params: Json): Promise<JsonObject> {
  connection.era = era;
  const { kind, body }: Answer = await connection.request(method, params, Infinity);
  if (kind === "error") throw new GatewayError("unavailable", `it refused ${method}: ${String(body.value.message)}`);
  return body.value;
}

async function discover(connection: Connection): Promise<Greeting> {
  const result = await open(connection, "modern", "server/discover", Json.empty);
  const { supportedVersions: versions } = result;
  if (Array.isArray(versions) && versions.includes(MODERN_VERSION)) return greeting("modern", result);
  throw new GatewayError("unavailable", `it does not speak protocol version ${MODERN_VERSION}`);
}

async function initialize(connection: Connection, offersRoots: boolean): Promise<Greeting> {
  const capabilities = { ...OWN_CAPABILITIES, roots: offersRoots ? { listChanged: true } : undefined };
  const params = Json.of({ protocolVersion: LATEST_LEGACY_VERSION, capabilities, clientInfo: PRODUCT });
  const result = await open(connection, "legacy", "initialize", params);
  const version = String(result.protocolVersion ?? LATEST_LEGACY_VERSION);
  // 2024-10-07 was the draft of 2024-11-05, and a few servers still name it.
  if (![...LEGACY_VERSIONS, "2024-10-07"].includes(version)) {
    throw new GatewayError("unavailable", `it speaks protocol version ${version}, which the gateway does not`);
  }
  connection.transport.negotiated?.(version);
  return greeting("legacy", result);
}

/**
 * Opens a connection in the given era, or else in the one that the server turns out to speak.
 * Gives nothing if the server speaks the modern era but this connection no longer can.
 */
export async function handshake(
  connection: Connection,
  era: Era | undefined,
  offersRoots: boolean,
): Promise<Greeting | undefined> {
  if (era) return era === "modern" ? discover(connection) : initialize(connection, offersRoots);
  let early: Greeting | undefined;
  const probe = discover(connection).then((found) => (early = found));
  await waitFor(probe, PROBE_SILENCE_MS);
  if (early) return early;

  const fallback = initialize(connection, offersRoots);
  const first = await Promise.any([probe, fallback]).catch(() => fallback);
  if (first.era === "legacy") return first;
  // A server that was only slow to start now reads `initialize` as well, and may switch to the legacy era for good.
  let switched = false;
  await waitFor(
    fallback.then(() => (switched = true)),
    PROBE_SILENCE_MS,
  );
  return switched ? discover(connection).catch(() => undefined) : first;
}
