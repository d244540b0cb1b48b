# The config of both replicas in compose.yaml.
servers:
  weather:
    builtin: weather
    tools:
      # Each replica runs a process of its own, whose results stay there unless they are `shared`.
      get_weather: { cache: { ttl: 10m, shared: true } }
  search:
    builtin: search
    tools:
      web_search: { cache: { ttl: 5m, shared: true } }

auth:
  keys:
    team: { key: "${TEAM_KEY}", rateLimit: 600/min }

redis: redis://redis:6379
secret: ${GATEWAY_SECRET}
