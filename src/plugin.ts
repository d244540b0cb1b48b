// All that a plugin may know of the gateway. Beside these types, a built-in plugin imports only the shared libraries
// (lib, protocol, http, secrets, store) and the plugins that it `needs`.
//
// A built-in plugin is a folder in plugins/ with a row in plugins/index.ts:
//
// - index.ts is its `Manifest`. It is always loaded, so it is small and imports no library. It declares the plugin's
//   config keys and commands, and says which configs use the plugin.
// - setup.ts is loaded with the first config that uses it. Its `Setup` runs once for each config, before that config
//   takes any call, and adds hooks. If any plugin's setup fails, the config is dropped, so a setup must change nothing
//   that the running config depends on. What must outlast a reload goes through `keep`.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { z } from "zod";
import type { Call, Caller, CallListener, Host, Principal, Reply, Stage, Topic } from "./call.ts";
import type { Entry, Member } from "./catalog/entries.ts";
import type { View } from "./catalog/view.ts";
import type { Views } from "./catalog/views.ts";
import type { Cli } from "./cli/plugin-cli.ts";
import type { Config } from "./config/load.ts";
import type { ConfigEntries, Limits, Profile } from "./config/schema.ts";
import type { ServerEntry } from "./config/server-schema.ts";
import type { HttpLaunch, Launch, ServerSettings } from "./config/servers.ts";
import type { Env } from "./config/variables.ts";
import type { Path, YamlFile } from "./config/yaml-file.ts";
import type { LocalRequest } from "./edge/modern.ts";
import type { Admitted } from "./edge/requests.ts";
import type { Cancellation } from "./lib/async.ts";
import type { Log } from "./lib/log.ts";
import type { ApprovalRequest, Confirmation, Decision } from "./pipeline/approval.ts";
import type { Signer } from "./pipeline/signer.ts";
import type { Definition } from "./protocol/definitions.ts";
import type { GatewayError } from "./protocol/errors.ts";
import type { Json } from "./protocol/json.ts";
import type { Listing } from "./protocol/lists.ts";
import type { CallRecord, LoginReport, ReloadStatus, ServerReport } from "./protocol/reports.ts";
import type { Secrets } from "./secrets/secrets.ts";
import type { Store } from "./store/store.ts";
import type { OpenBackend } from "./upstream/backend.ts";
import type { InstanceKeys } from "./upstream/caller-keys.ts";
import type { LocalTool } from "./upstream/local-source.ts";
import type { Server } from "./upstream/server.ts";
import type { Source } from "./upstream/source.ts";

export type {
  Call,
  Caller,
  CallListener,
  Context,
  Ending,
  Handler,
  Host,
  Principal,
  Reply,
  Route,
  Stage,
} from "./call.ts";
export type { Entry, Member } from "./catalog/entries.ts";
export type { Section } from "./catalog/sections.ts";
export type { View } from "./catalog/view.ts";
export type { Views } from "./catalog/views.ts";
export type { Cli } from "./cli/plugin-cli.ts";
export type { StateCli } from "./cli/state-cli.ts";
export type { Config } from "./config/load.ts";
export type { ConfigEntries, Limits, Profile } from "./config/schema.ts";
export type { ServerEntry } from "./config/server-schema.ts";
export type { HttpLaunch, Launch, ProcessLaunch, ServerSettings } from "./config/servers.ts";
export type { Env } from "./config/variables.ts";
export type { Mistake, Path, YamlFile } from "./config/yaml-file.ts";
export type { ApprovalRequest, Decision } from "./pipeline/approval.ts";
export type { CallRecord } from "./protocol/reports.ts";
export type { Backend, BackendContext, OpenBackend } from "./upstream/backend.ts";
export type { InstanceKey, InstanceKeys } from "./upstream/caller-keys.ts";
export type { Instance } from "./upstream/instance.ts";
export type { LocalTool } from "./upstream/local-source.ts";
export type { Server } from "./upstream/server.ts";
export type { Source, Target } from "./upstream/source.ts";

