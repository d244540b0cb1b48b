import { randomUUID } from "node:crypto";
import { lazy } from "../../lib/lazy.ts";
import type { Server, Services, Setup } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dig } from "../../protocol/json.ts";
import type { Counters } from "../metrics/counters.ts";
import { countersOf } from "../metrics/setup.ts";
import type { ApprovalQueue } from "./approval-queue.ts";

/** Opens the dashboard and the control socket. It is new in each process, and `serve` prints it in a link. */
export const ADMIN_TOKEN = randomUUID();

/** What this plugin keeps across reloads. */
export interface Admin {
  services: Services;
  counters: Counters;
  /** There is only one, as it makes each caller's requests take turns. */
  loadQueue(): Promise<ApprovalQueue>;
  token: string;
  /** The token of a link that may be in a log. It opens the dashboard only while there is no `auth`. */
  loggedToken?: string;
  startedByReload: WeakSet<Server>;
  hasControlSocket?: boolean;
}

const loadSavedOutput = lazy(() => import("./saved-output.ts"));

const SAVED_LINES = 200;
/** Some hosts end a gateway with SIGKILL, so output is saved as it comes, and not only at the end. */
const SAVE_AFTER_MS = 300;

/** Gathers the last lines of each server, and saves those of the servers that have printed more. */
function outputKeeper(services: Services): { add(server: string, line: string): void; close(): Promise<void> } {
  const printed = new Map<string, string[]>();
  const unsaved = new Set<string>();
  const save = async (): Promise<void> => {
    if (unsaved.size === 0) return;
    const loaded = await loadSavedOutput().catch(() => undefined);
    for (const server of unsaved) loaded?.saveOutput(services, server, printed.get(server) ?? []);
    unsaved.clear();
  };
  const add = (server: string, line: string): void => {
    const lines = printed.get(server) ?? [];
    // A slice would keep all of a huge line alive.
    if (lines.push(structuredClone(line)) > SAVED_LINES) lines.shift();
    printed.set(server, lines);
    if (unsaved.size === 0) setTimeout(save, SAVE_AFTER_MS).unref();
    unsaved.add(server);
  };
  return { add, close: save };
}

export const setup: Setup = (gateway, config) => {
  const { services } = gateway;
  const counters = countersOf(gateway);
  const loadQueue = lazy(async () => new (await import("./approval-queue.ts")).ApprovalQueue(services));
  const fresh: Admin = { services, counters, loadQueue, token: ADMIN_TOKEN, startedByReload: new WeakSet() };
  const admin = gateway.keep("admin", () => fresh);
  // hono loads with the first request for a route other than MCP's, which a laptop's gateway may never get.
  const loadRoutes = gateway.keep("routes", () => lazy(async () => (await import("./routes.ts")).portRoutes(admin)));
  const before = new Set(services.servers);
  gateway.hook("reloaded", () => {
    for (const server of services.servers) if (!before.has(server)) admin.startedByReload.add(server);
    before.clear();
  });
  if (dig(config, "history") !== false) {
    const keeper = gateway.keep("output", outputKeeper);
    gateway.hook("output", (text, source) => {
      if (admin.hasControlSocket) keeper.add(source.name, text);
      return text;
    });
  }
  gateway.hook("route", async (request, response) => (await loadRoutes())(request, response));
  gateway.hook("approver", (subject, request, cancellation) => {
    if (!admin.hasControlSocket && !services.origin && !services.store.replicas) return undefined;
    return admin.loadQueue().then((queue) => queue.waitFor(subject, request, cancellation));
  });
  gateway.hook("serving", async (url) => {
    admin.hasControlSocket = true;
    const { openControlSocket } = await import("./control-socket.ts");
    await openControlSocket(admin, url).catch((error) =>
      services.log.warn(`\`switchboard status\` will not find this gateway: ${messageOf(error)}`),
    );
    if (!url) return undefined;
    // The token is in the fragment, which browsers never send. The lasting one goes only to a terminal, since any
    // other output may be a log, whose readers are not all admins.
    if (!process.stdout.isTTY && !services.config.auth) admin.loggedToken = randomUUID();
    const token = process.stdout.isTTY ? admin.token : admin.loggedToken;
    const credential =
      services.hooks("dashboardSignIn").length > 0 ? "your company account" : "a key that has admin: true";
    return `Dashboard: ${new URL("/", url)}${token ? `#token=${token}` : ` (sign in with ${credential})`}`;
  });
};
