/** A puppet's arguments that make it answer with this result, or with this text. */
export const saying = (result, more) => ({
  steps: [{ raw: typeof result === "string" ? { content: [{ type: "text", text: result }], ...more } : result }],
});

/** Source text that calls a puppet with these arguments. */
export const calling = (tool, args) => `tools.${tool}(${JSON.stringify(args)})`;

export const asking = (message) => ({
  ask: { method: "elicitation/create", params: { message, requestedSchema: { type: "object", properties: {} } } },
});

export const textOf = ({ result }) => result.content.flatMap(({ text }) => text ?? []).join("\n");

/** What a script returned. */
export function answerOf(reply) {
  if (!reply.result || reply.result.isError) throw new Error(`expected an answer, got ${reply.text.slice(0, 1000)}`);
  return reply.result.content.at(-1).text;
}

export function failureOf(reply) {
  if (!reply.result?.isError) throw new Error(`expected a failure, got ${reply.text.slice(0, 1000)}`);
  return reply.result.content.at(-1).text;
}
