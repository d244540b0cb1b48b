import { parse as parseEnv } from "dotenv";
import { removeServer } from "../hosts/add-servers.ts";
import { removeFromList } from "../hosts/yaml-edits.ts";
import { editConfig } from "./editing/config-draft.ts";
import { say } from "./terminal/say.ts";

export function remove(name: string, options: { config?: string }): Promise<number> {
  return editConfig(options.config, undefined, (draft) => {
    const known = draft.serverNames;
    if (!known.includes(name))
      throw new Error(`${draft.file} has no server ${name}; it has: ${known.join(", ") || "none"}`);
    const wereInUse = draft.variablesInUse;
    draft.text = removeServer(draft.text, draft.file, name);
    const lists = (profile: string): boolean => [draft.at("profiles", profile, "servers")].flat().includes(name);
    const profiles = draft.namesAt("profiles").filter(lists);
    for (const profile of profiles)
      while (lists(profile)) draft.text = removeFromList(draft.text, ["profiles", profile, "servers"], name);
    draft.save();

    say(`Removed ${name} from ${draft.file}`);
    if (profiles.length > 0) say(`It is also gone from the \`servers\` of these profiles: ${profiles.join(", ")}`);
    // A token may be the user's only copy.
    const { envFile, variablesInUse } = draft;
    const unused = [...wereInUse].filter((variable) => !variablesInUse.has(variable));
    const saved = unused.length > 0 ? parseEnv(envFile.text) : {};
    const left = unused.filter((variable) => variable in saved);
    if (left.length > 0) say(`Still in ${envFile.file}, and no longer used: ${left.join(", ")}`);
    return 0;
  });
}