export interface Manifest {
  name: string;
  /** The plugins whose files it imports. */
  needs?: string[];
  /** Its config keys, by the section that they stand in. `ConfigKeys` gives them their types. */
  keys?(fields: Fields): Partial<Record<ConfigSection, z.ZodRawShape>>;
  /** Whether the value at this path of the config is taken as YAML gives it: `${…}`, numbers and `null` stay. */
  isVerbatim?(path: Path): boolean;
  /** Escapes a variable's `text` where the value at this path is code, of which `before` has been read. May throw. */
  escape?(path: Path, before: string, text: string): string | undefined;
  /** The keys whose change takes effect only at the next start, such as `limits.cacheSize`. */
  fixedKeys?: string[];
  /** Checks and completes a config while it is loaded. `source` throws the error, with its line. */
  configure?(config: Config, source: YamlFile, loading: Loading): void;
  /** The gateway's own credentials among its keys, as values or URLs. They are masked, and no server inherits them. */
  credentials?(entries: ConfigEntries): (string | undefined)[];
  commands?: PluginCommand[];
  /** Loads its part of `switchboard check`, which runs whether or not the config uses the plugin. */
  check?(): Promise<Check>;
  /** Drops what the plugin keeps beside the config for a server that `remove` takes out. Says what that was. */
  forget?(server: string, folder: string, write: (file: string, text: string) => void): string | undefined;
  /** The callers that the config names, if the plugin lets in callers beside the keys. It may let in unnamed ones too. */
  principals?(auth: Config["auth"]): Principal[] | undefined;
  /** Throws if this config must not be served on an address that other machines can reach. */
  checkExposure?(config: Config, address: string): void;
  /** Absent if every config uses the plugin. */
  isUsed?(config: Config, services: Services): boolean;
  /** Absent if the plugin adds no hooks. */
  load?(): Promise<{ setup: Setup }>;
  /** The kind of server that it adds. Its `backend` hook opens them. */
  serverKind?: ServerKind;
  /** Replaces the store in memory. It is asked once, at the start. */
  openStore?(config: Config, memory: Store, log: Log): Promise<Store> | undefined;
}

/** What `configure` gets beside the config. It may also add to `config.warnings`, and to `config.inputs` to watch a file. */
export interface Loading {
  /** The file's settings as the schema gave them, with the servers that are turned off. */
  entries: ConfigEntries;
  /** The enabled servers of every project. A plugin that changes how one runs must also change its `fingerprint`. */
  servers: ServerSettings[];
  /** The gateway's own files and folders, which no sandbox may see. */
  ownFiles: string[];
  /** More values to mask. */
  secrets: string[];
}

/** A command of `switchboard`. Its arguments and options are in commander's syntax, each with its help. */
export interface PluginCommand {
  name: string;
  description: string;
  /** Its heading in `--help`. It follows the core's commands there, and those of a lower `order`. */
  group: "Set up" | "Move in" | "Serve" | "Use" | "Watch";
  order: number;
  /** Set if only the gateway itself runs it. */
  isHidden?: boolean;
  /** If set, `cli` is only a `StateCli`, and the command starts in half the time. */
  readsOnlyState?: boolean;
  arguments?: Record<string, string>;
  options?: Record<string, string>;
  /** Gives a function of `cli`, then each argument, then the options. That function gives the exit code. */
  load(): Promise<(cli: Cli, ...args: never[]) => Promise<number>>;
}

export interface Check {
  /** Tries a service that the config names, if it names one. A failure fails the check. */
  probe?(config: Config): Promise<{ isOk: boolean; text: string } | undefined>;
  /** `config` has every server, and `gateway` runs only those that are being checked. `all` is their view with no profile. */
  warnings?(config: Config, gateway: Services, all: View): string[] | Promise<string[]>;
  /** Like `warnings`, but each makes `check` fail. */
  failures?(config: Config, gateway: Services, all: View): string[];
  /** Why a server that answers fails the check all the same. */
  serverProblem?(member: Member): string | undefined;
  /** Gives a line to print under a profile whose list of tools takes `tokens`. */
  profileAdvice?(view: View, tokens: number, describeCost: (text: string) => string): string | undefined;
}

