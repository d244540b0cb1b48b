// The commands that ask running gateways, over their control sockets.

import { resolve } from "node:path";
import { realPath, stateFolder } from "../../lib/paths.ts";
import { remark, say, singleLine } from "../../lib/terminal/output.ts";
import { serverLines } from "../../lib/terminal/server-lines.ts";
import type { StateCli } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { Json } from "../../protocol/json.ts";
import { ask } from "./control-client.ts";
import type { ApprovalReport, StateReport } from "./reports.ts";
import { type RunningGateway, runningGateways } from "./running-gateways.ts";
import { readSavedOutput } from "./saved-output.ts";

interface Options {
  config?: string;
  json?: boolean;
  browser?: boolean;
}

export async function status(cli: StateCli, options: Options): Promise<number> {
  const answers = await askEach(await findGateways(cli, options), fetchState);
  if (options.json) {
    const reports = answers.map(([{ pid, config, url }, { host, project, servers }]) => ({
      pid,
      config,
      url,
      host,
      project,
      servers,
    }));
    say(JSON.stringify(reports, null, 2));
  } else {
    for (const [gateway, { servers, reload, host, project }] of answers) {
      say(
        `${nameOf(gateway)} ${gateway.url ? `at ${gateway.url}` : "on stdio"}${host ? ` for ${singleLine(host)}` : ""}${project ? ` in ${project}` : ""}`,
      );
      say(serverLines(servers));
      if (reload.failure) say(`  The saved config is not in use: ${reload.failure.message}`);
      if (reload.needsRestart.length > 0) say(`  Restart it to apply ${reload.needsRestart.join(", ")}`);
    }
  }
  return answers.length > 0 ? 0 : 1;
}

export async function dashboard(cli: StateCli, options: Options): Promise<number> {
  const gateways = await findGateways(cli, options);
  const pages = await askEach(gateways, (gateway) => ask<{ link: string }>(gateway, "POST", "/dashboard"));
  for (const [gateway, { link }] of pages) say(pages.length > 1 ? `${link}  ${nameOf(gateway)}` : link);
  const newest = pages.at(-1)?.[1];
  // It loads `node:child_process`, which the other commands do without.
  const { openBrowser } = await import("../../lib/terminal/browser.ts");
  if (newest && options.browser) openBrowser(new URL(newest.link), process.env);
  return newest ? 0 : 1;
}

export async function logs(cli: StateCli, wanted: string | undefined, options: Options): Promise<number> {
  const isWanted = (name: string): boolean => name === (wanted ?? name);
  const gateways = await findGateways(cli, { ...options, json: true });
  const { config } = options;
  const saved = stateFolders(cli, config)
    .flatMap(readSavedOutput)
    .filter((one) => isOf(one, config));
  const known = new Set(saved.map(({ server }) => server));
  const hasPrinted = new Set<string>();
  const named = (server: string, lines: string[]): string[] =>
    lines.map((line) => (wanted ? line : `${server}: ${line}`));
  const answers = await askEach(gateways, async (gateway) => {
    const shown: string[] = [];
    for (const { name, kind, state, problem } of (await fetchState(gateway)).servers) {
      known.add(name);
      if (!isWanted(name)) continue;
      // A server that the config leaves out has no kind, and no output.
      const lines = kind ? await ask<string[]>(gateway, "GET", `/api/output?server=${encodeURIComponent(name)}`) : [];
      if (lines.length > 0) hasPrinted.add(name);
      else lines.push(`(it has printed nothing; ${state}${problem ? `: ${problem}` : ""})`);
      shown.push(...named(name, lines));
    }
    return shown;
  });
  if (gateways.length === 0 && saved.length === 0) throw noneRunning(config);
  if (answers.length === 0 && saved.length === 0) return 1;
  if (wanted !== undefined && !known.has(wanted))
    throw new Error(`no running gateway has a server ${wanted}; there are: ${[...known].join(", ") || "none"}`);
  for (const [gateway, lines] of answers) {
    if (answers.length > 1 && lines.length > 0) say(`==> ${nameOf(gateway)} <==`);
    for (const line of lines) say(line);
  }
  for (const { server, project, savedAt, lines } of saved) {
    if (!isWanted(server) || hasPrinted.has(server)) continue;
    hasPrinted.add(server);
    say(`==> ${server}${project ? ` in ${project}` : ""}, until ${new Date(savedAt).toLocaleString("sv")} <==`);
    for (const line of named(server, lines)) say(line);
  }
  return 0;
}

export async function restart(cli: StateCli, name: string, options: Options): Promise<number> {
  const gateways = await findGateways(cli, options);
  const path = `/api/restart?${new URLSearchParams({ server: name, ifRunning: "true" })}`;
  const answers = await askEach(gateways, (gateway) => postIfFound<{ did: string }>(gateway, path));
  const isWhole = answers.length === gateways.length;
  if (isWhole && answers.every(([, answer]) => !answer))
    throw new Error(`no running gateway has a server ${name}; \`switchboard status\` names theirs`);
  for (const [gateway, answer] of answers)
    if (answer)
      say(`${nameOf(gateway)}: ${name} ${answer.did === "nothing" ? "starts at its next call" : "is restarting"}`);
  return isWhole ? 0 : 1;
}

