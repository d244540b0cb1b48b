import { z } from "zod";
import { flag, fromText, strings } from "../units.ts";

export const sandboxSchema = z
  .preprocess(
    (value) => (fromText(value) === true ? {} : fromText(value)),
    z.union(
      [
        z.strictObject({
          read: strings.default([]).describe("Folders and files that it may read."),
          write: strings.default([]).describe("Folders and files that it may read and change."),
          network: flag.default(false).describe("Lets it reach the network, loopback included."),
        }),
        z.literal(false),
      ],
      { error: "expected true, or { read, write, network }" },
    ),
  )
  .optional()
  .describe("Runs the program in a sandbox, where it sees only what it needs to start and what is named here.");

/** A server's sandbox, with whole paths. */
export interface Sandbox {
  read: string[];
  write: string[];
  network: boolean;
  /** Whether it works in its home, for want of a `cwd`. */
  worksAtHome: boolean;
  /** The gateway's own files, which it never sees. */
  hidden: string[];
  /** All that any sandboxed server may write to. A link there is a stranger's. */
  untrusted: string[];
}
