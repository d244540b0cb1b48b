import { areaSpellings, fold } from "./place-names.ts";

/** What was asked for: "Paris, Texas" is the name "Paris" with one qualifier. */
export interface PlaceQuery {
  text: string;
  name: string;
  qualifiers: string[];
}

/** A place as a provider describes it. */
export interface Place {
  name: string;
  region?: string;
  county?: string;
  country?: string;
  latitude?: number;
  longitude?: number;
}

/** Refuses text for which every provider would have to guess. */
export function parsePlaceQuery(city: string): PlaceQuery {
  const parts = city
    .toWellFormed()
    .normalize("NFKC")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .split(",")
    .map((part) => part.trim());
  const [name = "", ...qualifiers] = parts.filter((part, index) => index === 0 || part !== "");
  if (!/\p{L}/u.test(name)) throw new Error('Give the name of a city, such as "Mumbai" or "Paris, Texas".');
  // wttr.in reads "LA" as a language and answers for Berlin; geocoders find a village called La.
  if (qualifiers.length === 0 && /^[a-z]{1,2}$/i.test(name.replace(/[^\p{L}\p{N}]/gu, ""))) {
    throw new Error(`"${name}" is too short to identify a place. Spell the city's name out, or add its country.`);
  }
  return { text: [name, ...qualifiers].join(", "), name, qualifiers };
}

export function hasName(place: Place, { name }: PlaceQuery): boolean {
  return fold(place.name) === fold(name);
}

/** Whether every qualifier names the place's country, region or county. */
export function fitsQualifiers(place: Place, { qualifiers }: PlaceQuery): boolean {
  const areas = [place.country, place.region, place.county].flatMap((area) => (area ? areaSpellings(area) : []));
  return qualifiers.every((qualifier) => areaSpellings(qualifier).some((spelling) => areas.includes(spelling)));
}

/** Great-circle distance, or nothing when either place has no coordinates. */
export function kilometresBetween(a: Place, b: Place): number | undefined {
  if (a.latitude === undefined || a.longitude === undefined) return undefined;
  if (b.latitude === undefined || b.longitude === undefined) return undefined;
  const radians = Math.PI / 180;
  const cosine =
    Math.sin(a.latitude * radians) * Math.sin(b.latitude * radians) +
    Math.cos(a.latitude * radians) * Math.cos(b.latitude * radians) * Math.cos((a.longitude - b.longitude) * radians);
  return 6371 * Math.acos(Math.max(-1, Math.min(1, cosine)));
}
