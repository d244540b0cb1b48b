import { join } from "node:path";
import type { Cancellation } from "../../lib/async.ts";
import { lazy } from "../../lib/lazy.ts";
import { stateFolder } from "../../lib/paths.ts";
import type { Backend, BackendContext, ProcessLaunch, Setup } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { cancelledError, GatewayError, messageOf } from "../../protocol/errors.ts";
import { saidIn, withRemark } from "../../protocol/results.ts";
import type { Sandbox } from "./confine.ts";
import { Fetcher } from "./fetch.ts";
import { parseHost } from "./hosts.ts";
import type { Namespace } from "./namespace.ts";
import { packageOf } from "./packages.ts";
import { sandboxFailure } from "./plan.ts";
import { Refusals } from "./refusals.ts";
import { type Wrapped, wrap } from "./wrap.ts";

const loadNetwork = lazy(() => import("./network.ts"));

/** How much of a failure's text is searched for a sign of the sandbox. */
const MAX_SAID = 65_536;
/** How often a sandbox is checked for replaced files between calls. */
const WATCH_MS = 1000;

export const setup: Setup = (gateway, config) => {
  const fetcher = gateway.keep("sandbox packages", () => new Fetcher());
  const homes = join(stateFolder(config.env), "sandboxes");
  const { services } = gateway;
  // The configured port counts under `stdio` too, as a `serve` of the same config may be running beside it.
  const isGatewayPort = (port: number): boolean =>
    port === config.listen.port || (services.origin !== "" && port === Number(new URL(services.origin).port || 80));

  async function networkFor(list: string[], refusals: Refusals): Promise<Namespace> {
    if (process.platform !== "linux") throw sandboxFailure("only Linux can keep a server to a list of hosts");
    const hosts = list.flatMap((entry) => parseHost(entry) ?? []);
    return (await loadNetwork()).openNetwork({ hosts, env: config.env, isGatewayPort, refusals });
  }

  async function confined(
    launch: ProcessLaunch,
    sandbox: Sandbox,
    context: BackendContext,
    cancellation: Cancellation,
  ): Promise<Wrapped> {
    const around = { homes, gatewayEnv: config.env, inherited: context.env };
    const owner = digest(
      JSON.stringify([config.file, context.settings().name, context.instance.audience.principal?.id]),
    );
    const wanted = packageOf(launch, { ...config.env, ...launch.env }, sandbox.worksAtHome ? undefined : launch.cwd);
    const installing = wanted && fetcher.install(wanted, launch, sandbox, around, context);
    // Other starts may share the fetch, so it goes on.
    if (installing) await cancellation.race(installing);
    if (cancellation.cancelled) throw cancelledError();
    const home = join(homes, owner.slice(0, 32));
    return wrap(launch, sandbox, { ...around, home, installed: await installing, runtimes: wanted?.runtimes });
  }

  gateway.hook("backend", (next) => async (context, cancellation) => {
    const { launch, confinement } = context.settings();
    if (launch.kind !== "process" || !confinement) return next(context, cancellation);
    const refusals = new Refusals(confinement, context);
    const remark = (why = refusals.explain(context.instance.output.summary())): string =>
      `it is sandboxed${why && `, and ${why}`}`;
    context.instance.remark = remark;
    const opening = Array.isArray(confinement.network) ? networkFor(confinement.network, refusals) : undefined;
    const wrapping = confined(launch, confinement, context, cancellation);
    const release = (): void => {
      for (const made of [wrapping, opening]) made?.then(({ close }) => close()).catch(() => {});
    };
    const [wrapped, network] = await Promise.all([wrapping, opening]).catch((error) => {
      release();
      throw error instanceof GatewayError ? error : sandboxFailure(messageOf(error));
    });
    const inner = wrapped.launch;
    const [command = "", ...args] = [...(network?.entry ?? []), inner.command, ...inner.args];

    const explained = (error: GatewayError, isAtStart = false): GatewayError => {
      const why = refusals.explain(context.instance.output.summary());
      const reason = why && isAtStart ? "sandboxed" : error.details.reason;
      const unquoted = `${error.details.unquoted ?? error.message}; it is sandboxed`;
      const message = `${error.message}; ${remark(why)}`;
      return new GatewayError(error.code, message, { ...error.details, reason, unquoted });
    };
    const inside: BackendContext = {
      ...context,
      // The wrapped launch already holds all the variables that the server may inherit.
      env: {},
      settings: () => ({ ...context.settings(), launch: { ...inner, command, args } }),
      lost: (error) => context.lost(explained(error)),
    };
    const backend = await next(inside, cancellation).catch((error) => {
      release();
      throw explained(GatewayError.from(error), true);
    });
    const close = backend.close.bind(backend);
    const send = withReasons(backend, refusals, explained);
    const restartIfUncovered = (): string | undefined => {
      const path = wrapped.uncovered();
      if (path && context.instance.backend === backend) {
        context.log.info(`${path} was replaced, so the server restarts in a sandbox that covers it`);
        context.instance.restart();
      }
      return path;
    };
    const timer = setInterval(restartIfUncovered, WATCH_MS).unref();
    const call: Backend["call"] = async (sent, target) => {
      const path = restartIfUncovered();
      // A call that is unsent goes to the next process.
      if (path)
        throw new GatewayError("unavailable", `it is restarting, as ${path} was replaced`, { delivery: "unsent" });
      return send(sent, target);
    };
    return Object.assign(backend, {
      call,
      close() {
        clearInterval(timer);
        return close().finally(release);
      },
    });
  });
};

/** The backend's `call`, which adds to a tool's error what the sandbox may have had to do with it. */
function withReasons(
  backend: Backend,
  refusals: Refusals,
  explained: (error: GatewayError) => GatewayError,
): Backend["call"] {
  const send = backend.call.bind(backend);
  return async (call, target) => {
    const since = performance.now();
    const reply = await send(call, target).catch((error) => {
      throw error instanceof GatewayError && error.details.reason === "exited" ? explained(error) : error;
    });
    const { kind, body } = reply;
    if (!target.tool || (kind !== "error" && (kind !== "result" || body.value.isError !== true))) return reply;
    const said = kind === "error" ? String(body.value.message) : saidIn(body);
    const why = refusals.explain(said.slice(0, MAX_SAID), since);
    if (!why) return reply;
    const remark = `This server is sandboxed, and ${why}.`;
    const told =
      kind === "error" ? body.with({ message: JSON.stringify(`${said} (${remark})`) }) : withRemark(body, remark);
    return { ...reply, body: told };
  };
}
