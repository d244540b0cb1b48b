// Finds, in what a server printed before it failed, the few lines that say why.

const MOST_LINES = 5;
const LONGEST_LINE = 300;

const USAGE = /^\s*(usage\b|(options|commands|flags|arguments|positionals):\s*$)/i;
const ERROR = /^\S*(Error|Exception)\b|\b(error|fatal|panic)\s*[:\]]|\b(ERROR|FATAL)\b|^Error\b/;
const COMPLAINT =
  /\b(error|fatal|missing|required|invalid|unknown|unrecogni[sz]ed|cannot|failed|must|not (found|set))\b/i;
const TRACE = /^\s+at |^\s+File "|^Traceback \(|^Node\.js v|^\s*[}\]^~]+,?$|^npm (warn|notice) /;

export const startsUsage = (line: string): boolean => USAGE.test(line);

/** Without stack traces, and without the place and line of source that stand above a `^`. */
function withoutTraces(lines: string[]): string[] {
  const isCaret = (at: number): boolean => /^\s*[\^~]+$/.test(lines[at] ?? "");
  return lines.filter((line, at) => !TRACE.test(line) && !isCaret(at + 1) && !(isCaret(at + 2) && /:\d+$/.test(line)));
}

/** A message is often printed again, with or without words before it. */
function once(lines: string[]): string[] {
  const gist = (line: string): string => line.replace(/^.*\b(\w*error|fatal)\b[^:]*:\s+(?=\S)/i, "");
  return lines.filter((line, at) => lines.findIndex((other) => gist(other) === gist(line)) === at);
}

function causeIn(lines: string[]): string[] {
  const errors = lines.filter((line) => ERROR.test(line)).slice(-3);
  if (errors.length === 0) return lines;
  // What is indented under an error is its fields, which would push it out of sight.
  const last = lines.filter((line) => /^\S/.test(line)).slice(-3);
  const [firstAt = 0] = errors.map((error) => lines.lastIndexOf(error));
  const explains = (at: number): boolean => errors.includes(lines[at - 1] ?? "") && /[:{]$/.test(lines[at - 1] ?? "");
  return lines.filter((line, at) => errors.includes(line) || explains(at) || (at > firstAt && last.includes(line)));
}

/** Most programs say what is wrong above their usage text, and some below it. */
function besideUsage(above: string[], [heading = "", ...rest]: string[]): string[] {
  const sentences = rest.filter((line) => /^\S/.test(line) && !/^-|:$/.test(line));
  const complaints = sentences.filter((line) => ERROR.test(line) || (line === rest.at(-1) && COMPLAINT.test(line)));
  const cause = [...causeIn(above), ...complaints];
  return cause.length > 0 ? cause : [heading, ...sentences.slice(-1)];
}

/** On one line. `lines` are in the order printed. */
export function lastWords(lines: string[]): string {
  const said = withoutTraces(lines);
  const usageAt = said.findIndex(startsUsage);
  const cause = usageAt < 0 ? causeIn(said) : besideUsage(said.slice(0, usageAt), said.slice(usageAt));
  return once(cause.map((line) => line.trim().slice(0, LONGEST_LINE)))
    .slice(-MOST_LINES)
    .join(" | ");
}
