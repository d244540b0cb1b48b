import { z } from "zod";

/** The config's `agent` block. */
export const agentSchema = z.strictObject({
  model: z.string().min(1).default("gpt-6-luna").describe("The model to ask. `--model` overrides it."),
  baseUrl: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe("Address of an OpenAI-compatible API. Default: `OPENAI_BASE_URL`, then OpenAI's own."),
  apiKey: z
    .string()
    .optional()
    .describe("Key for that API, best given as a `${VARIABLE}`. Default: `OPENAI_API_KEY`, then `OPEN_AI_KEY`."),
  instructions: z.string().optional().describe("Text added to the system prompt."),
  maxSteps: z.int().positive().default(10).describe("Most rounds of tool calls for one question."),
  maxTools: z.int().positive().default(128).describe("Most tools that the model's API takes in one request."),
  maxResultLength: z
    .int()
    .positive()
    .default(20_000)
    .describe("Characters of a tool's result that the model sees. The rest is cut, with a note."),
  maxHistoryLength: z
    .int()
    .nonnegative()
    .default(200_000)
    .describe("Characters of conversation sent to the model. Past this, the oldest turns are forgotten."),
  temperature: z.number().min(0).max(2).optional().describe("Sampling temperature. Reasoning models reject it."),
  maxTokens: z.int().positive().optional().describe("Most tokens in one reply of the model."),
  reasoningEffort: z
    .string()
    .min(1)
    .optional()
    .describe("Sent as `reasoning_effort`. Default: `none` for models that take tools only so, else not sent."),
});

export type AgentSettings = z.output<typeof agentSchema>;
