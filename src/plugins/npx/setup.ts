import { join } from "node:path";
import { lazy } from "../../lib/lazy.ts";
import { stateFolder } from "../../lib/paths.ts";
import type { Setup } from "../../plugin.ts";
import { asNpx } from "./launch.ts";

/** A session that calls no such server needs none of this. */
const loadProgram = lazy(() => import("./program.ts"));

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
