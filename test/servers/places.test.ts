import { describe, expect, test } from "vitest";
import { weatherServer } from "../../servers/weather/server.ts";
import {
  BERLIN,
  HANOI,
  hamlet,
  MUMBAI,
  MUNICH,
  openMeteoReply,
  openWeatherReply,
  PARIS,
  PARIS_TENNESSEE,
  PARIS_TEXAS,
  SAO_PAULO,
  TOKYO,
  TOKYO_DISTRICT,
  wttrReply,
} from "./replies.ts";
import { session } from "./session.ts";
import type { Behaviour, Behaviours } from "./stand-ins.ts";

const geocoding = (...results: object[]): Behaviours => ({
  OPEN_METEO_GEOCODING: [200, { results }],
  OPEN_METEO: [200, openMeteoReply],
});

describe("a name that would be misread", () => {
  test("is refused before any provider can guess, if it is empty or too short", async () => {
    const { failure, requests } = await session(weatherServer, {
      WTTR: [200, wttrReply(BERLIN)],
      ...geocoding(hamlet("La")),
    });
    for (const city of ["", "  ", ", France", "..", "12345"])
      expect(await failure("get_weather", { city })).toContain("Give the name of a city");
    for (const city of ["LA", " la ", "L.A.", "LA,", "ＬＡ"])
      expect(await failure("get_weather", { city })).toContain("too short");
    expect(Object.values(requests).flat()).toEqual([]);
  });

  test("never reaches wttr.in", async () => {
    const { failure, requests } = await session(weatherServer, { WTTR: [200, wttrReply(BERLIN)] });
    for (const city of [
      "Biel/Bienne",
      "Biel%2FBienne",
      ":help",
      "~Paris",
      "@example.com",
      "Paris.png",
      "Paris.JPG",
      "Paris.json",
      "Paris?x=1",
      "Moon",
    ]) {
      expect(await failure("get_weather", { city })).toContain("wttr.in was not asked");
    }
    expect(requests.WTTR).toEqual([]);
  });

  test("is answered by Open-Meteo instead", async () => {
    const { answer } = await session(weatherServer, geocoding(hamlet("Biel/Bienne")));
    expect((await answer("get_weather", { city: "Biel/Bienne" })).location).toBe("Biel/Bienne, Germany");
  });
});

describe("the place that a provider chose", () => {
  test.each([
    ["Ha Noi", HANOI],
    ["Hà Nội", HANOI],
    ["São Paulo", SAO_PAULO],
    ["Paris, Texas", PARIS_TEXAS],
    ["paris, TX, USA", { ...PARIS_TEXAS, country: "United States of America" }],
    ["Ho, Germany", hamlet("Ho")],
  ])("is accepted for %s when its names agree", async (city, place) => {
    const { answer, requests } = await session(weatherServer, { WTTR: [200, wttrReply(place)] });
    const { location, note } = await answer("get_weather", { city: city.normalize("NFD") });
    expect([location, note]).toEqual([`${place.name}, ${place.country}`, undefined]);
    expect(decodeURIComponent(requests.WTTR[0].url.pathname)).toBe(`/${city}`);
  });

  test("is accepted when it is a district near the city", async () => {
    const { answer } = await session(weatherServer, { WTTR: [200, wttrReply(TOKYO_DISTRICT)], ...geocoding(TOKYO) });
    const { requested, location, source, note } = await answer("get_weather", { city: "Tokyo" });
    expect([requested, location, source, note]).toEqual(["Tokyo", "Shikinejo, Japan", "wttr.in", undefined]);
  });

  test("carries a warning when nothing can confirm it", async () => {
    const { answer } = await session(weatherServer, { WTTR: [200, wttrReply(TOKYO_DISTRICT)] });
    expect((await answer("get_weather", { city: "Tokyo" })).note).toMatch(
      /"Tokyo" to mean Shikinejo.*not be confirmed/,
    );
  });

  test.each(["get_weather", "get_forecast"])("is passed over by %s when it is far from the city", async (tool) => {
    const { answer } = await session(weatherServer, { WTTR: [200, wttrReply(BERLIN)], ...geocoding(HANOI) });
    expect(await answer(tool, { city: "Ha Noi" })).toMatchObject({ location: "Hanoi, Vietnam", source: "Open-Meteo" });
  });

  test("is refused when it is in another region, even with no geocoder to ask", async () => {
    const { failure } = await session(weatherServer, { WTTR: [200, wttrReply(PARIS)] });
    expect(await failure("get_weather", { city: "Paris, Texas" })).toContain("a place that does not match");
  });

  test.each([
    ["OpenWeather", PARIS_TEXAS],
    ["Open-Meteo", PARIS_TENNESSEE],
  ])("is checked by its coordinates when OpenWeather names no region, so %s answers", async (source, place) => {
    const behaviours: Behaviours = {
      OPENWEATHER: [200, openWeatherReply(place, "US")],
      ...geocoding(PARIS_TENNESSEE, PARIS_TEXAS),
    };
    const { answer } = await session(weatherServer, behaviours, { OPENWEATHER_API_KEY: "k" });
    expect((await answer("get_weather", { city: "Paris, Texas" })).source).toBe(source);
  });
});

