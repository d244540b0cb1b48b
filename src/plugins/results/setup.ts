// Shortens the results that are over a profile's `maxResult`, and lists `read_result` for the rest of them.

import { randomBytes } from "node:crypto";
import type { Call, Context, Entry, LocalTool, Profile, Reply, Setup } from "../../plugin.ts";
import { Json } from "../../protocol/json.ts";
import { isComplete } from "../../protocol/messages.ts";
import { scriptsOf } from "../code/scripts.ts";
import { KeptResults } from "./kept.ts";
import { READ_RESULT, readResult } from "./read.ts";
import { ShorteningThread } from "./thread.ts";

const DEFAULT_MAX_RESULT = 20 * 2 ** 10;

/** The most bytes of a result that a profile's hosts get, if there is a limit. */
const maxResultOf = (profile: Profile | undefined): number | undefined =>
  profile?.maxResult ?? (profile && profile.mode !== "list" ? DEFAULT_MAX_RESULT : undefined);

/** A model needs the definitions that it searched for whole, and `limit` already bounds them. */
const isSearch = (entry: Entry | undefined): boolean => entry?.source.isOwn === true && entry.name === "search_tools";

/** A direct tool answers as in list mode. It keeps its `outputSchema`, so hosts would reject an outline in place of its result. */
function limitOf({ view, entry }: Context["route"]): number | undefined {
  if (isSearch(entry)) return undefined;
  if (!entry || !view.isDirect(entry)) return maxResultOf(view.profile);
  const limit = view.profile?.maxResult;
  return limit && !view.describe(entry).value.outputSchema ? limit : undefined;
}

export const setup: Setup = (gateway) => {
  const kept = gateway.keep("kept results", (services) => new KeptResults(services));
  const thread = gateway.keep("shortening thread", () => new ShorteningThread());
  const scripts = scriptsOf(gateway);

  async function fit({ method, caller }: Call, reply: Reply, limit: number): Promise<Reply> {
    // A UTF-16 unit takes at most three bytes in UTF-8, so a short reply needs no measuring.
    if (reply.body.size * 3 <= limit || !isComplete(reply)) return reply;
    const shorten = (id?: string) =>
      thread.shorten(caller.principal.id, reply.body, { isTask: method === "tasks/get", limit, id });
    const id = randomBytes(12).toString("hex");
    let short = await shorten(id);
    // Only now is its size known. If it cannot be kept, the host must not be given the id.
    if (short?.toKeep && !(await kept.add(caller, id, Buffer.from(short.toKeep.buffer)))) short = await shorten();
    return short ? { ...reply, body: new Json(short.text) } : reply;
  }

  gateway.hook("call", (next) => (call) => {
    const hasResult = call.method === "tools/call" || call.method === "tasks/get";
    // A script gets its calls' results whole.
    const limit = hasResult && !call.context.isInner ? limitOf(call.context.route) : undefined;
    if (limit === undefined) return next(call);
    return next(call).then((reply) => fit(call, reply, limit));
  });

  gateway.hook("keptResult", (call, id) => kept.get(call.caller, id));

  const run: LocalTool["run"] = (call, input) =>
    readResult(call, input, kept, scripts, maxResultOf(gateway.services.views.for(call.caller).profile) ?? Infinity);
  gateway.hook("tools", {
    isListedBy: (profile) => maxResultOf(profile) !== undefined,
    // A result over `maxResult` loses its `structuredContent`, which hosts demand of a tool that has this schema.
    edit: (definition, entry) => (isSearch(entry) ? definition : definition.with({ outputSchema: undefined })),
    tools: [{ definition: READ_RESULT, run }],
  });
};
