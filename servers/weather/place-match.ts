import { NoMatch } from "../runtime/providers.ts";
import { fitsQualifiers, hasName, kilometresBetween, type Place, type PlaceQuery } from "./place.ts";
import { fold } from "./place-names.ts";

/** How far a district or weather station may lie from the centre of its city. */
const SAME_CITY_KM = 50;

export interface Town extends Place {
  population: number;
}

/** Lists towns whose names, in any language, resemble the query's. */
export type Geocoder = (query: PlaceQuery, signal: AbortSignal) => Promise<Town[]>;

export function unknownPlace(): NoMatch {
  return new NoMatch("does not know this place; check its spelling, or add its region or country after a comma");
}

/** The largest town with the very name that was asked for. A mere resemblance is offered, never chosen. */
export function chooseTown(towns: Town[], query: PlaceQuery): Town {
  const fitting = towns.filter((town) => fitsQualifiers(town, query)).toSorted((a, b) => b.population - a.population);
  const chosen = fitting.find((town) => hasName(town, query));
  if (!chosen) {
    if (towns.length === 0) throw unknownPlace();
    throw askAgain("has no exact match", fitting.length > 0 ? fitting : towns);
  }
  // Towns are listed under their English names, so "München" finds Munich and also a hamlet called München.
  const rival = fitting.find((town) => town.population > 10 * chosen.population && !continuesWord(town, query));
  if (rival) throw askAgain("knows more than one such place", [rival, chosen]);
  return chosen;
}

/**
 * Checks the place that a provider chose by itself, which may be a district of the city or somewhere else entirely.
 * Throws on evidence of the latter, and returns false when there is no evidence either way.
 */
export async function confirmPlace(place: Place, query: PlaceQuery, lookUp: () => Promise<Town[]>): Promise<boolean> {
  const fits = fitsQualifiers(place, query);
  if (fits && hasName(place, query)) return true;

  const towns = (await lookUp()).filter((town) => fitsQualifiers(town, query));
  const measured = towns.flatMap((town) => {
    const km = kilometresBetween(town, place);
    return km === undefined ? [] : [{ town, near: km <= SAME_CITY_KM }];
  });
  if (measured.some(({ town, near }) => near && !continuesWord(town, query))) return true;
  if (!fits || measured.some(({ town }) => hasName(town, query))) {
    throw new NoMatch("answered for a place that does not match; write the region or country in full, in English");
  }
  return false;
}

/** "Barcelona" is found for "Bar" only because it starts that way, unlike "Frankfurt am Main" for "Frankfurt". */
function continuesWord(town: Town, query: PlaceQuery): boolean {
  const asked = fold(query.name);
  const words = town.name.split(/[\s/-]+/).map(fold);
  return fold(town.name).startsWith(asked) && !words.some((_, last) => words.slice(0, last + 1).join("") === asked);
}

function askAgain(problem: string, towns: Town[]): NoMatch {
  const names = towns.map(({ name, region, country }) => `"${[name, region, country].filter(Boolean).join(", ")}"`);
  return new NoMatch(`${problem}; if you mean ${[...new Set(names)].slice(0, 3).join(" or ")}, ask for that`);
}
