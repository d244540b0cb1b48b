// What the gateway and a worker thread say to each other about scripts.
import type { Limits } from "../../plugin.ts";

export interface Program {
  code: string;
  /** The JSON text of `args`. */
  args?: string;
  /** A stored script's name, and the text of the JSON Schema that `args` must fit. */
  input?: { name: string; schema: string };
  /** Makes it a query: it gets this text as `result`, and no `tools`. One id always stands for the same text. */
  result?: { id: string; bytes: Uint8Array };
  /** The names in `tools`, as a JSON array. */
  toolNames?: string;
}

export interface WorkerData {
  /** The compiled WebAssembly module, which threads share. */
  engine: object;
  /** In shared memory: the length of the results that are posted to the worker, and that it has not yet taken. */
  backlog: Int32Array;
  /** The most of the gateway's heap that one text may take. */
  maxTextBytes: number;
}

/** The result of a script's call, or its error message. */
export interface Settlement {
  script: number;
  call: number;
  isFailure: boolean;
  text: string;
}

/** A worker runs one outermost script at a time, beside the stored scripts that it calls. Each has its number. */
export type ToWorker =
  | { type: "start"; script: number; program: Program; limits?: Limits }
  | ({ type: "settle" } & Settlement)
  | { type: "abandon"; script: number };

export type WorkerLimit = "scriptMemory" | "scriptCalls" | "requestSize" | "resultSize" | "heap";

/** An image or a sound, as a result's block. */
export interface Media {
  type: string;
  mimeType: string;
  data: string;
}

export type Outcome =
  | { answer: string | undefined; media: Media[]; hasTimers: boolean }
  | { failure: string; line?: number; advice?: string };

/** `kind` is "raw" for a tool's whole result, "kept" for the kept result whose id is `name`, and else "value". */
export type ScriptCall = { type: "call"; call: number; name: string; args: string; kind: string };

export type FromScript =
  | ScriptCall
  | { type: "log"; text: string }
  /** Its arguments do not fit its input, so it has not started. */
  | { type: "refused"; why: string }
  /** `hasGrown` says that the thread has taken too much memory to be kept. */
  | { type: "end"; outcome: Outcome; hasGrown?: boolean };

export type FromWorker = { type: "ready" } | { type: "limit"; limit: WorkerLimit } | (FromScript & { script: number });
