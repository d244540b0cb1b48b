// The programs that run a registry's packages, and which of an entry's `runtimeArguments` are theirs.
//
// A runner takes the first word that is no option for the package. Entries put their server's options and inputs among
// the runner's, so only options that are known here, with the right number of values, may come before the package.

import { type Argument, type Package, tellingWords } from "./registry-entry.ts";

export interface Runner {
  command: string;
  /** What always comes first. An entry's own `runtimeHint` is ignored, as it could name any program. */
  options: string[];
  /** The registry that the runner installs from. A package of the same name elsewhere is another program. */
  source?: RegExp;
  beforeArguments?: string[];
  /** The options that name the package, when the program has another name. We write the first. */
  from?: string[];
  /** Its options without a value that the launch has already, or that would break stdio. */
  needless: RegExp;
  /** Its other options without a value. */
  switches?: RegExp;
  /** Its options with a value. */
  valued?: RegExp;
  /** Its options whose value decides which code runs, and so must be the entry's own text. */
  fixed?: RegExp;
  /** Its options and variables that would run something else under the package's name. */
  refused: RegExp;
}

export const RUNNERS = new Map<string, Runner>(
  Object.entries({
    npm: {
      command: "npx",
      options: ["-y"],
      source: /(^|\.)npmjs\.(org|com)$/,
      from: ["--package", "-p"],
      needless: /^(-y|--yes|--)$/,
      switches: /^(-q|--(quiet|silent|prefer-(online|offline)|ignore-scripts|legacy-peer-deps))$/,
      refused: /^(--(call|registry|userconfig|node-options|script-shell)|npm_config_.*|NODE_OPTIONS)$/i,
    },
    pypi: {
      command: "uvx",
      options: [],
      source: /(^|\.)pypi\.org$/,
      from: ["--from"],
      needless: /^(-y|--)$/,
      switches: /^(-q|--(quiet|isolated|refresh|native-tls|no-cache|no-progress))$/,
      fixed: /^--(with|python|prerelease|exclude-newer|refresh-package|torch-backend)$/,
      refused:
        /^(--((default|extra)-index.*|index(-url)?|find-links|with-.+)|UV_(.*INDEX(_URL)?|FIND_LINKS|CONFIG_FILE|OVERRIDE|PYTHON))$/i,
    },
    oci: {
      command: "docker",
      options: ["run", "-i", "--rm"],
      needless: /^(-[itd]+|--(rm|interactive|tty|detach|))$/,
      switches: /^--(init|read-only|privileged)$/,
      valued:
        /^(-[evpuwml]|--(env(-file)?|volume|mount|tmpfs|publish|net(work)?|add-host|dns|hostname|name|label|user|group-add|workdir|cap-(add|drop)|security-opt|device|gpus|ipc|pid|memory(-swap)?|cpus|pids-limit|shm-size|ulimit|platform|pull))$/,
      fixed: /^--entrypoint$/,
      refused: /^DOCKER_(HOST|CONTEXT|CONFIG)$/i,
    },
    nuget: {
      command: "dnx",
      options: ["--yes"],
      source: /(^|\.)nuget\.org$/,
      beforeArguments: ["--"],
      needless: /^(-y|--(yes|prerelease|))$/,
      switches: /^--allow-roll-forward$/,
      refused: /^--((add-)?source|configfile)$/,
    },
  }),
);

/** These variables decide which code runs, under any runner. */
const LOADER_VARIABLE = /^(PATH|LD_PRELOAD|DYLD_INSERT_LIBRARIES)$/i;
/** These programs run whatever their arguments name. */
const LAUNCHER = /^(node|npx|npm|python[\d.]*|uvx?|pipx?|(ba|da|z)?sh|env|cmd|powershell|pwsh)(\.exe)?$/i;

/** The reason why a package cannot be added. */
export class Unusable extends Error {}

/** An entry's arguments and variables, each in its place. */
export interface Sorted {
  forRunner: Argument[];
  forServer: Argument[];
  variables: Package["environmentVariables"];
  /** Set if the package is named by the runner's `from` option. `extras` are Python's, such as `[mcp]`. */
  from?: { extras: string; program: string };
}

export const flagOf = ({ type, name }: Argument): string | undefined => (type !== "positional" && name) || undefined;

/** The entry's own text for an argument, unless an input has a part in it. */
function fixedText(argument: Argument | undefined): string | undefined {
  const text = argument?.value || argument?.default;
  return text && !/\{[\w.-]+\}/.test(text) ? text : undefined;
}

const takesValue = ({ from, valued, fixed, refused }: Runner, flag: string): boolean =>
  Boolean(from?.includes(flag)) || [valued, fixed, refused].some((pattern) => pattern?.test(flag));