describe("among the geocoder's results", () => {
  const airport = { ...BERLIN, name: "Lychen", feature_code: "AIRP", population: undefined };
  const state = { ...SAO_PAULO, feature_code: "ADM1", latitude: -22, population: 44_000_000 };

  test.each([
    ["the largest namesake", "Paris", [PARIS_TEXAS, PARIS], PARIS],
    ["the one in the region named", "Paris, Tennessee", [PARIS, PARIS_TEXAS, PARIS_TENNESSEE], PARIS_TENNESSEE],
    ["the city, however it is spelt,", "Hà Nội", [hamlet("Hà Nội"), HANOI], HANOI],
    ["a name with a barred letter", "Da Lat", [hamlet("Đà Lạt")], hamlet("Đà Lạt")],
    ["a town rather than its airport", "Lychen", [airport, hamlet("Lychen")], hamlet("Lychen")],
    ["a city rather than its state", "Sao Paulo", [state, SAO_PAULO], SAO_PAULO],
    ["a whole name rather than the start of a longer one", "Berl", [BERLIN, hamlet("Berl")], hamlet("Berl")],
  ])("%s is chosen", async (_, city, results, wanted) => {
    const { answer, requests } = await session(weatherServer, geocoding(...results));
    await answer("get_weather", { city });
    expect(requests.OPEN_METEO[0].url.searchParams.get("latitude")).toBe(String(wanted.latitude));
  });

  test("an abbreviation is matched although the service knows only full names", async () => {
    const exactOnly: Behaviour = ({ url }) => [
      200,
      url.searchParams.get("name") === "Paris" ? { results: [PARIS, PARIS_TEXAS] } : {},
    ];
    const { answer } = await session(weatherServer, { ...geocoding(), OPEN_METEO_GEOCODING: exactOnly });
    expect((await answer("get_weather", { city: "Paris, TX" })).region).toBe("Texas");
  });

  test.each([
    ["Mumbay", [MUMBAI], '"Mumbai, Maharashtra, India"'],
    ["Paris, Texas", [PARIS], '"Paris, Île-de-France, France"'],
    ["München", [MUNICH, hamlet("München")], '"Munich, Bavaria, Germany" or "München, Brandenburg, Germany"'],
  ])("a doubtful match for %s is offered, not chosen", async (city, results, offer) => {
    const { failure, requests } = await session(weatherServer, geocoding(...results));
    expect(await failure("get_weather", { city })).toContain(`if you mean ${offer}, ask for that`);
    expect(requests.OPEN_METEO).toEqual([]);
  });
});
