import type { AgentSettings } from "../config/agent.ts";

type Environment = Record<string, string | undefined>;

/** Where the model's API is and how to reach it. The `…Source` fields name the setting that an error tells to fix. */
export interface Endpoint {
  url: URL;
  urlSource: string;
  key: string;
  keySource: string;
  /** Names the proxy and further CAs. */
  env: Environment;
}

/** The config comes first: an exported OpenAI key must not replace the key that it gives for another provider. */
export function resolveEndpoint(settings: AgentSettings, env: Environment): Endpoint {
  const keyVariable = firstSet(env, "OPENAI_API_KEY", "OPEN_AI_KEY");
  const keySource = settings.apiKey === undefined ? keyVariable : "agent.apiKey";
  const key = (settings.apiKey ?? env[keyVariable] ?? "").trim();
  if (!key) {
    throw new Error(
      settings.apiKey === undefined
        ? "The agent has no API key: set OPENAI_API_KEY in .env beside the config, or in the environment (any text will do for Ollama)."
        : "The agent has no API key: agent.apiKey is empty, so fill it in or set the variable that it names.",
    );
  }
  if (/[^ -~]/.test(key)) throw new Error(`${keySource} holds a character that no API key has: paste the key again.`);

  const urlSource = settings.baseUrl ? "agent.baseUrl" : "OPENAI_BASE_URL";
  const url = URL.parse(settings.baseUrl ?? (env.OPENAI_BASE_URL?.trim() || "https://api.openai.com/v1"));
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error(`${urlSource} must be an http(s) address with no password, such as http://localhost:11434/v1.`);
  }

  return { url, urlSource, key, keySource, env };
}

function firstSet(env: Environment, usual: string, other: string): string {
  return !env[usual]?.trim() && env[other] ? other : usual;
}