export async function approvals(cli: StateCli, options: Options): Promise<number> {
  const gateways = await findGateways(cli, options);
  const answers = await askEach(gateways, (gateway) => ask<ApprovalReport[]>(gateway, "GET", "/api/approvals"));
  // Replicas that share a Redis report the same ones.
  const byId = new Map(answers.flatMap(([, waiting]) => waiting).map((approval) => [approval.id, approval]));
  const waiting = [...byId.values()].sort((a, b) => a.askedAt - b.askedAt);
  if (options.json) say(`[${waiting.map(approvalJson).join(",\n ")}]`);
  else if (waiting.length > 0)
    say(
      `${waiting.map(approvalText).join("\n")}\nAnswer with \`switchboard approve ID\` or \`switchboard reject ID\`.`,
    );
  else if (answers.length > 0) say("No call waits for approval.");
  return answers.length === gateways.length ? 0 : 1;
}

/** The arguments are put in as text, so that a large number is shown as the server will get it. */
const approvalJson = ({ arguments: args, ...rest }: ApprovalReport): string =>
  Json.of(rest).with({ arguments: args }).text;

function approvalText({ id, tool, caller, callerName, askedAt, message, arguments: args }: ApprovalReport): string {
  const heading = `${id}  ${tool}, for ${callerName ?? caller}, since ${new Date(askedAt).toTimeString().slice(0, 8)}`;
  return [heading, message, args].filter(Boolean).join("\n  ");
}

/** Sends the decision to every running gateway. Only one accepts it, even among replicas that share a Redis. */
const decide =
  (decision: string, done: string) =>
  async (cli: StateCli, id: string, options: Options): Promise<number> => {
    const answers = await askEach(await findGateways(cli, options), (gateway) =>
      postIfFound<ApprovalReport>(gateway, `/api/${decision}?${new URLSearchParams({ id })}`),
    );
    const decided = answers.find(([, answer]) => answer)?.[1];
    if (!decided) throw new Error(`no call waits as ${id}; \`switchboard approvals\` lists those that do`);
    say(`${done} ${decided.callerName ?? decided.caller}'s call of ${decided.tool}.`);
    if (decided.approvedBy && !decided.isAwaited)
      remark("Its host has stopped waiting, so it runs when the host calls again.");
    return 0;
  };

export const approve = decide("approve", "Approved");
export const reject = decide("reject", "Rejected");

/** Whether this is the config that `--config` has named, if it has named one. */
const isOf = ({ config }: { config: string }, named: string | undefined): boolean =>
  named === undefined || realPath(config) === realPath(resolve(named));

/** Gives nothing if the gateway does not have what the path names. */
const postIfFound = <Answer>(gateway: RunningGateway, path: string): Promise<Answer | undefined> =>
  ask<Answer>(gateway, "POST", path).catch((error) => (error.status === 404 ? undefined : Promise.reject(error)));

const nameOf = ({ pid, config }: RunningGateway): string => `${config} (pid ${pid})`;

const stateFolders = (cli: StateCli, config: string | undefined): string[] => [
  ...new Set([stateFolder(process.env), cli.stateFolder(config)].map(realPath)),
];

/** This user's running gateways, or those that run `config`. Finding none is an error, unless JSON is asked for. */
async function findGateways(cli: StateCli, { config, json: isJson }: Options): Promise<RunningGateway[]> {
  const all = (await Promise.all(stateFolders(cli, config).map(runningGateways))).flat();
  const found = all.filter((gateway) => isOf(gateway, config));
  if (found.length > 0 || isJson) return found;
  throw noneRunning(config);
}

function noneRunning(config: string | undefined): Error {
  const which = config === undefined ? "" : ` ${resolve(config)}`;
  return new Error(`no gateway is running${which}; start a connected host, or \`switchboard serve\``);
}

/** Asks each gateway at once. One that fails is named on stderr and left out, so that it hides no other. */
async function askEach<Answer>(
  gateways: RunningGateway[],
  question: (gateway: RunningGateway) => Promise<Answer>,
): Promise<[RunningGateway, Answer][]> {
  const answers = gateways.map((gateway) =>
    question(gateway).then(
      (answer): [RunningGateway, Answer] => [gateway, answer],
      (error) => void remark(`${nameOf(gateway)}: ${messageOf(error)}`),
    ),
  );
  return (await Promise.all(answers)).filter((answer) => answer !== undefined);
}

const fetchState = (gateway: RunningGateway): Promise<StateReport> => ask(gateway, "GET", "/api/state");