export interface ServerKind {
  /** The key that makes a server's entry one of this kind. It may have a `url` beside it. */
  key: string;
  /** What `check` calls such a server. */
  label: string;
  /** Says what is wrong with such an entry. */
  mistake?(entry: ServerEntry): string | undefined;
  /** `http` has the entry's headers and certificates, and `asUrl` resolves a path from the config's folder. */
  launch(entry: ServerEntry, http: Omit<HttpLaunch, "kind" | "url">, asUrl: (path: string) => string): Launch;
  /** What `add` prints about a new server. */
  advice?(launch: Launch, context: AdviceContext): Promise<string[]>;
}

export interface AdviceContext {
  /** Whether the entry says how to log in. */
  hasLogin: boolean;
  name: string;
  env: Record<string, string>;
  limits: Limits;
  signal: AbortSignal;
  /** The name of a variable for one of this server's secrets, such as `SHOP_TOKEN`. */
  variable(key: string): string;
}

/** A manifest with a `serverKind` adds the type of its launch here, which makes it part of `Launch`. */
// biome-ignore lint/suspicious/noEmptyInterface: Manifests fill it in.
export interface PluginLaunches {}

/** zod and the kinds of value that keys share. A manifest gets them as an argument, so that `--help` loads no zod. */
export type Fields = typeof import("./config/units.ts") & { z: typeof z };

export type ConfigSection = "config" | "server" | "tool" | "profile" | "limits" | "auth";

/**
 * Each manifest adds the type of its keys here, which makes them part of `Config`.
 *
 * @example
 * declare module "../../plugin.ts" {
 *   interface ConfigKeys { rules: ReturnType<typeof keys> }
 * }
 */
// biome-ignore lint/suspicious/noEmptyInterface: Manifests fill it in.
export interface ConfigKeys {}

/** Each manifest adds here what its `configure` puts in a server's settings beside its keys. */
// biome-ignore lint/suspicious/noEmptyInterface: Manifests fill it in.
export interface PluginSettings {}

/** A built-in plugin's options are the whole config that is being set up. */
export type Setup = (gateway: BuiltinGateway, config: Config) => void | Promise<void>;

/** The argument that every plugin gets. A user's also has `PluginGateway`, which is built on it and is all that the manual shows. */
export interface BuiltinGateway {
  /** Adds to one of this config's hooks. Several additions apply in the order of the plugins. */
  hook<Name extends keyof Hooks>(name: Name, addition: Hooks[Name]): void;
  /**
   * Gives the value that is kept under `key`, and creates it if there is none. It lasts for as long as some config asks
   * for it, and then its `close` is called, if it has one. Put the settings that it depends on into the key.
   */
  keep<Value extends object>(key: string, create: (services: Services) => Value): Value;
  /** What this config's plugins have added to a hook, which is complete once all are set up. */
  hooks: Services["hooks"];
  readonly services: Services;
}

/** Where plugins act. A plugin that others build on may add a hook of its own to this interface. */
export interface Hooks {
  // A call passes these five phases in this order, after it has been routed and counted against its rate limit.
  /** Changes or answers a call. Users' stages come last in this phase. */
  call: Stage;
  /** Judges the arguments that the server will get. */
  policy: Stage;
  cache: Stage;
  /** Sees each reply of a source, before the cache keeps it. */
  relay: Stage;
  /** Wraps each attempt to send the call to a backend. */
  attempt: Stage;

