import { describe, expect, test } from "vitest";
import { weatherServer } from "../../servers/weather/server.ts";
import { MUMBAI, openMeteoReply, openWeatherReply, wttrReply } from "./replies.ts";
import { session } from "./session.ts";
import type { Behaviour, Behaviours } from "./stand-ins.ts";

const KEY = { OPENWEATHER_API_KEY: "secret-weather-key" };
const WTTR: Behaviour = [200, wttrReply()];
const OPEN_METEO: Behaviours = {
  OPEN_METEO_GEOCODING: [200, { results: [MUMBAI] }],
  OPEN_METEO: [200, openMeteoReply],
};
const city = "Mumbai";

describe("get_weather", () => {
  test.each([
    ["bare", wttrReply()],
    ["wrapped in data", { data: wttrReply() }],
  ])("reads a wttr.in reply that is %s, and asks nobody else", async (_, reply) => {
    const { answer, requests } = await session(weatherServer, { WTTR: [200, reply] }, { OPENWEATHER_API_KEY: "" });
    expect(await answer("get_weather", { city })).toEqual({
      requested: "Mumbai",
      location: "Mumbai, India",
      region: "Maharashtra",
      temperature: "28°C / 82°F",
      condition: "Haze",
      humidity: "70%",
      wind: "15 km/h",
      feels_like: "31°C / 87°F",
      source: "wttr.in",
    });
    expect(
      Object.values(requests)
        .flat()
        .map(({ url }) => url.pathname + url.search),
    ).toEqual(["/Mumbai?format=j1"]);
  });

  test("prefers OpenWeather when its key is set, and converts its wind", async () => {
    const { answer, requests } = await session(weatherServer, { OPENWEATHER: [200, openWeatherReply()], WTTR }, KEY);
    expect(await answer("get_weather", { city })).toEqual({
      requested: "Mumbai",
      location: "Mumbai, India",
      temperature: "30°C / 85°F",
      condition: "Scattered clouds",
      humidity: "66%",
      wind: "18 km/h",
      feels_like: "33°C / 92°F",
      source: "OpenWeather",
    });
    const { pathname, search } = requests.OPENWEATHER[0].url;
    expect(pathname + search).toBe("/data/2.5/weather?q=Mumbai&units=metric&appid=secret-weather-key");
  });

  test("falls back to Open-Meteo, with its attribution", async () => {
    const { answer, requests } = await session(weatherServer, OPEN_METEO, KEY);
    expect(await answer("get_weather", { city })).toMatchObject({
      location: "Mumbai, India",
      temperature: "0°C / 31°F",
      condition: "Moderate snow",
      humidity: "91%",
      wind: "12 km/h",
      feels_like: "-5°C / 24°F",
      source: "Open-Meteo",
      attribution: expect.stringContaining("CC BY 4.0"),
    });
    expect(requests.OPEN_METEO[0].url.href).toContain("/v1/forecast?latitude=19.07&longitude=72.88&current=");
  });

  test("sends nothing to Open-Meteo when it is turned off", async () => {
    const { failure, requests } = await session(weatherServer, OPEN_METEO, { OPEN_METEO_ENABLED: "false" });
    expect(await failure("get_weather", { city })).not.toContain("Open-Meteo");
    expect(requests.OPEN_METEO_GEOCODING).toEqual([]);
  });

  test("gives every provider's reason when all fail, and neither a key nor a URL", async () => {
    const echo: Behaviour = ({ url }) => [400, { cod: 400, message: `bad request ${url}` }];
    const { failure } = await session(weatherServer, { OPENWEATHER: echo }, KEY);
    const text = await failure("get_weather", { city });
    expect(text).toMatch(/OpenWeather .*400.*\n.*wttr\.in .*503.*\n.*Open-Meteo .*503/);
    expect(text).not.toMatch(/secret|127\.0\.0\.1/);
  });

  test.each<[string, Behaviours]>([
    ["wttr.in does not know this place", { WTTR: [500, "location not found: upstream error"] }],
    ["wttr.in does not know this place", { WTTR: [404, wttrReply()] }],
    ["wttr.in is out of quota", { WTTR: [500, "weather data source not available"] }],
    ["wttr.in is out of quota", { WTTR: [200, "Unknown location; please try ~19.07,72.88"] }],
    ["wttr.in is unavailable (HTTP 503)", { WTTR: [503, ""] }],
    ["wttr.in is limiting requests", { WTTR: [429, ""] }],
    ["wttr.in is not reachable", { WTTR: "reset" }],
    ["wttr.in sent a reply that could not be read", { WTTR: [200, "<html>Sign in to the Wi-Fi</html>"] }],
    ["wttr.in sent a reply that could not be read", { WTTR: [200, wttrReply(MUMBAI, { temp_C: "" })] }],
    ["wttr.in sent a reply of more than 2 MB", { WTTR: () => [200, " ".repeat(3e6)] }],
    ["Open-Meteo does not know this place", { OPEN_METEO_GEOCODING: [200, { generationtime_ms: 0.1 }] }],
    [
      "Open-Meteo refused the request (HTTP 400: Bad latitude)",
      { ...OPEN_METEO, OPEN_METEO: [400, { error: true, reason: "Bad latitude" }] },
    ],
    [
      "Open-Meteo refused the request (HTTP 429: Daily limit)",
      { OPEN_METEO_GEOCODING: [429, { error: true, reason: "Daily limit" }] },
    ],
    [
      "OpenWeather refused OPENWEATHER_API_KEY (HTTP 401); a new key can take two hours",
      { OPENWEATHER: [401, { cod: 401, message: "Invalid key" }] },
    ],
    ["OpenWeather does not know this place", { OPENWEATHER: [404, { cod: "404", message: "city not found" }] }],
    ["OpenWeather is limiting requests", { OPENWEATHER: [429, { cod: 429, message: "Blocked" }] }],
  ])("reports that %s (case %#)", async (reason, behaviours) => {
    const { failure } = await session(weatherServer, behaviours, KEY);
    expect(await failure("get_weather", { city })).toContain(reason);
  });

  test("gives up on a provider that does not answer", async () => {
    const { failure } = await session(weatherServer, { WTTR: "hang" }, {}, 100);
    expect(await failure("get_weather", { city })).toMatch(/wttr\.in did not answer within 0\.1 s\.\n- Open-Meteo/);
  });

  test("drops its request when the call is cancelled", async () => {
    const { client, requests } = await session(weatherServer, { WTTR: "hang" }, {}, 3_600_000);
    const cancel = new AbortController();
    const call = client.callTool({ name: "get_weather", arguments: { city } }, { signal: cancel.signal });
    await expect.poll(() => requests.WTTR).toHaveLength(1);
    cancel.abort();
    await expect(call).rejects.toThrow();
    await requests.WTTR[0].closed;
    expect(requests.OPEN_METEO_GEOCODING).toEqual([]);
  });
});

