import type { Entry } from "../catalog/catalog.ts";
import type { View } from "../catalog/view.ts";
import type { Views } from "../catalog/views.ts";
import type { Config } from "../config/load.ts";
import type { Log, Secrets } from "../log.ts";
import type { Call, Reply } from "../protocol/call.ts";
import type { Store } from "../store/store.ts";
import type { Instance } from "../upstream/instance.ts";
import type { Target } from "../upstream/mcp/adapter.ts";
import type { Upstream } from "../upstream/upstream.ts";
import type { Observer } from "./observe.ts";
import type { Signer } from "./signer.ts";

/** Where a call goes. */
export interface Route {
  view: View;
  upstream: Upstream;
  instance: Instance;
  target: Target;
  /** The tool or prompt that it calls. */
  entry?: Entry;
}

/** `route` is set by the stage of that name. */
export type RoutedCall = Call & { route?: Route };

export type Handler = (call: RoutedCall) => Promise<Reply>;
export type Stage = (next: Handler) => Handler;

/** What stages work with. A reload replaces `config` and `views`, so stages read them for each call. */
export interface Services {
  readonly config: Config;
  readonly views: Views;
  readonly store: Store;
  readonly signer: Signer;
  readonly log: Log;
  readonly secrets: Secrets;
  readonly observers: Set<Observer>;
}

export function routeOf({ route }: RoutedCall): Route {
  if (!route) throw new Error("this stage must come after route");
  return route;
}
