import { z } from "zod";
import { type HttpClient, jsonOrNothing, type Reply, readJson } from "../../runtime/http-client.ts";
import { ProviderError } from "../../runtime/providers.ts";
import { fitsQualifiers, hasName, type PlaceQuery } from "../place.ts";
import { chooseTown, type Geocoder, type Town } from "../place-match.ts";
import { countryName } from "../place-names.ts";
import type { Day, Located, WeatherProvider } from "../report.ts";
import { wmoCondition } from "./wmo-codes.ts";

const ATTRIBUTION = "Weather data by Open-Meteo.com (CC BY 4.0)";

const geocodingReply = z.object({
  results: z
    .array(
      z.object({
        name: z.string(),
        // The service leaves out a number that is zero, as on the equator or at Greenwich.
        latitude: z.number().default(0),
        longitude: z.number().default(0),
        feature_code: z.string().default("PPL"),
        population: z.number().default(0),
        country: z.string().optional(),
        country_code: z.string().default(""),
        admin1: z.string().optional(),
        admin2: z.string().optional(),
      }),
    )
    .default([]),
});

const current = z.object({
  temperature_2m: z.number(),
  apparent_temperature: z.number(),
  relative_humidity_2m: z.number(),
  wind_speed_10m: z.number(),
  weather_code: z.number().nullable(),
});

// A value that the weather model lacks is null.
const series = z.array(z.number().nullable());
const dailySeries = {
  weather_code: series,
  temperature_2m_max: series,
  temperature_2m_min: series,
  precipitation_probability_max: series.default([]),
};
const daily = z.object({ time: z.array(z.string()), ...dailySeries });

export function openMeteoGeocoder(http: HttpClient, base: URL): Geocoder {
  async function search(name: string, count: number, signal: AbortSignal): Promise<Town[]> {
    const { results } = read(await http({ base, path: "/v1/search", query: { name, count }, signal }), geocodingReply);
    // Towns (PPL…) come first, to win a tie with an airport or a hill. A state (ADM…) would outnumber the city that it
    // is named after, and its centre can be far away.
    const towns = results.filter(({ feature_code }) => feature_code.startsWith("PPL"));
    const others = results.filter(({ feature_code }) => !/^(PPL|ADM)/.test(feature_code));
    return (towns.length > 0 ? [...towns, ...others] : results).map((result) => ({
      name: result.name,
      region: result.admin1,
      county: result.admin2,
      country: result.country ?? countryName(result.country_code),
      latitude: result.latitude,
      longitude: result.longitude,
      population: result.population,
    }));
  }

  return async (query, signal) => {
    const towns = await search(query.text, 10, signal);
    const found = towns.some((town) => hasName(town, query) && fitsQualifiers(town, query));
    // The service knows only exact qualifiers, not "TX" or "USA", so those are matched here among all namesakes.
    return found || query.qualifiers.length === 0 ? towns : [...towns, ...(await search(query.name, 100, signal))];
  };
}

export function openMeteo(http: HttpClient, base: URL, geocode: Geocoder): WeatherProvider {
  async function ask(
    asked: PlaceQuery,
    fields: Record<string, string | number>,
    signal: AbortSignal,
  ): Promise<Located<Reply>> {
    const place = chooseTown(await geocode(asked, signal), asked);
    const query = { latitude: place.latitude, longitude: place.longitude, ...fields, timezone: "auto" };
    return { place, weather: await http({ base, path: "/v1/forecast", query, signal }), attribution: ATTRIBUTION };
  }

  return {
    name: "Open-Meteo",
    async current(query, signal) {
      const found = await ask(query, { current: Object.keys(current.shape).join() }, signal);
      const now = read(found.weather, z.object({ current })).current;
      const weather = {
        temperature: { celsius: now.temperature_2m },
        feelsLike: { celsius: now.apparent_temperature },
        condition: wmoCondition(now.weather_code),
        humidityPercent: now.relative_humidity_2m,
        windKmh: now.wind_speed_10m,
      };
      return { ...found, weather };
    },
    forecast: {
      maxDays: 16,
      async get(query, days, signal) {
        const found = await ask(query, { daily: Object.keys(dailySeries).join(), forecast_days: days }, signal);
        const weather = toDays(read(found.weather, z.object({ daily })).daily);
        if (weather.length === 0) throw new ProviderError("has no forecast for this place");
        return { ...found, weather };
      },
    },
  };
}

function read<Schema extends z.ZodType>(reply: Reply, schema: Schema): z.output<Schema> {
  const refusal = z.object({ error: z.literal(true), reason: z.string() }).safeParse(jsonOrNothing(reply.text));
  if (!refusal.success) return readJson(reply, schema);
  const reason = refusal.data.reason.replace(/\p{Cc}+/gu, " ").slice(0, 200);
  throw new ProviderError(`refused the request (HTTP ${reply.status}: ${reason})`);
}

function toDays(days: z.output<typeof daily>): Day[] {
  return days.time.flatMap((date, index) => {
    const [high, low] = [days.temperature_2m_max[index], days.temperature_2m_min[index]];
    if (typeof high !== "number" || typeof low !== "number") return [];
    return {
      date,
      condition: wmoCondition(days.weather_code[index]),
      high: { celsius: high },
      low: { celsius: low },
      rainPercent: days.precipitation_probability_max[index] ?? undefined,
    };
  });
}
