// The tools, prompts and resources that the conformance suite asks for by name, written once for both eras.
// A handler gets `{ args, capabilities, ask, log, progress, changed }`; server.mjs gives these their wire form.
import { setTimeout as sleep } from "node:timers/promises";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const SILENT_WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

const text = (words) => ({ type: "text", text: words });
const image = { type: "image", mimeType: "image/png", data: PNG };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: `Inside ${uri}` } });
const result = (...content) => ({ content });
const prompt = (...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) });

const form = (properties, message = "Fill this in") => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const field = (name, type = "string") => form({ [name]: { type } });
const sample = (words) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(words) }], maxTokens: 100 },
});
const roots = { method: "roots/list", params: {} };
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

/** A tool that asks each round of questions in turn, and repeats the answers. */
const asking =
  (...rounds) =>
  async ({ ask }) => {
    const answers = [];
    for (const round of rounds) answers.push(await ask(round));
    return result(text(`state-ok ${JSON.stringify(answers)}`));
  };

async function logging({ log }) {
  for (const stage of ["started", "working", "done"]) {
    log(stage);
    await sleep(50);
  }
  return result(text("Logged"));
}

const growing =
  (feature) =>
  ({ changed }) => {
    const [list, entry] = feature === "tools" ? [tools, result] : [prompts, prompt];
    list[`added_${Object.keys(list).length}`] = () => entry(text("New"));
    changed(feature);
    return result(text("Changed"));
  };

export const tools = {
  test_simple_text: () => result(text("Plain words")),
  test_image_content: () => result(image),
  test_audio_content: () => result({ type: "audio", mimeType: "audio/wav", data: SILENT_WAV }),
  test_embedded_resource: () => result(embedded("test://embedded-resource")),
  test_multiple_content_types: () => result(text("Three kinds"), image, embedded("test://mixed-content-resource")),
  test_error_handling: () => ({ ...result(text("This tool always fails")), isError: true }),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  async test_tool_with_progress({ progress }) {
    for (const done of [0, 50, 100]) {
      progress(done, 100);
      await sleep(50);
    }
    return result(text("Finished"));
  },
  test_trigger_tool_change: growing("tools"),
  test_trigger_prompt_change: growing("prompts"),
  test_sampling: (call) => asking({ reply: sample(call.args.prompt) })(call),
  test_elicitation: (call) =>
    asking({ user: form({ username: { type: "string" }, email: { type: "string" } }, call.args.message) })(call),
  test_elicitation_sep1034_defaults: asking({
    defaults: form({
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asking({
    choices: form({
      untitledSingle: { type: "string", enum: ["option1", "option2"] },
      titledSingle: { type: "string", oneOf: titled("value1", "value2") },
      legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
      untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2"] } },
      titledMulti: { type: "array", items: { anyOf: titled("value1", "value2") } },
    }),
  }),
  test_missing_capability: asking({ reply: sample("Hello") }),
  test_streaming_elicitation: asking({ user_name: field("name") }),
  test_input_required_result_elicitation: asking({ user_name: field("name") }),
  test_input_required_result_sampling: asking({ capital_question: sample("Name the capital of France") }),
  test_input_required_result_list_roots: asking({ client_roots: roots }),
  test_input_required_result_request_state: asking({ confirm: field("ok", "boolean") }),
  test_input_required_result_tampered_state: asking({ confirm: field("ok", "boolean") }),
  test_input_required_result_multiple_inputs: asking({
    user_name: field("name"),
    greeting: sample("Say hello"),
    client_roots: roots,
  }),
  test_input_required_result_multi_round: asking({ step1: field("name") }, { step2: field("color") }),
  test_input_required_result_capabilities: (call) =>
    asking({
      ...(call.capabilities.sampling && { greeting: sample("Say hello") }),
      ...(call.capabilities.elicitation && { user_name: field("name") }),
    })(call),
  test_header_parameter: ({ args }) => result(text(`Region ${args.region}`)),
};

export const inputSchemas = {
  test_header_parameter: {
    type: "object",
    properties: { region: { type: "string", "x-mcp-header": "Region" } },
    required: ["region"],
  },
};

export const prompts = {
  test_simple_prompt: () => prompt(text("Plain words")),
  test_prompt_with_arguments: ({ args }) => prompt(text(`Given ${args.arg1} and ${args.arg2}`)),
  test_prompt_with_embedded_resource: ({ args }) => prompt(embedded(args.resourceUri), text("Read that")),
  test_prompt_with_image: () => prompt(image, text("Describe that")),
  test_input_required_result_prompt: async ({ ask }) =>
    prompt(text(JSON.stringify(await ask({ user_context: field("context") })))),
};

export const resources = {
  "test://static-text": { mimeType: "text/plain", text: "Plain words" },
  "test://static-binary": { mimeType: "image/png", blob: PNG },
  "test://watched-resource": { mimeType: "text/plain", text: "Watched" },
};

export const template = {
  uriTemplate: "test://template/{id}/data",
  read(uri) {
    const id = /^test:\/\/template\/([^/]+)\/data$/.exec(uri)?.[1];
    return id && { mimeType: "application/json", text: JSON.stringify({ id }) };
  },
};
