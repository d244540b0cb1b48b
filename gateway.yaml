# Switchboard's servers. Hosts see each tool as <server>__<tool>, and a saved change applies at once.
servers:
  weather:
    builtin: weather # needs no key
    cache: 10m # repeated read-only calls are answered from memory

  search:
    builtin: search # searches the web if SERPER_API_KEY is in .env, else Wikipedia
    cache: 5m

  # Any other server goes here. The JSON from its README works too.
  # files:
  #   command: npx
  #   args: [-y, "@modelcontextprotocol/server-filesystem", ./notes]
  # github:
  #   url: https://api.githubcopilot.com/mcp/
  #   headers: { Authorization: "Bearer ${GITHUB_TOKEN}" }
