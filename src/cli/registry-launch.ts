// Turns a registry's packages and remotes into entries of a config.

import { type Texts, withoutEmpty } from "../hosts/host.ts";
import type { ImportedServer } from "../hosts/translate.ts";
import {
  type Argument,
  type Input,
  type Inputs,
  ON,
  type Package,
  type RegistryEntry,
  type Remote,
} from "./registry-entry.ts";
import { flagOf, RUNNERS, type Runner, type Sorted, sortArguments, Unusable } from "./registry-runners.ts";

/** One way to run or reach a server. */
export interface LaunchOption {
  /** `remote`, or a package's type. */
  kind: string;
  /** Why it cannot be used. */
  problem?: string;
  launch(inputs: Inputs): ImportedServer;
}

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

const keyOf = (argument: Argument): string =>
  flagOf(argument)?.replace(/^-+/, "") || argument.valueHint || argument.name || "argument";

/** An argument as one word, as an option with its value, or as nothing. */
function filled(argument: Argument, inputs: Inputs): string[] {
  const [flag, text] = [flagOf(argument), inputs.fill(keyOf(argument), argument)];
  return text === undefined ? [] : [...(flag ? [flag] : []), text];
}

function serverWords(argument: Argument, inputs: Inputs): string[] {
  const flag = flagOf(argument);
  const { value, format, isSecret, valueHint, choices, description } = argument;
  if (flag && format === "boolean") {
    const isOn = inputs.isOn(keyOf(argument), argument);
    // Leaving out a switch that is on by default would not turn it off.
    return isOn ? [flag] : ON.test(argument.default ?? "") ? [`${flag}=false`] : [];
  }
  // The registry's schema cannot say that a flag takes no value, so that is inferred.
  const isBare = !(value || argument.default || isSecret || valueHint || format || description || choices.length > 0);
  return flag && isBare ? [flag] : filled(argument, inputs);
}

/** Here the runner's table says whether an option takes a value, as a wrong guess would shift the package's place. */
function runnerWords(argument: Argument, runner: Runner, inputs: Inputs): string[] {
  const flag = argument.name ?? "";
  if (runner.switches?.test(flag)) return inputs.isOn(keyOf(argument), argument) ? [flag] : [];
  return runner.fixed?.test(flag) ? [flag, argument.value ?? ""] : filled(argument, inputs);
}

const valuesOf = (named: (Input & { name: string })[], inputs: Inputs): Texts =>
  Object.fromEntries(
    named.flatMap((input) => {
      const text = inputs.fill(input.name, input);
      return text === undefined ? [] : [[input.name, text]];
    }),
  );

/** The words that name the package at its version, and its program. */
function packageWords(found: Package, runner: Runner, { from }: Sorted): string[] {
  const exact = pinned(found);
  if (!exact) throw new Unusable("it names no package at a fixed version");
  if (!from || !runner.from?.[0]) return [exact];
  const requirement = found.registryType === "pypi" ? `${found.identifier}${from.extras}==${found.version}` : exact;
  return [runner.from[0], requirement, from.program];
}

function packageLaunch(found: Package): LaunchOption["launch"] {
  const runner = RUNNERS.get(found.registryType);
  if (!runner) throw new Unusable("the gateway cannot run this type of package");
  if ((found.transport?.type ?? "stdio") !== "stdio")
    throw new Unusable("it serves HTTP, so start it yourself and add its URL");
  const host = hostOf(found.registryBaseUrl);
  if (host && runner.source?.test(host) === false)
    throw new Unusable(`it comes from ${host}, so add its command yourself`);
  const sorted = sortArguments(found, runner);
  const target = packageWords(found, runner, sorted);
  return (inputs) => {
    const runtime = sorted.forRunner.flatMap((one) => runnerWords(one, runner, inputs));
    const own = sorted.forServer.flatMap((one) => serverWords(one, inputs));
    const env = { ...valuesOf(sorted.variables, inputs), ...inputs.unused };
    const passed = found.registryType === "oci" ? Object.keys(env).flatMap((name) => ["-e", name]) : [];
    const tail = own.length > 0 ? [...(runner.beforeArguments ?? []), ...own] : [];
    const args = [...runner.options, ...runtime, ...passed, ...target, ...tail];
    return withoutEmpty({ command: runner.command, args, env });
  };
}

function remoteLaunch({ type, url, variables, headers }: Remote, inputs: Inputs): ImportedServer {
  const address = inputs.fill("url", { value: url, variables, isRequired: true, choices: [] });
  return withoutEmpty({ url: address, transport: TRANSPORTS.get(type), headers: valuesOf(headers, inputs) });
}

/** Packages come first, as only they have a version that stays fixed. */
export function waysOf({ packages, remotes }: RegistryEntry): LaunchOption[] {
  const installed = packages.map((found): LaunchOption => {
    try {
      return { kind: found.registryType, launch: packageLaunch(found) };
    } catch (error) {
      if (!(error instanceof Unusable)) throw error;
      return { kind: found.registryType, problem: error.message, launch: () => ({}) };
    }
  });
  const reached = remotes
    .toSorted((a, b) => Number(a.type === "sse") - Number(b.type === "sse"))
    .map((remote): LaunchOption => {
      const isKnown = TRANSPORTS.has(remote.type) && /^(https?:\/\/|\{)/.test(remote.url);
      const problem = isKnown ? undefined : "its transport or URL is of an unknown kind";
      return { kind: "remote", problem, launch: (inputs) => remoteLaunch(remote, inputs) };
    });
  return [...installed, ...reached];
}
