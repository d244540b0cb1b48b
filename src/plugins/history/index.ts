// Writes each call to the history and to the audit log.
import { resolvePath } from "../../lib/paths.ts";
import type { Config, Fields, Manifest } from "../../plugin.ts";

export type HistorySettings = Exclude<Config["history"], false | undefined>;

const keys = ({ z, duration, flag, size, switchable }: Fields) => {
  const settings = z.strictObject({
    keep: duration
      .refine((ms) => ms > 0, "must be more than 0; `history: false` keeps none")
      .prefault("7d")
      .describe("How long a call is kept."),
    size: size
      .refine((bytes) => bytes >= 16 * 1024, "must be at least 16KB")
      .prefault("100MB")
      .describe("The most that this config's history takes on disk."),
    payloads: flag.default(false).describe("Also keeps arguments and results, masked and cut."),
  });
  const history = switchable(settings, "expected false, or { keep, size, payloads }")
    .optional()
    .describe(
      "Past calls, for `switchboard history` and the dashboard; `false` keeps none. On by default, but not in the library.",
    );
  const audit = z.string().min(1).optional().describe("A file that gets one JSON line for each call.");
  return { config: { audit, history } };
};

declare module "../../plugin.ts" {
  interface ConfigKeys {
    history: ReturnType<typeof keys>;
  }
}

const manifest: Manifest = {
  name: "history",
  keys,
  configure(config, _source, { ownFiles }) {
    config.audit &&= resolvePath(config.folder, config.audit);
    if (config.audit) ownFiles.push(config.audit);
  },
  commands: [
    {
      name: "history",
      description: "show past calls, oldest first",
      group: "Watch",
      readsOnlyState: true,
      order: 4,
      arguments: { "[show]": "`show ID` prints one call whole", "[id]": "as the list shows it" },
      options: {
        "--since <when>": "a duration such as 1d, or a date",
        "--server <name>": "only this server's",
        "--tool <glob>": "only these tools'",
        "--project <folder>": "only those made in this folder, inside it or in its work trees",
        "--session <id>": "only this session's",
        "--caller <who>": "only this caller's, by name or principal",
        "--limit <count>": "only the last so many (default on a terminal: 50)",
        "--failed": "only those that failed",
        "--json": "print a JSON line for each",
        "-f, --follow": "go on printing new ones",
      },
      load: async () => (await import("./command.ts")).history,
    },
  ],
  isUsed: ({ history, audit }, { isEmbedded }) => Boolean(audit || (history ?? !isEmbedded)),
  load: () => import("./setup.ts"),
};

export default manifest;
