// `switchboard tools` and `switchboard call`.

import { callerAs } from "../auth/authenticator.ts";
import type { Caller, Reply } from "../call.ts";
import type { Entry } from "../catalog/entries.ts";
import type { Config } from "../config/load.ts";
import type { Gateway } from "../gateway.ts";
import { waitFor } from "../lib/async.ts";
import { suggest } from "../lib/suggest.ts";
import { askApproval, hasKeyboard, Keyboard, TERMINAL_CAPABILITIES } from "../lib/terminal/input.ts";
import { printable, remark, say, withProgress } from "../lib/terminal/output.ts";
import { GatewayError } from "../protocol/errors.ts";
import { dig, Json, type JsonObject, quote } from "../protocol/json.ts";
import { isComplete } from "../protocol/messages.ts";
import { askAndRetry, isApproval } from "../protocol/questions.ts";
import { readArguments } from "./call-arguments.ts";
import { type TargetOptions, withTarget } from "./command-gateway.ts";

function table(tools: Json[]): string {
  const width = Math.max(...tools.map(({ value }) => String(value.name).length));
  const room = process.stdout.isTTY ? Math.max(process.stdout.columns - width - 2, 20) : Infinity;
  const rows = tools.map(({ value: { name, description = "" } }) => {
    const [summary = ""] = String(description).trim().split(/\r?\n/);
    return `${String(name).padEnd(width)}  ${summary.length > room ? `${summary.slice(0, room - 1)}…` : summary}`.trimEnd();
  });
  return rows.map((row) => `${row}\n`).join("");
}

function noTools({ file, otherProjects }: Config): string {
  const names = otherProjects.map(({ name }) => name).join(", ");
  return `there are no tools; the config is ${file}${names && `, which offers ${names} only in other projects`}`;
}

export function tools(options: TargetOptions & { json?: boolean; timeout: number }): Promise<number> {
  return withTarget(
    options,
    async (gateway, caller) => {
      // A lazy server with a saved catalog is not started.
      if (gateway.views.knows(caller.profile))
        await withProgress(gateway.servers, (server) =>
          waitFor(Promise.resolve(server.starting(caller)), options.timeout * 1000),
        );
      const { body, failure } = await gateway.request("tools/list", Json.empty, caller);
      if (failure) throw failure;
      const listed = body.array("tools").filter((tool) => tool !== undefined);
      process.stdout.write(printable(options.json ? `${body.members.get("tools")}\n` : table(listed)));
      if (listed.length === 0) gateway.log.warn(noTools(gateway.config));
      for (const server of gateway.servers) {
        if (server.state === "starting" && !server.listingFor(caller))
          server.log.warn("is still starting, and is left out; --timeout waits longer");
      }
      await waitFor(Promise.all(gateway.servers.map(({ refreshing }) => refreshing)), options.timeout * 1000);
      return 0;
    },
    "listed",
  );
}

function show(block: Json | undefined): string {
  const { type, text, mimeType, uri, resource } = block?.value ?? {};
  const readable = text ?? dig(resource, "text");
  if (typeof readable === "string") return readable;
  return `[${[type, mimeType, uri ?? dig(resource, "uri")].filter(Boolean).join(" ")}]`;
}

/** Waits, however long a server takes to start, until the tool is there or no server can still bring it. */
async function untilKnown(gateway: Gateway, caller: Caller, name: string): Promise<void> {
  const view = gateway.views.for(caller);
  if (view.tools.has(name) || view.ownTools.has(name)) return;
  await gateway.views.settledFor(caller, name);
  const pending = new Set(gateway.servers.flatMap((server) => server.starting(caller) ?? []));
  for (const start of pending) start.then(() => pending.delete(start));
  while (pending.size > 0 && !gateway.views.for(caller).tools.has(name)) await Promise.race(pending);
}

