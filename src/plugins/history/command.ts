import { once } from "node:events";
import { basename, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { matcher } from "../../lib/globs.ts";
import { FAILURE_HINT, fieldHint, globHint, textHint } from "../../lib/record-hints.ts";
import { isInProject } from "../../lib/repository.ts";
import { printable, remark, say } from "../../lib/terminal/output.ts";
import type { CallRecord, HistoryLine, StateCli } from "../../plugin.ts";
import { members } from "../../protocol/json.ts";
import { isFailure } from "../../protocol/messages.ts";
import { readHistory } from "./reader.ts";
import { historyFolder } from "./segments.ts";

interface Options {
  config?: string;
  since?: string;
  server?: string;
  /** A glob on the name. */
  tool?: string;
  project?: string;
  session?: string;
  caller?: string;
  limit?: string;
  failed?: boolean;
  json?: boolean;
  follow?: boolean;
}

const TERMINAL_LIMIT = 50;
const POLL_MS = 250;
const BATCH_CHARACTERS = 64 * 1024;

function sinceTime(cli: StateCli, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const ago = cli.parseDuration(text);
  // Without a time of day, a date would be read as UTC.
  const date = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text.length === 10 ? `${text}T00:00` : text) : Number.NaN;
  if (ago === undefined && Number.isNaN(date))
    throw new Error("--since takes a duration such as 30m or 1d, or a date such as 2026-12-24");
  return ago === undefined ? date : Date.now() - ago;
}

/** Such as `2026-12-24 18:30:00`. */
function localTime(time: string): string | undefined {
  const at = new Date(time);
  return new Date(at.getTime() - at.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19).replace("T", " ");
}

function row(call: CallRecord): string {
  const principal = call.callerName ?? call.principal;
  const { time, host, method, name, outcome, ms, cache, approvedBy, parent, reason } = call;
  const what = `${parent ? "↳ " : ""}${method === "tools/call" ? "" : `${method} `}${name ?? ""}`.trimEnd();
  const notes = [
    host ? `${principal} in ${host}` : principal,
    cache && `cache ${cache}`,
    approvedBy && `approved by ${approvedBy}`,
    call.rejectedBy && `rejected by ${call.rejectedBy}`,
    call.project && basename(call.project),
    call.id && `id ${call.id}`,
  ];
  const line = `${localTime(time)}  ${String(outcome).padEnd(10)} ${`${ms} ms`.padStart(9)}  ${what}  (${notes.filter(Boolean).join(", ")})`;
  return `${line}${reason ? `  ${reason}` : ""}`.replace(/[\r\n]+/g, " ");
}

/** Prints a call's every field. Its payloads stay text, so that their numbers are exact. */
async function show(folder: string, id: string, { json }: Options): Promise<number> {
  const search = { isNewestFirst: true, hints: [fieldHint("id", id)], matches: (call: CallRecord) => call.id === id };
  for await (const { text } of readHistory(folder, search)) {
    const fields = [...members(text)].filter(([key]) => key !== "v");
    const shown = (value: string): string => (value[0] === '"' ? JSON.parse(value).replace(/[\r\n]+/g, " ") : value);
    say(json ? text : fields.map(([key, value]) => `${key.padEnd(11)}${shown(value)}`).join("\n"));
    if (!fields.some(([key]) => key === "arguments" || key === "result"))
      remark("Arguments and results are kept only with `history: { payloads: true }`.");
    return 0;
  }
  throw new Error(`the history has no call ${id}; \`switchboard history\` shows the ids`);
}

/** Many calls have the same project, and finding its repository reads files. */
function projectMatcher(wanted: string): (project: string | undefined) => boolean {
  const known = new Map<string | undefined, boolean>([[undefined, false]]);
  return (project) => {
    if (!known.has(project)) known.set(project, isInProject(String(project), resolve(wanted)));
    return known.get(project) === true;
  };
}

function limitOf({ limit, json }: Options): number | undefined {
  if (limit === undefined) return process.stdout.isTTY && !json ? TERMINAL_LIMIT : undefined;
  if (!/^[1-9]\d*$/.test(limit)) throw new Error("--limit takes a number of calls, such as 20");
  return Number(limit);
}

/** The last `limit` lines, oldest first. The whole history is read, so that `--follow` goes on from its end. */
async function* lastOf(
  lines: AsyncIterable<HistoryLine>,
  limit: number,
  isAskedFor: boolean,
): AsyncGenerator<HistoryLine> {
  let [kept, count]: [HistoryLine[], number] = [[], 0];
  for await (const line of lines) {
    count++;
    if (kept.push(line) >= 2 * limit) kept = kept.slice(-limit);
  }
  if (count > limit && !isAskedFor) remark(`The last ${limit} of ${count} calls; --limit shows more.`);
  yield* kept.slice(-limit);
}

export async function history(
  cli: StateCli,
  verb: string | undefined,
  id: string | undefined,
  options: Options,
): Promise<number> {
  const { stdout } = process;
  const folder = historyFolder(cli.stateFolder(options.config));
  if (verb === "show" && id) return show(folder, id, options);
  if (verb !== undefined) throw new Error("`history` takes only options, or `show ID`");
  const { server, tool, failed, session, caller } = options;
  const isProject = options.project === undefined ? undefined : projectMatcher(options.project);
  let limit = limitOf(options);
  const isTool = tool === undefined ? undefined : matcher([tool]);
  const matches = (call: CallRecord): boolean =>
    (server === undefined || call.server === server) &&
    (!isTool || (call.name !== undefined && isTool(call.name))) &&
    (!isProject || isProject(call.project)) &&
    (session === undefined || call.session === session) &&
    (caller === undefined || call.callerName === caller || [caller, `key:${caller}`].includes(call.principal)) &&
    (!failed || isFailure(call.outcome));
  const hints = [
    session && fieldHint("session", session),
    failed && FAILURE_HINT,
    tool && globHint(tool),
    caller && textHint(caller),
    server && fieldHint("server", server),
  ].filter((hint) => hint instanceof RegExp);
  const search = { since: sinceTime(cli, options.since), hints, matches, offsets: new Map<string, number>() };
  let [batch, count, hasReader] = ["", 0, true];
  stdout.on("error", () => (hasReader = false));
  const flush = async (): Promise<void> => {
    const text = printable(batch);
    batch = "";
    if (text && !stdout.write(text)) await once(stdout, "drain").catch(() => {});
  };
  do {
    const lines = readHistory(folder, search);
    for await (const { call, text } of limit ? lastOf(lines, limit, options.limit !== undefined) : lines) {
      batch += `${options.json ? text : row(call)}\n`;
      count++;
      if (batch.length > BATCH_CHARACTERS) await flush();
      if (!hasReader) return 0;
    }
    await flush();
    limit = undefined;
    if (options.follow) await sleep(POLL_MS);
  } while (options.follow && hasReader);
  if (count === 0 && !options.json) remark("No calls in the history match.");
  return 0;
}
