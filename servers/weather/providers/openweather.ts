import { z } from "zod";
import { type HttpClient, readJson } from "../../runtime/http-client.ts";
import { ProviderError } from "../../runtime/providers.ts";
import { unknownPlace } from "../place-match.ts";
import { countryName } from "../place-names.ts";
import type { WeatherProvider } from "../report.ts";

const KMH_PER_METRE_A_SECOND = 3.6;

const currentReply = z.object({
  name: z.string().min(1),
  coord: z.object({ lat: z.number().optional(), lon: z.number().optional() }).optional(),
  sys: z.object({ country: z.string().optional() }).optional(),
  weather: z.tuple([z.object({ description: z.string() })], z.unknown()),
  main: z.object({ temp: z.number(), feels_like: z.number(), humidity: z.number() }),
  wind: z.object({ speed: z.number() }),
});

export function openWeather(http: HttpClient, base: URL, key: string): WeatherProvider {
  return {
    name: "OpenWeather",
    async current({ text }, signal) {
      const query = { q: text, units: "metric", appid: key };
      const reply = await http({ base, path: "/data/2.5/weather", query, signal });
      if (reply.status === 401) {
        throw new ProviderError("refused OPENWEATHER_API_KEY (HTTP 401); a new key can take two hours to work");
      }
      if (reply.status === 404) throw unknownPlace();
      const { name, coord, sys, weather, main, wind } = readJson(reply, currentReply);
      return {
        place: { name, country: countryName(sys?.country ?? ""), latitude: coord?.lat, longitude: coord?.lon },
        weather: {
          temperature: { celsius: main.temp },
          feelsLike: { celsius: main.feels_like },
          condition: weather[0].description.replace(/^./, (letter) => letter.toUpperCase()),
          humidityPercent: main.humidity,
          windKmh: wind.speed * KMH_PER_METRE_A_SECOND,
        },
      };
    },
  };
}