/** Stdout gets the one word, so that a script can take it. */
function dryRun(
  name: string,
  argumentsFor: ReturnType<typeof readArguments>,
  options: TargetOptions & { as?: string },
): Promise<number> {
  if (options.url !== undefined)
    throw new Error("--dry-run judges by the config on this machine, so it takes no --url");
  const report = (action: string, why: string): number => {
    say(action);
    remark(why);
    return 0;
  };
  return withTarget(
    options,
    async (gateway, { host }) => {
      let caller: Caller;
      try {
        caller = { ...callerAs(gateway.config, options.as, options.profile), host };
      } catch (error) {
        if (!(error instanceof GatewayError) || error.code === "not_found") throw error;
        return report("deny", error.message);
      }
      const find = (): Entry | undefined =>
        gateway.views.for(caller).tools.get(name) ?? gateway.views.for(caller).appTool(name);
      if (gateway.views.for(caller).ownTools.has(name))
        throw new Error(`${name} is the gateway's own tool, which no rule judges; name a tool that it would call`);
      await untilKnown(gateway, caller, name);
      if (!find()) await gateway.views.settled(caller);
      const entry = find();
      if (!entry)
        return report(
          "hidden",
          `This caller sees no such tool${suggest(name, [...gateway.views.for(caller).tools.keys()]).replace(/^; known.*/, "")}`,
        );
      const judged = await gateway.hooks("dryRun")[0]?.(caller, entry, new Json(argumentsFor(entry.definition)));
      const unrun = gateway.plugins.names.length > 0 ? "; your plugins were not run" : "";
      return report(judged?.action ?? "allow", gateway.secrets.mask(judged?.why ?? "no rule matches") + unrun);
    },
    "unlisted",
  );
}

export function call(
  name: string,
  words: string[],
  options: TargetOptions & { json?: boolean; dryRun?: boolean; as?: string },
): Promise<number> {
  const argumentsFor = readArguments(words);
  if (options.dryRun) return dryRun(name, argumentsFor, options);
  if (options.as !== undefined) throw new Error("--as needs --dry-run; to make a call with a key, use --url");
  return withTarget(
    options,
    async (gateway, caller) => {
      await untilKnown(gateway, caller, name);
      const view = gateway.views.for(caller);
      const entry = view.ownTools.get(name) ?? view.tools.get(name) ?? view.appTool(name);
      const hint = view.tools.has(name) ? "" : "; `switchboard tools` lists them";
      const params = new Json(`{"name":${quote(name)},"arguments":${argumentsFor(entry?.definition)}}`);
      const { kind, body } = await callWithApprovals(gateway, params, caller);
      if (kind === "error") throw new Error(`${body.value.message} (${body.value.code})${hint}`);
      if (!isComplete({ kind, body }))
        throw new Error(`${name} did not finish (${body.value.resultType}); call it from an MCP host`);
      const blocks = body.array("content").map(show);
      say(options.json ? body.text : blocks.join("\n") || (body.members.get("structuredContent") ?? ""));
      return body.value.isError ? 1 : 0;
    },
    "unlisted",
  );
}

/** Calls a tool, and puts each approval that rules ask for to the user. Any other question is the reply. */
function callWithApprovals(gateway: Gateway, params: Json, caller: Caller): Promise<Reply> {
  // At a prompt Ctrl-C is a key, and must still end the command.
  const keyboard = hasKeyboard() ? new Keyboard(() => process.emit("SIGINT")) : undefined;
  return askAndRetry(
    params,
    (round) => gateway.request("tools/call", round.params, caller, { capabilities: TERMINAL_CAPABILITIES }),
    async ({ value: requests }) => {
      if (!Object.values(requests).every((request) => isApproval(dig(request, "params")))) return undefined;
      const answers: [string, JsonObject][] = [];
      for (const [key, request] of Object.entries(requests))
        answers.push([key, await askApproval(dig(request, "params"), keyboard)]);
      return { responses: quote(Object.fromEntries(answers)) };
    },
    () => undefined,
  );
}