  /** Hears of each call that ends. It must not throw. */
  ended: CallListener;
  /** Reads the past calls of all gateways that share a state folder. */
  history: { hasPayloads: boolean; newestFirst(search: HistorySearch): AsyncIterable<HistoryLine> };
  /** Edits the `params` of what a source sends a host outside a reply, such as progress. `own` has its variables. */
  message(params: Json, source: Source, own?: Env): Json;
  /** Hears that a source sends a host something outside any call: a subscription's update, a log message or a question. */
  told(host: Host | undefined, source: Source, topic?: Topic): void;
  /** Says where a result came from, in a note that is kept with it, and passes that on to whoever reads it later. */
  provenance: { of(caller: Caller): string; pass(note: string, reader: Caller): Promise<void> | undefined };
  /** Edits what a server lists, before it is shown or saved. `own` has the variables of a caller's own instance. */
  listing(listing: Listing, source: Source, own?: Env): Listing;
  /** Edits a line that a server printed, or the message that it failed with. */
  output(text: string, source: Source): string;
  /**
   * A word for how the plugin edits what a source sends, such as "redacted"; empty if it does not. The word is part of the
   * cache's key, and when a reload changes it, the server's lists pass the `listing` hook again.
   */
  tag(source: Source): string;
  /** Drops or replaces some of the tools that a source offers. It runs once for each listing. */
  definitions(tools: Definition[], member: Member): Definition[];
  /** Whether a source may offer a skill. `listed` is its entry, if the source lists it. */
  skill(listed: Definition | undefined, source: Source): boolean;
  /** Hears that a server may have written something after the call that asked for it had ended. */
  lateWrite(source: Source): void;
  /** Whether this config may refuse a caller's subscriptions. Those that are open then pass the stages again. */
  mayRefuseSubscriptions(caller: Caller): boolean;
  /** Judges a tool's call as the `policy` phase would, without making it. */
  dryRun(caller: Caller, tool: Entry, args: Json): Promise<DryRun>;
  /** Whether a tool's results are cached, for the dashboard. */
  isCached(tool: Entry): boolean;
  /** The other servers that a tool may read from. A write to one of them outdates the tool's cached results. */
  readsFrom(tool: Entry): readonly Source[];
  /** Tools of the gateway itself. They have no prefix, only hosts can call them, and they are not judged or counted. */
  tools: {
    tools: LocalTool[];
    isListedBy(profile: Profile): boolean;
    /** Whether a profile that lists these leaves the sources' tools out, but for its `direct` ones. They can still be called. */
    hidesOthers?: boolean;
    /** Edits each definition that such a profile shows. */
    edit?(definition: Json, entry: Entry): Json;
  };
  /** Opens the backends of its own kind of server, or changes how `next` opens others. */
  backend(next: OpenBackend): OpenBackend;
  /**
   * Gives each caller of a server an instance of its own, or nothing to leave the server as it is. It is asked once for
   * each `Server`. The plugin calls `changed` when a caller's key comes or goes, with the id of the one that has ended.
   */
  instanceKeys(server: Server, changed: (ended: string | undefined) => void): InstanceKeys | undefined;

  /** Checks a bearer token that is not a key. Gives nothing for a token of another kind, and throws for a bad one. */
  token(token: string, credential: string, request?: IncomingMessage): Principal | Promise<Principal> | undefined;
  /** Gives a principal that `token` let in earlier, with this config's settings, if it is still welcome. */
  renew(earlier: Principal, keys: ReadonlyMap<string, Principal>): Principal | undefined;
  /** Hears that a request's credential was refused. It must not throw. */
  authFailed(error: GatewayError, request: IncomingMessage): void;
  /** The parameters of `WWW-Authenticate` that tell a refused host where to get a token. Only the first is used. */
  challenge(request: IncomingMessage): { resource_metadata: string; scope?: string };
  /** The dashboard's own sign-in, for admins and other people. Only the first is used. */
  dashboardSignIn: {
    /** Where it begins. That address leads back to the page, with `#token=`. */
    url(request: IncomingMessage): string;
    /** Gives nothing for a token of another kind, and rejects a bad one. */
    verify(token: string): Promise<Principal> | undefined;
  };
  /** A caller's own logins to servers, for the dashboard. */
  logins: {
    list(principal: Principal): Promise<LoginReport[]>;
    /** Says whether the server's provider has also revoked the login. */
    end(principal: Principal, server: string): Promise<boolean>;
  };
  /** A further name that hosts may reach the gateway by. */
  hostname: string;
  /** Waits for an administrator's decision on a call. Gives nothing if no administrator could see the call. */
  approver(subject: string, request: ApprovalRequest, cancellation: Cancellation): Promise<Decision> | undefined;
  /** Edits the `params` of each request that a host posts over HTTP, before anything reads them. */
  posted(params: Json, headers: IncomingMessage["headers"]): Json;
  /** Serves an HTTP request that is not for the MCP endpoint. Gives nothing if the route is not its own. */
  route(request: IncomingMessage, response: ServerResponse): Promise<void> | undefined;

