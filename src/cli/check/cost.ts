// What a server costs beside its tokens.

import { measureProcesses } from "../../lib/process-sizes.ts";
import type { Instance } from "../../upstream/instance.ts";

/** Such as `61 MB` and `starts in 0.4 s`, for an instance that has just started. */
export async function costsOf({ pid, startMs }: Instance): Promise<string[]> {
  const megabytes = pid === undefined ? 0 : ((await measureProcesses())([pid])?.bytes ?? 0) / 2 ** 20;
  const time =
    startMs === undefined
      ? []
      : [`starts in ${startMs < 995 ? `${Math.ceil(startMs)} ms` : `${(startMs / 1000).toFixed(1)} s`}`];
  return [...(megabytes > 0 ? [`${Math.ceil(megabytes)} MB`] : []), ...time];
}
