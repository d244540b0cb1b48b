import { digest } from "../protocol/digest.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Source } from "../upstream/source.ts";
import type { Member } from "./catalog.ts";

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
  const [first = "", ...rest] = literals;
  const last = rest.pop();
  if (last === undefined || !uri.startsWith(first)) return uri === first;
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
  #templates: { source: Source; template: string; literals: string[] }[] = [];
  #byMarker = new Map<string, Source>();

  constructor(members: Member[]) {
    for (const { source, listing } of members) {
      this.#byMarker.set(markerOf(source.name), source);
      for (const { id } of listing.lists.resources) this.#listed.set(id, [...(this.#listed.get(id) ?? []), source]);
      for (const { id } of listing.lists.resourceTemplates)
        this.#templates.push({ source, template: id, literals: literalsOf(id) });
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
    return [...new Set(owners)].map((source) => ({ source, uri }));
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

const mark = (source: Source, uri: string): string =>
  uri.replace(SCHEME, (scheme) => `${scheme}${markerOf(source.name)}.via-switchboard/`);

/** The one place that a URI leads to. None, or several, is an error. */
export function onlyLocation(uri: string, locations: Location[]): Location {
  const [only, ...others] = locations;
  if (!only) throw new GatewayError("unknown_resource", "Resource not found", { data: { uri } });
  if (others.length === 0) return only;
  const choices = locations.map(({ source }) => mark(source, uri)).join(", ");
  throw new GatewayError("invalid_params", `Several servers have this resource; read one of: ${choices}`, {
    data: { uri },
  });
}
