import { Conversation } from "../agent/conversation.ts";
import { resolveEndpoint } from "../agent/endpoint.ts";
import { Model } from "../agent/model.ts";
import { loadConfig } from "../config/load.ts";
import { connectAgent } from "./agent/connect.ts";
import { Session, type SessionOptions } from "./agent/session.ts";
import type { TargetOptions } from "./running/target.ts";

/** Answers one question, or with none, chats. */
export async function agent(
  words: string[],
  options: SessionOptions & TargetOptions & { model?: string },
): Promise<number> {
  const question = words.length > 0 ? words.join(" ") : undefined;
  if (question?.trim() === "") throw new Error("The question is empty: give one, or leave it out to chat.");
  const config = loadConfig(options.config);
  const settings = { ...config.agent, model: options.model || config.agent.model };
  // First, so that a missing key is reported before any server starts.
  const model = new Model(resolveEndpoint(settings, config.env), settings);
  const { client, close } = await connectAgent(config, options);
  try {
    const session = new Session(new Conversation(client, model, settings), options);
    // The gateway sends no other request to a client that declares only approvals.
    client.fallbackRequestHandler = ({ params }, { mcpReq }) => session.answerRule(params, mcpReq.signal);
    return await session.run(question);
  } finally {
    await Promise.all([close(), model.close()]);
  }
}
