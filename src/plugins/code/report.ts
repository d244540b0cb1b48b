// What a model reads when a script has ended: its answer, and all that it would not otherwise know of.

import { digest } from "../../protocol/digest.ts";
import { dig, type Json, quote } from "../../protocol/json.ts";
import { blocksOf, remarkBlock, resultOf, textBlock } from "../../protocol/results.ts";
import type { Media, Outcome } from "./messages.ts";

const MAX_NAMED_CALLS = 12;

/** A block of a call's result that is not text. */
interface Attachment {
  noun: string;
  /** Of an image's or a sound's data, to tell whether the script returned it. */
  digest?: string;
}

export interface CallMade {
  name: string;
  state: "ok" | "failed" | "cancelled" | "refused";
  attachments: Attachment[];
}

const NOUNS = new Map<unknown, string>(
  Object.entries({ image: "image", audio: "audio clip", resource: "resource", resource_link: "resource link" }),
);

/** A script that took the whole result has seen its resources, so only media can then go unnoticed. */
export const attachmentsOf = (result: Json, isRaw: boolean): Attachment[] =>
  blocksOf(result).flatMap((block) => {
    const [noun, data] = [NOUNS.get(dig(block, "type")), dig(block, "data")];
    if (noun && typeof data === "string") return { noun, digest: digest(data) };
    return noun && !isRaw ? { noun } : [];
  });

function tally(labels: string[]): [label: string, count: number][] {
  const counts = new Map<string, number>();
  for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + 1);
  return [...counts];
}

/** `a ×3, b (failed)`, so that a second attempt need not repeat a write. */
function listCalls(calls: CallMade[]): string {
  const states = calls.map(({ name, state }) => (state === "ok" || state === "refused" ? name : `${name} (${state})`));
  const labels = tally(states).map(([label, count]) => (count > 1 ? `${label} ×${count}` : label));
  const rest = labels.length - MAX_NAMED_CALLS;
  return labels.slice(0, MAX_NAMED_CALLS).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function droppedRemark(calls: CallMade[], media: Media[]): string[] {
  const shown = new Set<unknown>(media.map(({ data }) => digest(data)));
  const dropped = calls.flatMap(({ attachments }) => attachments).filter((one) => !shown.has(one.digest));
  if (dropped.length === 0) return [];
  const counts = tally(dropped.map(({ noun }) => noun)).map(([noun, n]) => `${n} ${noun}${n > 1 ? "s" : ""}`);
  return [`Not shown: ${counts.join(", ")} from the script's calls. To see such a block, return tools.NAME.raw(…).`];
}

export function report(outcome: Outcome, log: string[], calls: CallMade[]): Json {
  const remarks = log.length > 0 ? [log.join("\n")] : [];
  const refused = calls.filter(({ state }) => state === "refused");
  const refusals = refused.length > 0 ? [`Calls that were refused, and did not run: ${listCalls(refused)}.`] : [];
  if ("failure" in outcome) {
    const ran = calls.filter(({ state }) => state !== "refused");
    const none = refused.length > 0 ? "No call ran." : "It made no calls.";
    const lines = [
      `The script failed${outcome.line ? ` at line ${outcome.line}` : ""}: ${outcome.failure}`,
      ran.length > 0 ? `Calls already made, which are not undone: ${listCalls(ran)}.` : none,
      ...refusals,
      outcome.advice ?? "Mend the cause, and run only what remains to be done.",
    ];
    return resultOf([...remarks.map(remarkBlock), textBlock(lines.join("\n"))], true);
  }
  const { answer, media } = outcome;
  const unawaited = calls.filter(({ state }) => state === "cancelled");
  if (unawaited.length > 0) remarks.push(`The script ended before these calls did: ${listCalls(unawaited)}.`);
  if (outcome.hasTimers) remarks.push("The script ended before a setTimeout of its own was due.");
  remarks.push(...refusals, ...droppedRemark(calls, media));
  if (answer === undefined && log.length === 0) remarks.push("The script returned nothing; use `return`.");
  return resultOf([...remarks.map(remarkBlock), ...media.map(quote), textBlock(answer ?? "null")]);
}
