import { basename, join } from "node:path";
import { lazy } from "../../lib/lazy.ts";
import { stateFolder } from "../../lib/paths.ts";
import type { ProcessLaunch, ServerSettings, Setup } from "../../plugin.ts";

/** A session that calls no such server needs none of this. */
const loadProgram = lazy(() => import("./program.ts"));

const NPX = process.platform === "win32" ? /^npx(\.cmd)?$/i : /^npx$/;

/** The launch, if it is npx's. Servers' READMEs tell Windows's users to write `cmd /c npx`, which is the same. */
function asNpx({ launch }: ServerSettings): ProcessLaunch | undefined {
  if (launch.kind !== "process") return undefined;
  const [option = "", command = "", ...args] = launch.args;
  const isThroughCmd =
    process.platform === "win32" && /^cmd(\.exe)? \/c$/i.test(`${basename(launch.command)} ${option}`);
  // With one of these characters, cmd has work of its own to do.
  const plain = isThroughCmd && !/[%&|<>^"]/.test(launch.args.join()) ? { ...launch, command, args } : launch;
  return NPX.test(basename(plain.command)) ? plain : undefined;
}

export const setup: Setup = (gateway, config) => {
  const folder = join(stateFolder(config.env), "npx");

  gateway.hook("backend", (next) => async (context, cancellation) => {
    const launch = asNpx(context.settings());
    // A sandbox has put its own command in npx's place by now.
    if (!launch) return next(context, cancellation);
    const program = await (await loadProgram()).programOf(launch, folder, context, cancellation);
    if (!program) return next(context, cancellation);
    context.instance.ran = program.launch;
    const settings: typeof context.settings = () => ({ ...context.settings(), launch: program.launch });
    return next({ ...context, settings }, cancellation).catch((error) => {
      if (!cancellation.cancelled) program.doubt();
      throw error;
    });
  });
};
