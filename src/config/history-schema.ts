import { z } from "zod";
import { duration, flag, size, switchable } from "./units.ts";

const history = z.strictObject({
  keep: duration
    .refine((ms) => ms > 0, "must be more than 0; `history: false` keeps none")
    .prefault("7d")
    .describe("How long a call is kept."),
  size: size
    .refine((bytes) => bytes >= 16 * 1024, "must be at least 16KB")
    .prefault("100MB")
    .describe("The most that all of history takes on disk."),
  payloads: flag.default(false).describe("Also keeps arguments and results, masked and cut."),
});

const telemetry = z.strictObject({
  endpoint: z
    .url({ protocol: /^https?$/, error: "expected a URL such as http://127.0.0.1:4318" })
    .optional()
    .describe("An OTLP receiver. Default: from the `OTEL_*` variables."),
  protocol: z
    .enum(["http/protobuf", "http/json"])
    .optional()
    .describe("Default: from those variables, else `http/protobuf`."),
});

export const historySchema = switchable(history, "expected false, or { keep, size, payloads }")
  .optional()
  .describe(
    "Past calls, for `switchboard history` and the dashboard; `false` keeps none. On by default, but not in the library.",
  );

export const telemetrySchema = switchable(telemetry, "expected true, or { endpoint, protocol }")
  .optional()
  .describe("Sends traces over OTLP. `true` takes all from the `OTEL_*` variables.");

export type HistorySettings = z.output<typeof history>;
export type TelemetrySettings = z.output<typeof telemetry>;

export const defaultHistory = (): HistorySettings => history.parse({});
