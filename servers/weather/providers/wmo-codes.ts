const CONDITIONS: Record<number, string> = {
  0: "Clear",
  1: "Mainly clear",
  2: "Partly cloudy",
  3: "Overcast",
  45: "Fog",
  48: "Freezing fog",
  51: "Light drizzle",
  53: "Moderate drizzle",
  55: "Heavy drizzle",
  56: "Light freezing drizzle",
  57: "Heavy freezing drizzle",
  61: "Light rain",
  63: "Moderate rain",
  65: "Heavy rain",
  66: "Light freezing rain",
  67: "Heavy freezing rain",
  71: "Light snow",
  73: "Moderate snow",
  75: "Heavy snow",
  77: "Snow grains",
  80: "Light rain showers",
  81: "Moderate rain showers",
  82: "Heavy rain showers",
  85: "Light snow showers",
  86: "Heavy snow showers",
  95: "Thunderstorm",
  // Open-Meteo forecasts hail only in Central Europe, but gives this code elsewhere too.
  96: "Thunderstorm, hail possible",
  99: "Thunderstorm with heavy hail",
};

export function wmoCondition(code: number | null | undefined): string {
  if (typeof code !== "number") return "Unknown";
  return CONDITIONS[code] ?? `Unknown (WMO code ${code})`;
}
