// The ways to run or reach a registry's server, as entries of a config.
import type { ImportedServer } from "../../hosts/import/translate.ts";
import type { Inputs } from "./inputs.ts";
import type { Argument, Entry, Input, Package, Remote } from "./schema.ts";

export interface Way {
  /** `remote`, or a package's type. */
  kind: string;
  /** Why it cannot be used. */
  problem?: string;
  launch(inputs: Inputs): ImportedServer;
}

interface Runner {
  command: string;
  /** What always comes first. An entry's own `runtimeHint` is ignored, as it could name any program. */
  options: string[];
  /** The registry that the runner installs from. A package of the same name elsewhere is another program. */
  source?: RegExp;
  beforeArguments?: string[];
}

const RUNNERS = new Map<string, Runner>([
  ["npm", { command: "npx", options: ["-y"], source: /(^|\.)npmjs\.(org|com)$/ }],
  ["pypi", { command: "uvx", options: [], source: /(^|\.)pypi\.org$/ }],
  ["oci", { command: "docker", options: ["run", "-i", "--rm"] }],
  ["nuget", { command: "dnx", options: ["--yes"], source: /(^|\.)nuget\.org$/, beforeArguments: ["--"] }],
]);
const TRANSPORTS = new Map([
  ["streamable-http", "http"],
  ["sse", "sse"],
]);
const PACKAGE_NAME = /^(@\w[\w.-]*\/)?\w[\w.-]*$/;
/** To npm, `1` and `1.2` are ranges. */
const exactVersion = (type: string): RegExp =>
  type === "npm" ? /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/ : /^v?\d[\w.+!-]*$/;

const hostOf = (url: string | null | undefined): string => (url && URL.canParse(url) ? new URL(url).host : "");

/** The package at its fixed version, as its runner names it. */
function pinned({ registryType, registryBaseUrl, identifier, version }: Package): string | undefined {
  if (registryType !== "oci")
    return PACKAGE_NAME.test(identifier) && exactVersion(registryType).test(version ?? "")
      ? `${identifier}@${version}`
      : undefined;
  // Older entries give the image's host and tag apart from its name.
  const host = /^[^/]*[.:][^/]*\//.test(identifier) ? "" : hostOf(registryBaseUrl);
  const image = `${host && `${host}/`}${identifier}${/:[^/]+$/.test(identifier) ? "" : `:${version || "latest"}`}`;
  return /^\w[\w./:@-]*$/.test(image) && !image.endsWith(":latest") ? image : undefined;
}

function packageProblem(found: Package, runner: Runner | undefined): string | undefined {
  if (!runner) return "the gateway cannot run this type of package";
  if ((found.transport?.type ?? "stdio") !== "stdio") return "it serves HTTP, so start it yourself and add its URL";
  const host = hostOf(found.registryBaseUrl);
  if (host && runner.source?.test(host) === false) return `it comes from ${host}, so add its command yourself`;
  return pinned(found) ? undefined : "it names no package at a fixed version";
}

function wordsOf(argument: Argument, inputs: Inputs): string[] {
  const flag = argument.type === "named" ? argument.name : undefined;
  const { value, format, isSecret, valueHint, choices, description } = argument;
  const isBare = !value && !argument.default && !isSecret && !valueHint && choices.length === 0;
  // The registry's schema cannot say that a flag takes no value, so that is inferred.
  if (flag && isBare && (format === "boolean" ? argument.isRequired : !format && !description)) return [flag];
  const text = inputs.fill(flag?.replace(/^-+/, "") || valueHint || argument.name || "argument", argument);
  return text === undefined ? [] : [...(flag ? [flag] : []), text];
}

const valuesOf = (named: (Input & { name: string })[], inputs: Inputs): Record<string, string> =>
  Object.fromEntries(
    named.flatMap((input) => {
      const text = inputs.fill(input.name, input);
      return text === undefined ? [] : [[input.name, text]];
    }),
  );

/** Some entries spell out the whole command line, with the package at no version. */
function repeatsOurs({ type, name, value }: Argument, { identifier }: Package, runner: Runner): boolean {
  const unversioned = (text: string): string => text.replace(/(?<=.)[:@][^/]*$/, "");
  if (type === "named") return runner.options.includes(name ?? "");
  return runner.options.includes(value ?? "") || unversioned(value ?? "") === unversioned(identifier);
}

/** Docker's `-e NAME=VALUE` as a variable, so that no secret shows in a list of processes. */
function asVariable(argument: Argument): (Input & { name: string }) | undefined {
  const [, name, value] = /^(\w+)=(.+)$/s.exec(argument.value ?? "") ?? [];
  return name && /^(-e|--env)$/.test(argument.name ?? "") ? { ...argument, name, value } : undefined;
}

/** A runner would take the `true` after a switch for the package. */
const runnerWords = (argument: Argument, inputs: Inputs): string[] =>
  argument.name && argument.format === "boolean" && argument.value === "true"
    ? [argument.name]
    : wordsOf(argument, inputs);

function packageLaunch(found: Package, runner: Runner, inputs: Inputs): ImportedServer {
  const given = found.runtimeArguments.filter((one) => !repeatsOurs(one, found, runner));
  const moved = given.map((one) => (found.registryType === "oci" ? asVariable(one) : undefined));
  const runtime = given.flatMap((one, at) => (moved[at] ? [] : runnerWords(one, inputs)));
  const variables = [...moved.filter((one) => one !== undefined), ...found.environmentVariables];
  const own = found.packageArguments.flatMap((one) => wordsOf(one, inputs));
  const env = { ...valuesOf(variables, inputs), ...inputs.unused };
  const passed = found.registryType === "oci" ? Object.keys(env).flatMap((name) => ["-e", name]) : [];
  const tail = own.length > 0 ? [...(runner.beforeArguments ?? []), ...own] : [];
  const args = [...runner.options, ...runtime, ...passed, pinned(found) ?? "", ...tail];
  return { command: runner.command, args, ...(Object.keys(env).length > 0 && { env }) };
}

function remoteLaunch({ type, url, variables, headers: named }: Remote, inputs: Inputs): ImportedServer {
  const address = inputs.fill("url", { value: url, variables, isRequired: true, choices: [] });
  const headers = valuesOf(named, inputs);
  return { url: address, transport: TRANSPORTS.get(type), ...(Object.keys(headers).length > 0 && { headers }) };
}

/** Packages come first, as only they have a version that stays fixed. */
export function waysOf({ packages, remotes }: Entry): Way[] {
  const installed = packages.map((found): Way => {
    const runner = RUNNERS.get(found.registryType);
    const launch = (inputs: Inputs): ImportedServer => (runner ? packageLaunch(found, runner, inputs) : {});
    return { kind: found.registryType, problem: packageProblem(found, runner), launch };
  });
  const reached = remotes
    .toSorted((a, b) => Number(a.type === "sse") - Number(b.type === "sse"))
    .map((remote): Way => {
      const isKnown = TRANSPORTS.has(remote.type) && /^(https?:\/\/|\{)/.test(remote.url);
      const problem = isKnown ? undefined : "its transport or URL is of an unknown kind";
      return { kind: "remote", problem, launch: (inputs) => remoteLaunch(remote, inputs) };
    });
  return [...installed, ...reached];
}
