import { setTimeout as sleep } from "node:timers/promises";
import OpenAI, { APIConnectionError, APIError, type ClientOptions } from "openai";
import type { ChatCompletionCreateParamsStreaming, ChatCompletionMessageParam } from "openai/resources";
import { fetch } from "undici";
import type { AgentSettings } from "../config/schema.ts";
import { HttpClient } from "../http/client.ts";
import { isObject } from "../protocol/json.ts";
import { type Endpoint, explain, retryAfter, summarise, tooManyTools } from "./endpoint.ts";
import { type Reply, readReply } from "./reply.ts";
import type { Tool } from "./tools.ts";

export type Message = ChatCompletionMessageParam;

export interface ReplyListener {
  onText(text: string): void;
  onNotice(sentence: string): void;
}

const TOOLS_NEED_NO_REASONING = /^(gpt-6-luna|gpt-5\.6)(-|$)/;
const OPENAI_MODEL = /^(gpt-|o)\d/;
const OPENAI_ADDRESS = /^https:\/\/([a-z]+\.)?api\.openai\.com\//;
const MAX_RETRIES = 2;
const MAX_WAIT_SECONDS = 10;

/** Gemini wraps an error in an array and others put it at the top level; the package would drop both. */
class CompatibleApi extends OpenAI {
  constructor(options: ClientOptions & { baseURL: string }) {
    super(options);
    if (OPENAI_ADDRESS.test(options.baseURL)) return;
    // The package fills these from OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS, which are for OpenAI alone.
    this.organization = null;
    this.project = null;
    this._options.defaultHeaders = undefined;
  }

  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    const inner: unknown = Array.isArray(body) ? body[0] : body;
    const error = isObject(inner) ? (inner.error ?? inner) : inner;
    return super.makeStatusError(status, { error }, text, headers);
  }
}

/** A model behind an OpenAI-compatible Chat Completions API. It remembers what the API turned out to refuse. */
export class Model {
  readonly #endpoint: Endpoint;
  readonly #settings: AgentSettings;
  readonly #http: HttpClient;
  readonly #api: OpenAI;
  readonly #refusedTools = new Set<string>();
  #withoutReasoning: boolean;

  constructor(endpoint: Endpoint, settings: AgentSettings) {
    this.#endpoint = endpoint;
    this.#settings = settings;
    this.#withoutReasoning = TOOLS_NEED_NO_REASONING.test(settings.model);
    const { env, url } = endpoint;
    this.#http = new HttpClient({ env, origin: url.origin });
    const dispatcher = this.#http.dispatcherFor({ url });
    // The dispatcher needs its own package's `fetch`, whose types differ from those of Node's copy.
    const transport = { fetch, fetchOptions: { dispatcher } } as unknown as ClientOptions;
    this.#api = new CompatibleApi({
      ...transport,
      apiKey: endpoint.key,
      baseURL: endpoint.url.href,
      // Its waits between retries cannot be cancelled and have no ceiling.
      maxRetries: 0,
      // It would print an unreadable chunk as it came.
      logLevel: "off",
    });
  }

  /** Streams one reply. A failure is an error whose message tells the user what to do. */
  async reply(messages: Message[], tools: Tool[], listener: ReplyListener, signal: AbortSignal): Promise<Reply> {
    if (tools.length > this.#settings.maxTools) throw tooManyTools(tools.length, this.#settings.maxTools);
    let reply: Reply;
    try {
      reply = await readReply(await this.#open(messages, tools, listener, signal), this.#api, listener.onText);
    } catch (error) {
      signal.throwIfAborted();
      throw new Error(explain(error, this.#endpoint, this.#settings));
    }
    // A cancelled stream ends as if it were complete.
    signal.throwIfAborted();
    if (reply.finishReason === "length") listener.onNotice("The reply stopped at the token limit (agent.maxTokens).");
    if (reply.finishReason === "content_filter") listener.onNotice("The provider's content filter stopped the reply.");
    if (reply.text || reply.calls.length > 0) return reply;
    const { url, urlSource } = this.#endpoint;
    throw new Error(
      reply.finishReason
        ? `${this.#settings.model} gave an empty reply: ask again in other words.`
        : `${url.host} sent no chat stream: check that ${urlSource} is an OpenAI-compatible API.`,
    );
  }

  close(): Promise<void> {
    return this.#http.close();
  }

  async #open(messages: Message[], tools: Tool[], listener: ReplyListener, signal: AbortSignal): Promise<Response> {
    let retries = 0;
    let mayChangeEffort = !this.#settings.reasoningEffort;
    for (;;) {
      const offered = tools.filter((tool) => !this.#refusedTools.has(tool.name));
      try {
        // A signal of its own, because the package never removes its listener.
        const options = { signal: AbortSignal.any([signal]) };
        return await this.#api.chat.completions.create(this.#request(messages, offered), options).asResponse();
      } catch (error) {
        if (!(error instanceof APIError)) throw error;
        const reason = summarise(error, this.#endpoint.key);
        const culprit = blamedTool(error, offered);
        const wait = retryAfter(error) ?? 0.5 * 2 ** retries;
        if (error.param === "reasoning_effort" && mayChangeEffort) {
          mayChangeEffort = false;
          this.#withoutReasoning = !this.#withoutReasoning;
        } else if (culprit) {
          this.#refusedTools.add(culprit.name);
          listener.onNotice(`Leaving out ${culprit.name}, whose definition the model's API refused (${reason}).`);
        } else if (isTransient(error) && retries++ < MAX_RETRIES && wait <= MAX_WAIT_SECONDS) {
          await sleep(wait * 1000, undefined, { signal });
        } else throw error;
      }
    }
  }

  #request(messages: Message[], tools: Tool[]): ChatCompletionCreateParamsStreaming {
    const { model, temperature, maxTokens, reasoningEffort } = this.#settings;
    const effort = reasoningEffort ?? (this.#withoutReasoning ? "none" : undefined);
    return {
      model,
      messages,
      stream: true,
      // An empty list is an error.
      tools: tools.length > 0 ? tools.map(({ offer }) => ({ type: "function", function: offer })) : undefined,
      temperature,
      // OpenAI's reasoning models take only the newer name, and Ollama only the older.
      [OPENAI_MODEL.test(model) ? "max_completion_tokens" : "max_tokens"]: maxTokens,
      // Providers have levels that the package's type does not list.
      reasoning_effort: effort as OpenAI.ReasoningEffort | undefined,
    };
  }
}

/** OpenAI points at `tools[3]`, Claude at `tools.3`, Gemini at `tools[0].function_declarations[3]`. */
function blamedTool(error: APIError, tools: Tool[]): Tool | undefined {
  if (error.status !== 400) return undefined;
  const text = `${error.param} ${error.message}`;
  const position = /function_declarations\[(\d+)/.exec(text) ?? /\btools[[.](\d+)/.exec(text);
  if (position) return tools[Number(position[1])];
  return tools.find(({ offer }) => text.includes(`schema for function '${offer.name}'`));
}

function isTransient(error: APIError): boolean {
  if (error.status === 429) return error.code !== "insufficient_quota";
  return error instanceof APIConnectionError || (error.status ?? 0) >= 500;
}
