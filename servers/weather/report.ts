import { z } from "zod";
import type { Place, PlaceQuery } from "./place.ts";

/** A provider's own Fahrenheit figure is kept, as converting its rounded Celsius could be a degree off. */
interface Temperature {
  celsius: number;
  fahrenheit?: number;
}

interface Conditions {
  temperature: Temperature;
  feelsLike: Temperature;
  condition: string;
  humidityPercent: number;
  windKmh: number;
}

export interface Day {
  date: string;
  condition: string;
  high: Temperature;
  low: Temperature;
  rainPercent?: number;
}

export interface Located<Weather> {
  place: Place;
  weather: Weather;
  attribution?: string;
}

export interface WeatherProvider {
  name: string;
  current(query: PlaceQuery, signal: AbortSignal): Promise<Located<Conditions>>;
  forecast?: {
    maxDays: number;
    get(query: PlaceQuery, days: number, signal: AbortSignal): Promise<Located<Day[]>>;
  };
}

const where = {
  requested: z.string().describe("The place that was asked for"),
  location: z.string().describe("The place that this weather is for; may be a district of the city"),
  region: z.string().optional().describe("Its state or province"),
};
const provenance = {
  source: z.string().describe("The provider that answered"),
  attribution: z.string().optional().describe("Credit to show with the data"),
  note: z.string().optional().describe("A caveat to pass on to the user"),
};

export const currentReport = z.object({
  ...where,
  temperature: z.string(),
  condition: z.string(),
  humidity: z.string(),
  wind: z.string(),
  feels_like: z.string(),
  ...provenance,
});

const dayReport = z.object({
  date: z.string().describe("The local date, as YYYY-MM-DD"),
  condition: z.string(),
  high: z.string(),
  low: z.string(),
  chance_of_rain: z.string().optional(),
});

export const forecastReport = z.object({ ...where, days: z.array(dayReport), ...provenance });

export function describePlace(query: PlaceQuery, place: Place): z.output<z.ZodObject<typeof where>> {
  const location = [place.name, place.country].filter(Boolean).join(", ");
  return { requested: query.text, location, region: place.region || undefined };
}

export function describeConditions(
  now: Conditions,
): Omit<z.output<typeof currentReport>, keyof typeof where | keyof typeof provenance> {
  return {
    temperature: degrees(now.temperature),
    condition: now.condition,
    humidity: `${Math.round(now.humidityPercent)}%`,
    wind: `${Math.round(now.windKmh)} km/h`,
    feels_like: degrees(now.feelsLike),
  };
}

export function describeDay({ date, condition, high, low, rainPercent }: Day): z.output<typeof dayReport> {
  const chance_of_rain = rainPercent === undefined ? undefined : `${Math.round(rainPercent)}%`;
  return { date, condition, high: degrees(high), low: degrees(low), chance_of_rain };
}

function degrees({ celsius, fahrenheit = celsius * 1.8 + 32 }: Temperature): string {
  return `${Math.round(celsius)}°C / ${Math.round(fahrenheit)}°F`;
}
