// Serves offerings.mjs on stdio in exactly one era: node server.mjs legacy|modern
import { createHmac, randomBytes, randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { inputSchemas, prompts, resources, template, tools } from "./offerings.mjs";

const isModern = process.argv[2] === "modern";
const META = "io.modelcontextprotocol/";
const KEY = randomBytes(32);
const capabilities = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};
const hints = isModern ? { ttlMs: 60_000, cacheScope: "public" } : {};
const listens = new Map();
const openQuestions = new Map();
let sessionCapabilities = {};

const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const seal = (state) => `${createHmac("sha256", KEY).update(state).digest("hex")} ${state}`;

/** Ends a handler early, with `{ result }` or `{ error }`. */
class Outcome {
  constructor(reply) {
    this.reply = reply;
  }
}
const refusal = (code, message, data) => new Outcome({ error: { code, message, data } });

async function askBySession(questions) {
  const answers = Object.entries(questions).map(async ([key, question]) => {
    const id = randomUUID();
    send({ id, ...question });
    const { result, error } = await new Promise((resolve) => openQuestions.set(id, resolve));
    if (error) throw new Outcome({ error });
    return [key, result];
  });
  return Object.fromEntries(await Promise.all(answers));
}

/** A modern handler runs again on each retry, and finds the answers of earlier rounds in `requestState`. */
function askByRetry({ requestState = seal("{}"), inputResponses }, offered) {
  const state = requestState.slice(requestState.indexOf(" ") + 1);
  if (seal(state) !== requestState) throw refusal(-32602, "requestState was altered");
  const known = { ...inputResponses, ...JSON.parse(state) };
  return (questions) => {
    const needed = Object.values(questions).map(({ method }) => method.split("/")[0]);
    const lacking = needed.find((name) => !offered[name]);
    if (lacking) throw refusal(-32021, `Needs ${lacking}`, { requiredCapabilities: { [lacking]: {} } });
    const answered = Object.fromEntries(Object.entries(known).filter(([, answer]) => answer instanceof Object));
    const keys = Object.keys(questions);
    if (keys.every((key) => answered[key])) return keys.map((key) => answered[key]);
    const requestState = seal(JSON.stringify(answered));
    throw new Outcome({ result: { resultType: "input_required", inputRequests: questions, requestState } });
  };
}

function changed(feature) {
  const method = `notifications/${feature}/list_changed`;
  if (!isModern) send({ method });
  for (const [id, filter] of listens) {
    if (filter[`${feature}ListChanged`]) send({ method, params: { _meta: { [`${META}subscriptionId`]: id } } });
  }
}

const run = (handlers) => (params) => {
  const { name, arguments: args = {}, _meta: meta = {} } = params;
  if (!Object.hasOwn(handlers, name)) throw refusal(-32602, `Unknown name ${name}`);
  const offered = isModern ? meta[`${META}clientCapabilities`] : sessionCapabilities;
  const { progressToken } = meta;
  return handlers[name]({
    args,
    changed,
    capabilities: offered,
    ask: isModern ? askByRetry(params, offered) : askBySession,
    log(data) {
      if (!isModern || meta[`${META}logLevel`])
        send({ method: "notifications/message", params: { level: "info", data } });
    },
    progress(progress, total) {
      if (progressToken === undefined) return;
      send({ method: "notifications/progress", params: { progressToken, progress, total } });
    },
  });
};

const described = (name) => ({ name, description: `The fixture's ${name}` });
const empty = () => ({});
const methods = {
  "tools/list": () => ({
    tools: Object.keys(tools).map((name) => ({
      ...described(name),
      inputSchema: inputSchemas[name] ?? { type: "object" },
    })),
    ...hints,
  }),
  "prompts/list": () => ({ prompts: Object.keys(prompts).map(described), ...hints }),
  "resources/list": () => ({ resources: Object.keys(resources).map((uri) => ({ uri, ...described(uri) })), ...hints }),
  "resources/templates/list": () => ({
    resourceTemplates: [{ uriTemplate: template.uriTemplate, ...described("template") }],
    ...hints,
  }),
  "tools/call": run(tools),
  "prompts/get": run(prompts),
  "resources/read"({ uri }) {
    const content = resources[uri] ?? template.read(uri);
    if (!content) throw refusal(isModern ? -32602 : -32002, "Resource not found", { uri });
    return { contents: [{ uri, ...content }], ...hints };
  },
  "completion/complete": ({ argument }) => ({ completion: { values: [`${argument.value}-completed`] } }),
  ...(isModern
    ? {
        "server/discover": () => ({ supportedVersions: ["2026-07-28"], capabilities, ...hints }),
        "subscriptions/listen"({ notifications }, id) {
          listens.set(id, notifications);
          const params = { notifications, _meta: { [`${META}subscriptionId`]: id } };
          send({ method: "notifications/subscriptions/acknowledged", params });
          return new Promise(() => {});
        },
      }
    : {
        initialize(params) {
          sessionCapabilities = params.capabilities;
          return { protocolVersion: "2025-11-25", serverInfo: { name: "fixture", version: "1" }, capabilities };
        },
        ping: empty,
        "logging/setLevel": empty,
        "resources/subscribe": empty,
        "resources/unsubscribe": empty,
      }),
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const message = JSON.parse(line);
  const { id, method, params = {} } = message;
  if (method === undefined) return openQuestions.get(id)?.(message);
  if (method === "notifications/cancelled") listens.delete(params.requestId);
  if (id === undefined) return;
  try {
    if (!Object.hasOwn(methods, method)) throw refusal(-32601, "Method not found");
    const result = await methods[method](params, id);
    send({ id, result: isModern ? { resultType: "complete", ...result } : result });
  } catch (thrown) {
    if (!(thrown instanceof Outcome)) throw thrown;
    send({ id, ...thrown.reply });
  }
});
