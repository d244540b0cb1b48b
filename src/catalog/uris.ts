// Routes resource URIs. One that can be only one server's stays as it is, and any other gets a marker of its server.

import type { Caller } from "../call.ts";
import { digest } from "../protocol/digest.ts";
import { GatewayError } from "../protocol/errors.ts";
import { Json, quote } from "../protocol/json.ts";
import { MANIFEST, partsOf, rootOf, skillsOf } from "../protocol/skills.ts";
import type { Source } from "../upstream/source.ts";
import type { Member } from "./entries.ts";
import type { View } from "./view.ts";

export interface Location {
  source: Source;
  /** As that server knows it. */
  uri: string;
}

// A marker stands right after the scheme, where it reads as a host and leaves a template's variables alone:
// `file:///a.txt` of the server `docs` is `file://docs.via-switchboard//a.txt`.
const SCHEME = /^(?:[A-Za-z][A-Za-z0-9+.-]*:(?:\/\/)?)?/;
const MARKED = new RegExp(`(${SCHEME.source})([a-z0-9-]+)\\.via-switchboard/`);

/** The marker is in lower case, so that it survives a host that normalises URLs. */
function markerOf(server: string): string {
  if (/^[a-z][a-z0-9-]*$/.test(server)) return server;
  const letters = server.toLowerCase().replace(/[^a-z0-9]/g, "");
  return `s-${letters.slice(0, 20)}-${digest(server).slice(0, 6)}`;
}

/** A template's literal parts. Its variables may stand for anything, since hosts seldom escape their values. */
const literalsOf = (template: string): string[] => template.split(/\{[^{}]*\}/);

function fits(literals: string[], uri: string): boolean {
  const first = literals[0] ?? "";
  if (literals.length < 2 || !uri.startsWith(first)) return uri === first;
  const [rest, last = ""] = [literals.slice(1, -1), literals.at(-1)];
  let at = first.length;
  for (const literal of rest) {
    at = uri.indexOf(literal, at);
    if (at < 0) return false;
    at += literal.length;
  }
  return uri.endsWith(last) && uri.length - last.length >= at;
}

function mayOverlap(a: string[], b: string[]): boolean {
  const [[aFirst = ""], [bFirst = ""]] = [a, b];
  return aFirst.startsWith(bFirst) || bFirst.startsWith(aFirst);
}

/** Routes URIs by the servers' lists and templates alone. Nothing is learned from traffic. */
export class UriRouter {
  #listed = new Map<string, Source[]>();
  #templates: { source: Source; literals: string[] }[] = [];
  #byMarker = new Map<string, Source>();

  constructor(members: Member[]) {
    for (const { source, listing } of members) {
      this.#byMarker.set(markerOf(source.name), source);
      const { resources, resourceTemplates, skills } = listing.lists;
      const list = (uri: string): unknown => this.#listed.set(uri, [...(this.#listed.get(uri) ?? []), source]);
      for (const { id } of resources) list(id);
      for (const { id } of resourceTemplates) this.#templates.push({ source, literals: literalsOf(id) });
      // A skill's files need not be listed as resources, and its folder may hold more than it names.
      for (const { id, json } of skills) {
        for (const uri of partsOf(JSON.parse(json.text))) list(uri);
        this.#templates.push({ source, literals: [`${rootOf(id)}/`, ""] });
      }
    }
  }

  /** Every place that a host's URI or template can mean. It can be read only if there is exactly one. */
  find(uri: string): Location[] {
    const [marked, scheme = "", marker = ""] = MARKED.exec(uri) ?? [];
    const named = this.#byMarker.get(marker);
    if (marked && named) return [{ source: named, uri: scheme + uri.slice(marked.length) }];
    const owners =
      this.#listed.get(uri) ??
      this.#templates.filter(({ literals }) => fits(literals, uri)).map(({ source }) => source);
    return (owners.length > 1 ? [...new Set(owners)] : owners).map((source) => ({ source, uri }));
  }

  /** A server's URI as hosts see it: unchanged if that routes back to it. */
  expose(source: Source, uri: string): string {
    const [only, another] = this.find(uri);
    return only?.source === source && only.uri === uri && !another ? uri : mark(source, uri);
  }

