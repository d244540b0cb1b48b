import { GatewayError } from "../../protocol/errors.ts";
import { errorAnswer, type Message, type Response, responseText } from "../../protocol/messages.ts";
import type { Outlet } from "../exchange.ts";
import { memoryOwner } from "../intake.ts";
import { gatherReplies } from "./gather.ts";
import type { LegacySession } from "./session.ts";

/** JSON-RPC batches were removed in 2025-06-18. */
const BATCH_VERSIONS = ["2025-03-26", "2024-11-05"];

export const batchRefusal = (session: LegacySession | undefined): GatewayError | undefined =>
  session && BATCH_VERSIONS.includes(session.version)
    ? undefined
    : new GatewayError("invalid_request", "Invalid request: batches need a session of protocol version 2025-03-26");

async function serveMessage(session: LegacySession, message: Message, send: Outlet): Promise<Response | undefined> {
  if (message.kind === "invalid") return { id: message.id, ...errorAnswer(message.error) };
  if (message.kind !== "request") return void session.accept(message);
  const reply = await session.serve(message, send);
  return reply && { id: message.id, kind: reply.kind, body: reply.body };
}

/** Serves a legacy host's message or batch, and gives the text to answer with, if any. */
export async function serveMessages(
  session: LegacySession,
  input: Message | Message[],
  send: Outlet,
): Promise<string | undefined> {
  if (!Array.isArray(input)) {
    const response = await serveMessage(session, input, send);
    return response && responseText(response.id, response);
  }
  const refusal = batchRefusal(session);
  if (refusal) return responseText("null", errorAnswer(refusal));
  const replies = input.map((message) => serveMessage(session, inBatch(message), send));
  const answers = await gatherReplies(replies, memoryOwner(session.caller.principal, session.id));
  const texts = answers.filter((text) => text !== undefined);
  return texts.length > 0 ? `[${texts.join(",")}]` : undefined;
}

function inBatch(message: Message): Message {
  if (message.kind !== "request" || message.method !== "initialize") return message;
  return {
    kind: "invalid",
    id: message.id,
    error: new GatewayError("invalid_request", "Invalid request: initialize cannot be batched"),
  };
}