  /** Runs once this config has replaced `before`. The gateway does not close until it has finished. */
  reloaded(before: Config): Promise<void> | void;
  /** Runs once `serve` listens at `url`, or `stdio` has started. Gives a line for `serve` to print. */
  serving(url: string | undefined): Promise<string | undefined>;
  /** Ends the plugin's own work at shutdown, once calls have had their time. */
  stopping(): Promise<void> | undefined;
}

export interface DryRun {
  action: "allow" | "deny" | "ask";
  why: string;
}

export interface HistorySearch {
  /** On the wall clock, both included. */
  since: number;
  until: number;
  /** Only a line whose text has all of these is parsed. The rarest should come first. */
  hints?: RegExp[];
  matches(call: CallRecord, text: string): boolean;
  signal: AbortSignal;
}

export interface HistoryLine {
  call: CallRecord;
  /** The line as it was written, which has the payloads too, with their numbers exact. */
  text: string;
}

/** The running gateway. A reload replaces `config`, `views` and `servers`, so read them at each use. */
export interface Services {
  /** During a reload's setup, this is still the old config. */
  readonly config: Config;
  readonly views: Views;
  readonly servers: readonly Server[];
  readonly store: Store;
  readonly log: Log;
  readonly secrets: Secrets;
  readonly signer: Signer;
  /** Whether a program runs the gateway through the library. */
  readonly isEmbedded: boolean;
  /** Where the gateway first listened. Empty if it has no port. */
  readonly origin: string;
  /** What the host on stdio calls itself, once it has said. */
  readonly hostName: string | undefined;
  /** Set once new calls are refused. */
  readonly isStopping: boolean;
  readonly reloadStatus: ReloadStatus;
  readonly failedReloads: number;
  readonly auth: {
    /** Throws unless this `Authorization` header is let in. */
    authenticate(header: string | undefined, request?: IncomingMessage): Principal | Promise<Principal>;
    /** Gives a principal that an earlier config let in, with the running config's settings, if it is still welcome. */
    renew(earlier: Principal): Principal | undefined;
    /** Tells the audit log of an error, if it refuses a credential. The edge does so for what a route throws. */
    noteFailure(error: GatewayError, request: IncomingMessage): void;
    /** Whether callers may compete for what is shared. */
    readonly hasSeveralPrincipals: boolean;
    /** The principals of a config's `auth.keys`. */
    keysOf(config: Config): Principal[];
  };
  /** What the running config's plugins have added to a hook. */
  hooks<Name extends keyof Hooks>(name: Name): readonly Hooks[Name][];
  /** Gives the decision on a call that needs approval, or else the question that a stage must reply with to get one. */
  confirm(call: Call, confirmation: Confirmation): Promise<Decision | Reply>;
  /** Makes a request from inside the process, as a modern host would. Never throws. */
  request(method: string, params: Json, caller: Caller, options?: LocalRequest): Promise<Reply>;
  /** The calls that have not ended, as they stand now. Their outcome is `running`. */
  runningCalls(): CallRecord[];
  /** Every server of the config, those that it leaves out last. */
  serverReports(): ServerReport[];
  /** Opens an MCP server as the core does, past every `backend` hook. */
  readonly openMcp: OpenBackend;
  /** How a server is reached for the caller who has these variables. */
  launchFor(settings: ServerSettings, variables?: Env): Launch;
  /** Reads the JSON-RPC in a POST, under the same limits as a host's. */
  readPosted(request: IncomingMessage, owner: string): Promise<Admitted>;
  /** The headers that tell a refused HTTP client how to get in, or when to try again. */
  refusalHeaders(error: GatewayError, request: IncomingMessage): Record<string, string>;
}
