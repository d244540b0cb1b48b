import { z } from "zod";
import { scalar } from "./units.ts";

const AS_LIST = "expected a program and its arguments as a list, such as [gh, auth, token]";

export const variableSchema = z.strictObject(
  {
    command: z
      .array(scalar, { error: AS_LIST })
      .refine(([program]) => Boolean(program), AS_LIST)
      .describe("The program and its arguments, run with no shell. What it prints is the value, and a secret."),
  },
  {
    error: (issue) =>
      issue.code === "invalid_type" ? "expected { command: […] }; put plain values in .env" : undefined,
  },
);

export const variablesSchema = z
  .record(z.string().min(1), variableSchema)
  .optional()
  .describe("Values for `${NAME}` that come from a command, unless the environment or `.env` has them.");