/** Entries also write a runner's option as one word with its value, or as two positional arguments. */
function asNamed(given: Argument[], runner: Runner): Argument[] {
  const [rest, named]: [Argument[], Argument[]] = [[...given], []];
  for (let one = rest.shift(); one; one = rest.shift()) {
    const [, name = "", joined] =
      /^(-[\w-]+)(?:[= ](.+))?$/s.exec(flagOf(one) ?? (one.value || one.default || "")) ?? [];
    const own = flagOf(one) ? one : { ...one, type: "named", value: undefined, default: undefined };
    if (runner.needless.test(name)) continue;
    if (runner.switches?.test(name)) {
      const isBare = !own.default && own.format !== "boolean";
      named.push({ ...own, name, format: "boolean", value: joined || own.value || (isBare ? "true" : undefined) });
    } else if (!takesValue(runner, name)) named.push(one);
    else if (joined || own.value || own.default || own.valueHint || !rest[0] || flagOf(rest[0]))
      named.push({ ...own, name, value: joined ?? own.value });
    else named.push({ ...own, ...rest.shift(), type: "named", name });
  }
  return named;
}

/** Gives Python's extras, or an empty text, if `text` is the entry's own package at any version. */
function extrasIfOwn(text: string | undefined, { identifier, registryType }: Package): string | undefined {
  const normal = (name: string): string =>
    registryType === "pypi" ? name.toLowerCase().replace(/[_.]/g, "-") : name.replace(/(?<=.)[:@][^/]*$/, "");
  const [, name = text ?? "", extras = ""] =
    (registryType === "pypi" && /^([\w.-]+)(\[[\w, .-]+\])?\s*([=<>~@][^/]*)?$/.exec(text ?? "")) || [];
  return normal(name) === normal(identifier) ? extras : undefined;
}

/** Takes the program's name from the front of the server's arguments, if it is there. */
function takeProgram(misplaced: Argument[], own: Argument[], { identifier }: Package): string | undefined {
  const from = misplaced[0] && !flagOf(misplaced[0]) ? misplaced : own;
  const word = from[0] && !flagOf(from[0]) ? fixedText(from[0]) : undefined;
  if (from === misplaced && !/^\w[\w.-]*$/.test(word ?? "")) throw new Unusable("it names no fixed program to run");
  if (!word || !/^\w[\w.-]*$/.test(word)) return undefined;
  if (LAUNCHER.test(word)) throw new Unusable(`it runs ${word}, so add its command yourself`);
  // Among the package's own arguments, a word that is unlike its name is a subcommand, such as `serve`.
  if (from === own && !tellingWords(identifier).some((part) => tellingWords(word).includes(part))) return undefined;
  from.shift();
  return word;
}

/** Docker's `-e NAME=VALUE` as a variable, so that no secret shows in a list of processes. */
function asVariable(argument: Argument): Sorted["variables"][number] | undefined {
  const [, name, value] = /^(\w+)=(.+)$/s.exec(argument.value ?? "") ?? [];
  return name && /^(-e|--env)$/.test(argument.name ?? "") ? { ...argument, name, value } : undefined;
}

/** Leaves out an optional input that could change which code runs. Throws if the entry depends on it. */
function leaveOut(name: string, { value, isRequired }: Pick<Argument, "value" | "isRequired">): [] {
  if (value || isRequired) throw new Unusable(`its ${name} could change what runs, so add its command yourself`);
  return [];
}

/** Throws `Unusable` unless the entry's own package, and no input, decides what runs. */
export function sortArguments(found: Package, runner: Runner): Sorted {
  const [forRunner, misplaced]: [Argument[], Argument[]] = [[], []];
  const [own, variables] = [[...found.packageArguments], [...found.environmentVariables]];
  let extras: string | undefined;
  let isNamed = false;
  for (const one of asNamed(found.runtimeArguments, runner)) {
    const [flag, text] = [flagOf(one), fixedText(one)];
    const ownExtras = extrasIfOwn(text, found);
    if (!flag) {
      // Some entries spell out the whole command line.
      if (ownExtras === undefined) {
        if (![runner.command, ...runner.options].includes(text ?? "")) misplaced.push(one);
      } else if (misplaced.length === 0) [extras, isNamed] = [ownExtras || extras, true];
    } else if (runner.from?.includes(flag) && (ownExtras !== undefined || flag.startsWith("--"))) {
      if (ownExtras === undefined) leaveOut(flag, one);
      else extras = ownExtras;
    } else if (runner.refused.test(flag)) leaveOut(flag, one);
    else if (runner.fixed?.test(flag)) forRunner.push(...(text ? [{ ...one, value: text }] : leaveOut(flag, one)));
    else if (!runner.switches?.test(flag) && !runner.valued?.test(flag)) misplaced.push(one);
    else {
      const variable = asVariable(one);
      if (variable) variables.push(variable);
      else forRunner.push(one);
    }
  }
  const program = extras === undefined || isNamed ? undefined : takeProgram(misplaced, own, found);
  const steers = (name: string): boolean => LOADER_VARIABLE.test(name) || runner.refused.test(name);
  return {
    forRunner,
    forServer: [...misplaced, ...own],
    variables: variables.flatMap((one) => (steers(one.name) ? leaveOut(one.name, one) : one)),
    from: extras || program ? { extras: extras ?? "", program: program ?? found.identifier } : undefined,
  };
}
