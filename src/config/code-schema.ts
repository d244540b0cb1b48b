// The keys for large results, code mode and stored scripts.
import { z } from "zod";
import { delay, flag, globs, integer, size } from "./units.ts";

const CODE_MODE_MAX_RESULT = 20 * 2 ** 10;

export const maxResultSchema = size
  .refine((bytes) => bytes >= 2 ** 10, "expected at least 1KB")
  .optional()
  .describe("A larger result is kept for `read_result`, and the host gets its outline. Default: 20KB in code mode.");

/** The most bytes of a result that a profile's hosts get, if there is a limit. */
export const maxResultOf = (profile?: { mode: string; maxResult?: number }): number | undefined =>
  profile?.maxResult ?? (profile?.mode === "code" ? CODE_MODE_MAX_RESULT : undefined);

export const codeLimits = {
  keptSize: size.prefault("64MB").describe("The memory for results that are kept for `read_result`."),
  scripts: integer(1).default(8).describe("How many scripts run at once; more wait their turn."),
  scriptTime: delay.prefault("5s").describe("How long a script may compute. Waiting for a call does not count."),
  scriptMemory: size
    .refine((bytes) => bytes >= 2 ** 20 && bytes <= 2 ** 30, "expected between 1MB and 1GB")
    .prefault("128MB")
    .describe("The memory of one script."),
  scriptCalls: integer(0).default(200).describe("The most tool calls that one script makes."),
};

const scriptSchema = z
  .strictObject({
    description: z.string().optional().describe("What the tool does, for the model."),
    input: z.record(z.string(), z.unknown()).default({}).describe("The JSON Schema of its `args`."),
    uses: globs.default([]).describe("Globs on prefixed tool names: all that it may call, whatever the profile shows."),
    readOnly: flag.default(false).describe("Declares `readOnlyHint`, and holds the script to tools that do."),
    code: z.string().optional().describe("The body of an async function, in JavaScript or TypeScript."),
    file: z.string().min(1).optional().describe("A file that holds the code."),
  })
  .check(({ value, issues }) => {
    if ((value.code === undefined) !== (value.file === undefined)) return;
    const message = value.code === undefined ? "needs code or file" : "has both code and file";
    issues.push({ code: "custom", message, input: value });
  });

export const scriptsSchema = z
  .record(z.string().min(1), scriptSchema)
  .optional()
  .describe("Scripts to offer as this server's tools, by name.");

export type ScriptEntry = z.output<typeof scriptSchema>;
