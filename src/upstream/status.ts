import type { Launch } from "../config/servers.ts";
import type { Problem } from "../protocol/reasons.ts";
import type { Listing } from "./lists/listing.ts";

/**
 * `restarting` is a server that is expected back at once; `failed`, one that keeps failing.
 * A server with several instances is in the first of these states that any of them is in.
 */
export const STATES = ["ready", "failed", "restarting", "starting", "stopped"] as const;
export type State = (typeof STATES)[number];

/** A snapshot of one instance. */
export interface InstanceStatus {
  state: State;
  listing: Listing | undefined;
  /** Why it last failed. */
  problem: Problem | undefined;
  restarts: number;
}

/** A snapshot of a server, over all its instances. */
export interface Status extends InstanceStatus {
  name: string;
  kind: Launch["kind"];
  /** How many instances are ready. */
  running: number;
  /** Whether it starts only for callers, with their own variables. */
  isPerCaller: boolean;
  /** Whether its first lists are still waited for. */
  isLaunching: boolean;
}
