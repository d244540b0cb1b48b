// Asks an OpenAI-compatible service for the vectors of texts.
import { z } from "zod";
import { HttpClient } from "../../http/client.ts";
import { configuredHeaders, exchange, statusFailure } from "../../http/request.ts";
import { deadlineSignal } from "../../lib/async.ts";
import type { Env } from "../../plugin.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { quote, tryParse } from "../../protocol/json.ts";
import type { EmbeddingSettings } from "./index.ts";

const OPENAI = "https://api.openai.com/v1";
/** Long enough for a local service to load its model. */
const TIMEOUT_MS = 20_000;
const MAX_BYTES = 16 * 2 ** 20;
/** Every model takes a text of this length, so a refusal of it has another cause. */
const SHORT_TEXT = 200;

const ANSWER = z.object({
  data: z.array(z.object({ index: z.number().optional(), embedding: z.array(z.number()).min(1) })),
});

export class EmbeddingClient {
  /** Where requests go, without credentials. */
  readonly address: string;
  readonly model: string;
  #url: URL;
  #headers: Record<string, string>;
  #http: HttpClient;

  constructor({ baseUrl, model, apiKey }: EmbeddingSettings, env: Env) {
    const url = new URL(baseUrl ?? OPENAI);
    url.pathname = url.pathname.replace(/(\/embeddings)?\/*$/, "/embeddings");
    const key = apiKey ?? (baseUrl === undefined ? env.OPENAI_API_KEY : undefined);
    const login: Record<string, string> = key ? { authorization: `Bearer ${key}` } : {};
    this.address = url.origin + url.pathname;
    this.model = model;
    this.#url = new URL(this.address + url.search);
    this.#headers = configuredHeaders(url, { "content-type": "application/json", ...login });
    this.#http = new HttpClient({ env });
  }

  /** Gives a vector of length 1 for each text. What the service finds too large is sent in halves, or cut. */
  async embed(texts: string[]): Promise<Float32Array[]> {
    // Some services answer with numbers whatever is asked for, so base64 would save little.
    const body = quote({
      model: this.model,
      input: texts.map((text) => text.toWellFormed()),
      encoding_format: "float",
    });
    const request = { url: this.#url, method: "POST", headers: this.#headers, body };
    const bounds = { maxBytes: MAX_BYTES, tooLarge: () => new GatewayError("limit", "its answer is too large") };
    const response = await exchange(this.#http.send, request, bounds, deadlineSignal(TIMEOUT_MS));
    const said = response.body.toString();
    if (response.status === 200) return vectorsIn(said, texts.length);
    if (mayBeTooLarge(response.status, said)) {
      const [first = ""] = texts;
      const half = Math.ceil(texts.length / 2);
      if (texts.length > 1)
        return [...(await this.embed(texts.slice(0, half))), ...(await this.embed(texts.slice(half)))];
      if (first.length > SHORT_TEXT) return this.embed([first.slice(0, first.length / 2)]);
    }
    throw statusFailure(response.status, said);
  }

  /** Says what failed, for the log and for `check`. */
  explain(error: unknown): string {
    return `${this.model} at ${this.address}: ${messageOf(error)}`;
  }

  close(): void {
    this.#http.close();
  }
}

/** Services agree on no status for this, and some local ones answer 500. */
const mayBeTooLarge = (status: number, said: string): boolean =>
  [400, 413, 422].includes(status) || (status === 500 && /too (large|long)|context length/i.test(said));

function vectorsIn(text: string, count: number): Float32Array[] {
  const data = ANSWER.safeParse(tryParse(text)).data?.data ?? [];
  if (data.length !== count) throw new Error("its answer does not hold an embedding for each text");
  return data.sort((a, b) => (a.index ?? 0) - (b.index ?? 0)).map(({ embedding }) => normalized(embedding));
}

function normalized(numbers: number[]): Float32Array {
  const length = Math.sqrt(numbers.reduce((sum, one) => sum + one * one, 0)) || 1;
  return new Float32Array(numbers.map((one) => one / length));
}
