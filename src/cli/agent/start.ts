import type { Client } from "@modelcontextprotocol/client";
import { Conversation } from "../../agent/conversation.ts";
import { resolveEndpoint } from "../../agent/endpoint.ts";
import type { AgentSettings } from "../../config/agent.ts";
import { printable } from "../terminal/printable.ts";
import { Session } from "./session.ts";

interface Context {
  settings: AgentSettings;
  env: Record<string, string | undefined>;
  connect: () => Promise<{ client: Client; close: () => Promise<void> }>;
}

/** `switchboard agent [QUESTION]`: answers once, or chats. Resolves to the exit code. */
export async function startAgent(
  question: string | undefined,
  options: { model?: string; yes?: boolean; json?: boolean },
  context: Context,
): Promise<number> {
  if (question?.trim() === "") throw new Error("The question is empty: give one, or leave it out to chat.");
  const settings = { ...context.settings, model: options.model || context.settings.model };
  const endpoint = resolveEndpoint(settings, context.env);
  // Brings in `openai`, which no other command should wait for.
  const { Model } = await import("../../agent/model.ts");
  const model = new Model(endpoint, settings);
  const { client, close } = await context.connect();
  try {
    const session = new Session(new Conversation(client, model, settings), options);
    // The gateway sends no other request to a client that declares only approvals.
    client.fallbackRequestHandler = ({ params }, { mcpReq }) => session.answerRule(params, mcpReq.signal);
    return await session.run(question);
  } catch (error) {
    // The message may quote the model's API or the gateway.
    throw error instanceof Error ? new Error(printable(error.message), { cause: error }) : error;
  } finally {
    await Promise.all([close(), model.close()]);
  }
}
