// Puts servers' skills in hosts' terms. A host checks that each file lies in its skill's folder, so either all of a
// skill's URIs get their server's marker, or none does.

import type { Call, Reply, Route } from "../call.ts";
import { GatewayError } from "../protocol/errors.ts";
import { dig, Json } from "../protocol/json.ts";
import type { Listing } from "../protocol/lists.ts";
import { resultReply } from "../protocol/messages.ts";
import { filesOf, partsOf, rootOf, skillsOf } from "../protocol/skills.ts";
import type { Source } from "../upstream/source.ts";
import { exposeMember, mark, remember, type UriRouter } from "./uris.ts";

const withUris = (skill: Json, expose: (uri: string) => string): Json =>
  exposeMember(skill, "uri", expose).map("resources", (file) => exposeMember(file, "uri", expose));

/** A listed skill. It stays as it is if no other server can claim a part of it. */
export function exposeSkill(uris: UriRouter, source: Source, skill: Json): Json {
  const anyFile = `${rootOf(String(skill.value.uri))}/{path}`;
  const isOwn =
    partsOf(skill.value).every((uri) => uris.expose(source, uri) === uri) &&
    (skill.value.resources !== "dynamic" || uris.exposeTemplate(source, anyFile) === anyFile);
  return isOwn ? skill : withUris(skill, (uri) => mark(source, uri));
}

/** The result of `skills/get` or `resources/directory/read`, with URIs in the form that the host asked by. */
export function exposeSkillResult(result: Json, { params, caller }: Call, { view, source, target }: Route): Json {
  const isMarked = params.value.uri !== JSON.parse(target.changes.uri ?? "null");
  const expose = (uri: string): string => {
    if (isMarked) return mark(source, uri);
    // The skill may be in no list, and its files must still be found.
    return view.uris.find(uri).length === 0 ? remember(source, caller, uri) : view.uris.expose(source, uri);
  };
  const children = result.array("resources");
  const shown = children.filter((child) => child && view.shows(source, String(child.value.uri)));
  const own =
    shown.length < children.length ? result.with({ resources: `[${shown.map((child) => child?.text)}]` }) : result;
  return withUris(own, expose).map("skill", (skill) => withUris(skill, expose));
}

/** Lists a folder from the skills' entries, for a server that cannot. Gives nothing for one that can. */
export function folderFromList({ info, lists }: Listing, uri: string): Reply | undefined {
  if (dig(skillsOf(info), "directoryRead") === true) return undefined;
  const children = new Map<string, object>();
  for (const file of lists.skills.flatMap(({ json }) => filesOf(JSON.parse(json.text)))) {
    if (!file.startsWith(`${uri}/`)) continue;
    const [name = "", below] = file.slice(uri.length + 1).split("/");
    children.set(name, { uri: `${uri}/${name}`, name, mimeType: below === undefined ? undefined : "inode/directory" });
  }
  if (children.size === 0)
    throw new GatewayError("invalid_params", "This is no folder of a skill that lists its files");
  return resultReply(Json.of({ resources: [...children.values()] }));
}
