import { z } from "zod";
import { type HttpClient, readJson } from "../../runtime/http-client.ts";
import { NoMatch, ProviderError } from "../../runtime/providers.ts";
import type { Place, PlaceQuery } from "../place.ts";
import { unknownPlace } from "../place-match.ts";
import type { Day, WeatherProvider } from "../report.ts";

// Not z.coerce alone, which would read a missing value as 0 degrees.
const number = z.union([z.number(), z.string().trim().min(1).transform(Number).pipe(z.number())]);
const optionalNumber = number.optional().catch(undefined);
const first = <Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>> =>
  z.preprocess((list) => (Array.isArray(list) ? list[0] : undefined), item);
const text = first(z.object({ value: z.string().trim().min(1) })).transform(({ value }) => value);
const optionalText = text.optional().catch(undefined);

const nearest_area = first(
  z.object({
    areaName: text,
    region: optionalText,
    country: optionalText,
    latitude: optionalNumber,
    longitude: optionalNumber,
  }),
).transform(({ areaName, ...rest }): Place => ({ name: areaName, ...rest }));

const currentReply = z.object({
  nearest_area,
  current_condition: first(
    z.object({
      temp_C: number,
      temp_F: optionalNumber,
      FeelsLikeC: number,
      FeelsLikeF: optionalNumber,
      humidity: number,
      windspeedKmph: number,
      weatherDesc: text,
    }),
  ),
});

const forecastDay = z.object({
  date: z.string(),
  maxtempC: number,
  maxtempF: optionalNumber,
  mintempC: number,
  mintempF: optionalNumber,
  hourly: z.array(z.object({ weatherDesc: text, chanceofrain: optionalNumber })).default([]),
});
const forecastReply = z.object({ nearest_area, weather: z.array(forecastDay).min(1) });

/** wttr.in gives meanings to many characters, and answers for another place without a word: allow only plain names. */
const PLAIN_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N} ,.'’()-]*$/u;
const COMMAND = /\.(png|jpe?g|json)$|^(moon|mylocation|[a-z]{2}-[a-z]{2})$/i;

export function wttr(http: HttpClient, base: URL): WeatherProvider {
  async function ask<Reply>(query: PlaceQuery, schema: z.ZodType<Reply>, signal: AbortSignal): Promise<Reply> {
    if (!PLAIN_NAME.test(query.text) || COMMAND.test(query.text)) {
      throw new NoMatch("was not asked, as it would misread this name; give a plain city name");
    }
    const reply = await http({ base, path: `/${encodeURIComponent(query.text)}`, query: { format: "j1" }, signal });
    // Despite its wording, "Unknown location" is how older servers say that their quota is spent.
    if (reply.status !== 404 && /^\s*(weather data source not available|unknown location)/i.test(reply.text)) {
      throw new ProviderError("is out of quota; try again later");
    }
    // A 404 comes with valid weather, for some other place.
    if (reply.status === 404 || /^\s*location not found/i.test(reply.text)) throw unknownPlace();
    return readJson(reply, z.union([schema, z.object({ data: schema }).transform(({ data }) => data)]));
  }

  return {
    name: "wttr.in",
    async current(query, signal) {
      const { nearest_area: place, current_condition: now } = await ask(query, currentReply, signal);
      const weather = {
        temperature: { celsius: now.temp_C, fahrenheit: now.temp_F },
        feelsLike: { celsius: now.FeelsLikeC, fahrenheit: now.FeelsLikeF },
        condition: now.weatherDesc,
        humidityPercent: now.humidity,
        windKmh: now.windspeedKmph,
      };
      return { place, weather };
    },
    forecast: {
      maxDays: 3,
      async get(query, _days, signal) {
        const { nearest_area: place, weather } = await ask(query, forecastReply, signal);
        return { place, weather: weather.map(toDay) };
      },
    },
  };
}

function toDay({ date, hourly, ...day }: z.output<typeof forecastDay>): Day {
  const midday = hourly[Math.floor(hourly.length / 2)];
  const chances = hourly.flatMap((hour) => hour.chanceofrain ?? []);
  return {
    date,
    condition: midday?.weatherDesc ?? "Unknown",
    high: { celsius: day.maxtempC, fahrenheit: day.maxtempF },
    low: { celsius: day.mintempC, fahrenheit: day.mintempF },
    rainPercent: chances.length > 0 ? Math.max(...chances) : undefined,
  };
}
