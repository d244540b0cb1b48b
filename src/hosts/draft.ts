// Decides what becomes of each of the hosts' servers in the config.
import { basename } from "node:path";
import { duration } from "../config/units.ts";
import { dig } from "../protocol/json.ts";
import { differences, launchDifferences, looserKeys, prefixOf } from "./compare.ts";
import type { EnvFile } from "./env-file.ts";
import type { HostEntry } from "./host-file.ts";
import { moveSecrets, secretsLeft } from "./move-secrets.ts";
import { allowedByBoth, askRule, type ImportedRule } from "./policies/tool-rules.ts";
import { ownVariable, WORKSPACE } from "./references.ts";
import type { ImportedServer, Translated } from "./translate.ts";

export interface Outcome {
  entry: HostEntry;
  verdict: "added" | "same" | "differs" | "skipped";
  notes: string[];
  /** Its name in the config, and its settings there if they were added. */
  name?: string;
  server?: ImportedServer;
}

/** One server for two hosts: it runs where either needs it, and allows only what both do. */
function combine(first: ImportedServer, second: ImportedServer): ImportedServer {
  const longest = (key: "timeout" | "startTimeout"): string | undefined =>
    [first[key], second[key]].flatMap((text) => text ?? []).sort((a, b) => duration.parse(b) - duration.parse(a))[0];
  const deny = [...new Set([...(first.deny ?? []), ...(second.deny ?? [])])];
  const changes = {
    cwd: first.cwd ?? second.cwd,
    sandbox: first.sandbox ?? second.sandbox,
    enabled: first.enabled ?? second.enabled,
    allow: allowedByBoth(first.allow, second.allow),
    deny: deny.length > 0 ? deny : undefined,
    timeout: longest("timeout"),
    startTimeout: longest("startTimeout"),
  };
  return { ...first, ...Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined)) };
}

/** The config's servers while hosts' are being added to them. */
export class Draft {
  readonly added = new Map<string, ImportedServer>();
  readonly rules: ImportedRule[] = [];
  #written: Map<string, unknown>;
  #folder: string;
  #envFile: EnvFile;
  #inUse: Set<string>;

  constructor(written: Map<string, unknown>, folder: string, envFile: EnvFile, inUse: Set<string>) {
    [this.#written, this.#folder, this.#envFile, this.#inUse] = [written, folder, envFile, inUse];
  }

  #get(name: string): unknown {
    return this.added.get(name) ?? this.#written.get(name);
  }

  /** Not knowing of an approval in one host takes back none that was given elsewhere. */
  #asCompared(name: string, { server, isUnapproved }: Translated): ImportedServer {
    const isOn = String(dig(this.#get(name), "enabled")) !== "false";
    return isUnapproved && isOn ? { ...server, enabled: undefined } : server;
  }

  /** Many projects have a `db`. One whose name is taken by another's is named after its project too. */
  #nameFor({ name, scope }: HostEntry, found: Translated): string {
    const { server } = found;
    if (!server.projects) return name;
    const stem = `${name}-${basename(scope.folder).replace(/[^\w-]+/g, "-")}`;
    for (let n = 0; ; n++) {
      const candidate = [name, stem][n] ?? `${stem}-${n}`;
      const ours = this.#get(candidate);
      if (ours === undefined || String(dig(ours, "projects")) === String(server.projects)) return candidate;
      if (differences(this.#asCompared(candidate, found), ours, this.#folder, this.#envFile.env).length === 0)
        return candidate;
    }
  }

  #addNew(name: string, { server: plain, notes, private: isPrivate }: Translated): string[] {
    const server = moveSecrets(plain, isPrivate, (key, secret) => {
      const variable = this.#envFile.store(ownVariable(name, key), secret, this.#inUse);
      if (variable === undefined) notes.push(`${key} stays in the config, as .env cannot hold its characters`);
      return variable;
    });
    this.added.set(name, server);
    return [...notes, ...secretsLeft(server)];
  }

  #compare(name: string, found: Translated): Pick<Outcome, "verdict" | "notes"> {
    const server = this.#asCompared(name, found);
    const [folder, { env }] = [this.#folder, this.#envFile];
    const [earlier, notes] = [this.added.get(name), [] as string[]];
    const moved = server.cwd === WORKSPACE ? { cwd: WORKSPACE, ...earlier } : earlier;
    // A project's file may be a stranger's, and has no say over a server that is offered elsewhere too.
    if (
      earlier &&
      Boolean(earlier.projects) === Boolean(server.projects) &&
      launchDifferences(server, moved, folder, env).length === 0
    ) {
      const stricter = looserKeys(server, earlier);
      if (stricter.length > 0) notes.push(`this host's ${stricter.join(", ")} now holds for the others too`);
      this.added.set(name, combine(earlier, server));
    }
    const keys = differences(server, this.#get(name), folder, env);
    if (keys.length === 0) return { verdict: "same", notes };
    const looser = looserKeys(server, this.#get(name));
    const advice =
      launchDifferences(server, this.#get(name), folder, env).length === 0 && looser.length > 0
        ? "it allows what this host forbids, so remove it and import again"
        : "to have both, rename that one and import again";
    return { verdict: "differs", notes: [`the config's ${name} has another ${keys.join(", ")}; ${advice}`] };
  }

  take(entry: HostEntry, found: Translated): Outcome {
    const name = this.#nameFor(entry, found);
    const { verdict, notes }: Pick<Outcome, "verdict" | "notes"> =
      this.#get(name) === undefined
        ? { verdict: "added", notes: this.#addNew(name, found) }
        : this.#compare(name, found);
    if (name !== entry.name) notes.unshift(`as ${name}, since its name is taken`);
    if (found.stays) notes.push(`it stays with the host: ${found.stays}`);
    if (verdict !== "differs")
      this.rules.push(...found.asks.map((ask) => askRule(prefixOf(name, this.#get(name)), ask)));
    return { entry, verdict, notes, name, server: this.added.get(name) };
  }
}
