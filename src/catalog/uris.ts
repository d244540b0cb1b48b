import { digest } from "../protocol/digest.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Upstream } from "../upstream/upstream.ts";
import type { Member } from "./catalog.ts";

export interface Location {
  upstream: Upstream;
  /** As that server knows it. */
  uri: string;
}

// A marker stands right after the scheme, where it reads as a host and leaves a template's variables alone:
// `file:///a.txt` of the server `docs` is `file://docs.via-switchboard//a.txt`.
const SCHEME = /^(?:[A-Za-z][A-Za-z0-9+.-]*:(?:\/\/)?)?/;
const MARKED = new RegExp(`(${SCHEME.source})([a-z0-9-]+)\\.via-switchboard/`);

/** Hosts that normalise a URL put its host in lower case, so the marker already is. */
function markerOf(server: string): string {
  if (/^[a-z][a-z0-9-]*$/.test(server)) return server;
  return `s-${server
    .toLowerCase()
    .replace(/[^a-z0-9]/g, "")
    .slice(0, 20)}-${digest(server).slice(0, 6)}`;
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
  #listed = new Map<string, Upstream[]>();
  #templates: { upstream: Upstream; template: string; literals: string[] }[] = [];
  #byMarker = new Map<string, Upstream>();

  constructor(members: Member[]) {
    for (const { upstream, listing } of members) {
      this.#byMarker.set(markerOf(upstream.name), upstream);
      for (const { id } of listing.lists.resources) this.#listed.set(id, [...(this.#listed.get(id) ?? []), upstream]);
      for (const { id } of listing.lists.resourceTemplates)
        this.#templates.push({ upstream, template: id, literals: literalsOf(id) });
    }
  }

  /** Every place that a host's URI or template can mean. Only exactly one is usable. */
  find(uri: string): Location[] {
    const [marked, scheme = "", marker = ""] = MARKED.exec(uri) ?? [];
    const named = this.#byMarker.get(marker);
    if (marked && named) return [{ upstream: named, uri: scheme + uri.slice(marked.length) }];
    const owners =
      this.#listed.get(uri) ??
      this.#templates.filter(({ literals }) => fits(literals, uri)).map(({ upstream }) => upstream);
    return [...new Set(owners)].map((upstream) => ({ upstream, uri }));
  }

  resolve(uri: string): Location {
    const [only, ...others] = this.find(uri);
    if (!only) throw new GatewayError("unknown_resource", "Resource not found", { data: { uri } });
    if (others.length === 0) return only;
    const choices = [only, ...others].map(({ upstream }) => mark(upstream, uri)).join(", ");
    throw new GatewayError("invalid_params", `Several servers have this resource; read one of: ${choices}`, {
      data: { uri },
    });
  }

  /** A server's URI as hosts see it: unchanged if that routes back to it. */
  expose(upstream: Upstream, uri: string): string {
    const [only, another] = this.find(uri);
    return only?.upstream === upstream && only.uri === uri && !another ? uri : mark(upstream, uri);
  }

  /** A template stays as it is only if nothing that it expands to can be another server's. */
  exposeTemplate(upstream: Upstream, template: string): string {
    const own = literalsOf(template);
    const isContested =
      template.includes(".via-switchboard/") ||
      this.#templates.some((other) => other.upstream !== upstream && mayOverlap(own, other.literals)) ||
      [...this.#listed].some(([uri, owners]) => owners.some((owner) => owner !== upstream) && fits(own, uri));
    return isContested ? mark(upstream, template) : this.expose(upstream, template);
  }
}

const mark = (upstream: Upstream, uri: string): string =>
  uri.replace(SCHEME, (scheme) => `${scheme}${markerOf(upstream.name)}.via-switchboard/`);