describe("get_forecast", () => {
  test("gives as many of wttr.in's days as were asked for, three by default", async () => {
    const { answer } = await session(weatherServer, { WTTR, ...OPEN_METEO });
    expect((await answer("get_forecast", { city, days: 1 })).days).toEqual([
      { date: "2030-05-01", condition: "Sunny", high: "33°C / 91°F", low: "26°C / 79°F", chance_of_rain: "60%" },
    ]);
    expect((await answer("get_forecast", { city, days: null })).days).toHaveLength(3);
  });

  test("asks Open-Meteo first for more than three days, and leaves out a day with no data", async () => {
    const { answer, requests } = await session(weatherServer, { WTTR, ...OPEN_METEO });
    const { days, source, note } = await answer("get_forecast", { city, days: 5 });
    expect([source, note]).toEqual(["Open-Meteo", "Only 4 of the 5 days are available."]);
    expect(days.slice(2)).toEqual([
      {
        date: "2030-05-03",
        condition: "Thunderstorm with heavy hail",
        high: "22°C / 72°F",
        low: "12°C / 54°F",
        chance_of_rain: "95%",
      },
      { date: "2030-05-04", condition: "Unknown (WMO code 42)", high: "23°C / 73°F", low: "13°C / 55°F" },
    ]);
    expect(requests.OPEN_METEO[0].url.searchParams.get("forecast_days")).toBe("5");
  });

  test("settles for wttr.in's three days when Open-Meteo is down, and says so", async () => {
    const { answer } = await session(weatherServer, { WTTR });
    expect(await answer("get_forecast", { city, days: 7 })).toMatchObject({
      source: "wttr.in",
      note: "Only 3 of the 7 days are available.",
    });
  });

  test("names the argument that is missing or out of range", async () => {
    const { failure } = await session(weatherServer, { WTTR });
    for (const days of [0, 17, 1.5]) expect(await failure("get_forecast", { city, days })).toContain("days");
    for (const args of [{}, { input: "Mumbai" }, { city: "x".repeat(201) }])
      expect(await failure("get_forecast", args)).toContain("city");
  });
});

test("a coordinate that the geocoder leaves out is zero, and code 96 promises no hail", async () => {
  const { answer, requests } = await session(weatherServer, {
    OPEN_METEO_GEOCODING: [200, { results: [{ ...MUMBAI, longitude: undefined }] }],
    OPEN_METEO: [200, { current: { ...openMeteoReply.current, weather_code: 96 } }],
  });
  expect((await answer("get_weather", { city })).condition).toBe("Thunderstorm, hail possible");
  expect(requests.OPEN_METEO[0].url.searchParams.get("longitude")).toBe("0");
});
