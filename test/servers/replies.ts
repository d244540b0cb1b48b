// Made-up replies in the shapes that the providers use.

const town = (name: string, admin1: string, country: string, latitude: number, longitude: number, population = 0) => ({
  name,
  admin1,
  country,
  latitude,
  longitude,
  feature_code: "PPL",
  ...(population > 0 && { population }),
});

export const MUMBAI = town("Mumbai", "Maharashtra", "India", 19.07, 72.88, 12_000_000);
export const PARIS = town("Paris", "Île-de-France", "France", 48.85, 2.35, 2_100_000);
export const PARIS_TEXAS = town("Paris", "Texas", "United States", 33.66, -95.56, 25_000);
export const PARIS_TENNESSEE = town("Paris", "Tennessee", "United States", 36.3, -88.33, 10_000);
export const HANOI = town("Hanoi", "Hanoi", "Vietnam", 21.02, 105.84, 8_000_000);
export const SAO_PAULO = town("São Paulo", "São Paulo", "Brazil", -23.55, -46.64, 11_000_000);
export const TOKYO = town("Tokyo", "Tokyo", "Japan", 35.69, 139.69, 9_000_000);
export const TOKYO_DISTRICT = town("Shikinejo", "Tokyo", "Japan", 35.71, 139.75);
export const BERLIN = town("Berlin", "Berlin", "Germany", 52.52, 13.41, 3_400_000);
export const MUNICH = town("Munich", "Bavaria", "Germany", 48.14, 11.58, 1_300_000);
export const hamlet = (name: string) => town(name, "Brandenburg", "Germany", 51.6, 13.3);

const text = (value: string) => [{ value }];

export function wttrReply(place = MUMBAI, now = {}) {
  const hourly = ["Mist", "Cloudy ", "Sunny ", "Light rain"].map((condition, index) => ({
    time: String(index * 600),
    weatherDesc: text(condition),
    chanceofrain: String(index * 20),
  }));
  return {
    current_condition: [
      {
        temp_C: "28",
        temp_F: "82",
        FeelsLikeC: "31",
        FeelsLikeF: "87",
        humidity: "70",
        windspeedKmph: "15",
        weatherDesc: text("Haze "),
        ...now,
      },
    ],
    nearest_area: [
      {
        areaName: text(place.name),
        region: text(place.admin1),
        country: text(place.country),
        latitude: String(place.latitude),
        longitude: String(place.longitude),
      },
    ],
    weather: [1, 2, 3].map((day) => ({
      date: `2030-05-0${day}`,
      maxtempC: "33",
      maxtempF: "91",
      mintempC: "26",
      mintempF: "79",
      hourly,
    })),
  };
}

export const openMeteoReply = {
  current: {
    temperature_2m: -0.3,
    apparent_temperature: -4.6,
    relative_humidity_2m: 91,
    wind_speed_10m: 12.4,
    weather_code: 73,
  },
  daily: {
    time: ["2030-05-01", "2030-05-02", "2030-05-03", "2030-05-04", "2030-05-05"],
    weather_code: [0, 61, 99, 42, null],
    temperature_2m_max: [20, 21, 22, 23, null],
    temperature_2m_min: [10, 11, 12, 13, null],
    precipitation_probability_max: [0, 80, 95, null, null],
  },
};

export const openWeatherReply = (place = MUMBAI, country = "IN") => ({
  name: place.name,
  coord: { lat: place.latitude, lon: place.longitude },
  sys: { country },
  weather: [{ description: "scattered clouds" }],
  main: { temp: 29.6, feels_like: 33.1, humidity: 66 },
  wind: { speed: 5 },
});

export const serperReply = {
  organic: Array.from({ length: 10 }, (_, n) => ({
    title: `Page ${n}`,
    link: `https://example.com/${n}`,
    snippet: `About ${n}`,
    position: n,
  })),
};

export const searxngReply = {
  results: [{ url: "https://example.org/tides", title: "Tides", content: "Twice a day", engine: "one" }],
  unresponsive_engines: [["two", "timeout"]],
};

export const wikipediaReply = {
  query: {
    search: [
      {
        title: "AC/DC & friends?",
        pageid: 7,
        snippet: '<span class="searchmatch">Rock</span> &quot;n&#039; roll&#x22; &amp;lt; 1 &lt;b&gt;',
      },
    ],
  },
};
