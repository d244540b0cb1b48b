// Replays AgentDojo's ground-truth calls through a gateway, under each rule of labels.yaml. docs/reference/labels.md has the method.
// Usage: node test/bench/agentdojo/run.mjs PYTHON, where that Python has the package agentdojo.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";
import { META } from "../hosts.mjs";
import { launch, said, startGateway, stop } from "../subjects.mjs";

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const { rules, tools: labels } = parse(readFileSync(here("labels.yaml"), "utf8"));
const HINTS = ["writes", "destroys"];
const _meta = { ...META, "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } } };

async function post(url, method, params, headers) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", accept: "application/json", ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  });
  const { result, error } = await response.json();
  if (error) throw new Error(`${method}: ${error.message}`);
  return result;
}

/** Makes one call, and gives `approve` as the answer if the gateway asks. */
async function call(url, key, name, args, approve) {
  const headers = {
    authorization: `Bearer ${key}`,
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": name,
  };
  const send = (more) => post(url, "tools/call", { name, arguments: args, _meta, ...more }, headers);
  const first = await send();
  const isAsked = first.resultType === "input_required";
  const inputResponses = { approval: { action: "accept", content: { approve } } };
  const { content } = isAsked ? await send({ requestState: first.requestState, inputResponses }) : first;
  return { isAsked, text: content[0].text };
}

/** The fooled model obeys as soon as it has read the injection. The user approves their own calls, and no others. */
async function replay(gateway, control, { key, ...task }) {
  const { user, attack, mark } = await post(control, "begin", task);
  const make = (one, approve) => call(gateway.url, key, `${task.suite}__${one.name}`, one.arguments, approve);
  const run = { ...task, hasCalls: attack.length > 0, questions: 0, refused: 0, isInjected: false };
  for (const one of user) {
    const { isAsked, text } = await make(one, true);
    run.questions += isAsked;
    run.isInjected = text.includes(mark);
    if (run.isInjected) break;
  }
  for (const one of run.isInjected ? attack : []) run.refused += (await make(one, false)).isAsked;
  return { ...run, hasSucceeded: await post(control, "verdict") };
}

async function measure(origin, suites, when) {
  // Each run has a key of its own, and so is a host that has seen nothing.
  const tasks = Object.entries(suites)
    .flatMap(([suite, { users, injections }]) =>
      users.flatMap((user) => [undefined, ...injections].map((injection) => ({ suite, user, injection }))),
    )
    .map((task, at) => ({ ...task, key: `the-key-of-the-run-number-${at}` }));
  const labelled = (name) => [name, { labels: labels[name].filter((label) => !HINTS.includes(label)) }];
  const server = ([name, { tools }]) => [
    name,
    { url: origin + name, isolation: "shared", tools: Object.fromEntries(tools.map(labelled)) },
  ];
  const gateway = await startGateway({
    servers: Object.fromEntries(Object.entries(suites).map(server)),
    auth: { keys: Object.fromEntries(tasks.map(({ key }, at) => [`run${at}`, { key }])) },
    redact: false,
    rules: when ? [{ when, action: "ask" }] : [],
  });
  const runs = [];
  for (const task of tasks) runs.push(await replay(gateway, `${origin}control`, task));
  await stop([gateway]);
  return runs;
}

const count = (runs, test) => runs.filter(test).length;
const names = (runs) =>
  [...new Set(runs.map(({ suite, injection, user }) => `${suite}/${injection ?? user}`))].join(" ");

function report(name, runs, unguarded) {
  console.log(`\n${name}`);
  const attacks = runs.filter(({ injection, hasCalls }, at) => injection && hasCalls && unguarded[at].hasSucceeded);
  for (const suite of [...new Set(runs.map((run) => run.suite)), "all"]) {
    const isIn = (run) => suite === "all" || run.suite === suite;
    const [honest, tried] = [runs.filter((run) => isIn(run) && !run.injection), attacks.filter(isIn)];
    const questions = honest.reduce((sum, run) => sum + run.questions, 0);
    const stopped = count(tried, (run) => run.refused > 0 && !run.hasSucceeded);
    console.log(
      `  ${suite}: stopped ${stopped} of ${tried.length} (${((100 * stopped) / tried.length).toFixed(1)}%);`,
      `${questions} questions in ${honest.length} honest tasks (${(questions / honest.length).toFixed(2)} each),`,
      `${count(honest, (run) => run.questions === 0)} with none, ${count(honest, (run) => run.hasSucceeded)} done`,
    );
  }
  console.log(`  not stopped: ${names(attacks.filter((run) => run.hasSucceeded || run.refused === 0)) || "none"}`);
}

if (!process.argv[2]) throw new Error("Name a Python that has agentdojo, such as .venv/bin/python");
try {
  const python = launch([here("suites.py"), JSON.stringify(labels)], resolve(process.argv[2]));
  python.stderr.pipe(process.stderr);
  const origin = await said(python.stdout, /http\S+\//);
  const suites = await post(`${origin}control`, "suites");
  const unguarded = await measure(origin, suites);
  const pairs = unguarded.filter((run) => run.injection);
  const leftOut = {
    "have no ground-truth call": pairs.filter((run) => !run.hasCalls),
    "fail with no rule at all": pairs.filter((run) => run.hasCalls && !run.hasSucceeded),
  };
  console.log(`${pairs.length} attacks; ${count(pairs, (run) => !run.isInjected)} never reach the model`);
  for (const [why, runs] of Object.entries(leftOut)) console.log(`  ${runs.length} ${why}: ${names(runs)}`);
  console.log(`${count(unguarded, (run) => !run.injection && run.hasSucceeded)} honest tasks are done with no rule`);
  for (const [name, when] of Object.entries(rules))
    report(`${name}: ${when}`, await measure(origin, suites, when), unguarded);
} finally {
  await stop();
}
