import { HostEditor } from "../hosts/host-editor.ts";
import { findHost } from "../hosts/locations.ts";
import { startsGateway } from "../hosts/own-entry.ts";
import { readSetAside, type SetAside, setAsideFile, writeSetAside } from "../hosts/set-aside.ts";
import { dig } from "../protocol/json.ts";
import { say } from "./terminal/say.ts";

export async function disconnect(hostName: string, { dryRun }: { dryRun?: boolean }): Promise<number> {
  const host = findHost(hostName, process.env);
  const editor = new HostEditor(host);
  const setAside = readSetAside(host.file, process.env);
  say(host.file);
  for (const [name, entry] of Object.entries(dig(editor.root, host.key) ?? {})) {
    if (!startsGateway(entry)) continue;
    editor.remove([host.key], name);
    say(`  remove   ${name}`);
  }
  const displaced: SetAside[] = [];
  for (const entry of setAside) {
    if (dig(editor.root, ...entry.path, entry.name) === undefined) {
      editor.add(entry);
      say(`  restore  ${entry.name}`);
    } else if (!editor.has(entry)) {
      displaced.push(entry);
      say(`  keep     ${entry.name}: it is newer; the old one stays in ${setAsideFile(host.file, process.env)}`);
    }
  }
  if (dryRun) {
    say("Dry run: nothing was written.");
    return 0;
  }
  const backup = editor.isChanged && editor.save();
  writeSetAside(host.file, process.env, displaced);
  if (backup) say(`Backup: ${backup}`);
  say(editor.isChanged ? `Disconnected. Restart ${host.title}.` : `${host.title} is not connected.`);
  return 0;
}