  /** A template stays as it is only if nothing that it expands to can be another server's. */
  exposeTemplate(source: Source, template: string): string {
    const own = literalsOf(template);
    const isContested =
      template.includes(".via-switchboard/") ||
      this.#templates.some((other) => other.source !== source && mayOverlap(own, other.literals)) ||
      [...this.#listed].some(([uri, owners]) => owners.some((owner) => owner !== source) && fits(own, uri));
    return isContested ? mark(source, template) : this.expose(source, template);
  }
}

export function mark(source: Source, uri: string): string {
  const scheme = SCHEME.exec(uri)?.[0] ?? "";
  return `${scheme}${markerOf(source.name)}.via-switchboard/${uri.slice(scheme.length)}`;
}

/** The one place that a URI leads to. None, or several, is an error. */
function onlyLocation(view: View, uri: string, locations: Location[]): Location {
  // A marker or a link leads to a server even if it lists nothing.
  const shown = locations.filter(({ source, uri }) => !source.settings.toolsOnly && view.shows(source, uri));
  const [only, ...others] = shown;
  if (!only) throw new GatewayError("unknown_resource", "Resource not found", { data: { uri } });
  if (others.length === 0) return only;
  const choices = shown.map(({ source }) => mark(source, uri)).join(", ");
  throw new GatewayError("invalid_params", `Several servers have this resource; read one of: ${choices}`, {
    data: { uri },
  });
}

// A web link that no server lists gets no marker, so that a browser can open it. To route a read of it, the gateway
// remembers which server gave it to which caller.

const WEB_LINK = /^https?:\/\//i;
/** The limit is per server, so that one which gives many links displaces only its own. */
const MAX_LINKS = 10_000;

/** By server, the links that it gave, oldest first. */
const given = new WeakMap<Source, Set<string>>();

/** A long link is kept as its digest, which bounds the memory. */
function keyOf({ principal }: Caller, uri: string): string {
  const key = `${principal.id}\n${uri}`;
  return key.length > 128 ? digest(key) : key;
}

/** A URI in a result, as this caller sees it. */
export function exposeUri(view: View, source: Source, caller: Caller, uri: string): string {
  if (!WEB_LINK.test(uri) || view.uris.find(uri).length > 0) return view.uris.expose(source, uri);
  return remember(source, caller, uri);
}

/** Gives the URI as it is, and makes it lead to this server for this caller. */
export function remember(source: Source, caller: Caller, uri: string): string {
  const links = given.get(source) ?? new Set<string>();
  const key = keyOf(caller, uri);
  // Deleting it first moves it to the end.
  links.delete(key);
  given.set(source, links.add(key));
  // Finding a set's oldest entry passes over all that were deleted before it, so many go at once.
  if (links.size > MAX_LINKS * 1.25) given.set(source, new Set([...links].slice(-MAX_LINKS)));
  return uri;
}

/** A caller's URI is searched once for each template. */
const MAX_URI_LENGTH = 65_536;

/** Where a caller's URI leads: by the servers' lists, else to the server that gave it, else to one with unlisted skills. */
export function locate(view: View, caller: Caller, uri: string): Location {
  if (uri.length > MAX_URI_LENGTH)
    throw new GatewayError("invalid_params", `Invalid params: a URI may have at most ${MAX_URI_LENGTH} characters`);
  const listed = view.uris.find(uri);
  if (listed.length > 0) return onlyLocation(view, uri, listed);
  const key = keyOf(caller, uri);
  let owners = view.members.filter(({ source }) => given.get(source)?.has(key));
  if (owners.length === 0 && (uri.startsWith("skill:") || uri.endsWith(MANIFEST)))
    owners = view.members.filter(({ listing }) => skillsOf(listing.info));
  return onlyLocation(
    view,
    uri,
    owners.map(({ source }) => ({ source, uri })),
  );
}

// The places in definitions and results where a server names one of its resources.

type Expose = (uri: string) => string;

export function exposeMember(json: Json, key: string, expose: Expose): Json {
  const uri = json.value[key];
  const exposed = typeof uri === "string" ? expose(uri) : uri;
  if (exposed === uri) return json;
  // A result may hold thousands of links. Where no escape can hide a key, one that occurs once needs no scan of the rest.
  const [{ text }, name] = [json, `"${key}"`];
  const at = text.indexOf(`${name}:"`);
  if (at < 0 || text.indexOf(name) !== text.lastIndexOf(name) || text.includes("\\"))
    return json.with({ [key]: quote(exposed) });
  const start = at + name.length + 1;
  return new Json(text.slice(0, start) + quote(exposed) + text.slice(text.indexOf('"', start + 1) + 1));
}

export const namesApp = ({ text }: Json): boolean => /resourceUri"|outputTemplate"/.test(text);

/** MCP Apps' link to a `ui://` resource, also in its two older spellings. */
export function exposeMeta(json: Json, expose: Expose): Json {
  if (!namesApp(json)) return json;
  return json.map("_meta", (meta) => {
    const current = meta.map("ui", (ui) => exposeMember(ui, "resourceUri", expose));
    return exposeMember(exposeMember(current, "ui/resourceUri", expose), "openai/outputTemplate", expose);
  });
}
