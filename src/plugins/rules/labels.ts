// Which labels a server's or a tool's content has.

import { isNear } from "../../lib/suggest.ts";
import type { Call, Entry } from "../../plugin.ts";

interface Labelled {
  labels?: string[];
  tools?: Record<string, { labels?: string[] }>;
}

export const isAboutTask = ({ method, topic }: Call): boolean =>
  method.startsWith("tasks/") || topic?.kind === "taskIds";

/** A tool's own labels replace its server's. What is not a tool has its server's. */
export const labelsOf = ({ source, settings }: Pick<Entry, "source" | "settings">): string[] =>
  settings?.labels ?? source.settings.labels ?? [];

/** Those of a server and of all its tools. */
export const labelsIn = ({ labels = [], tools = {} }: Labelled): string[] => [
  ...labels,
  ...Object.values(tools).flatMap((tool) => tool.labels ?? []),
];

/** Describes each label that a condition names and that nothing carries. */
export function strayLabels(named: string[], carried: string[]): string[] {
  return named
    .filter((label) => !carried.includes(label))
    .map((label) => {
      const near = carried.find((other) => isNear(other, label));
      const advice = near ? `did you mean ${near}?` : "add it to a server's `labels`, or correct the condition";
      return `no server or tool has the label ${JSON.stringify(label)}; ${advice}`;
    });
}
