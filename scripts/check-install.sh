#!/usr/bin/env bash
# Installs the committed package in each way that the README gives, and checks that it works with no config file.
set -euo pipefail
root=$(git rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

lists_bundled_tools() {
  local listed
  mkdir -p "$scratch/empty"
  listed=$(cd "$scratch/empty" && XDG_CONFIG_HOME="$scratch/config" "$2" tools)
  grep -q '^weather__get_weather ' <<<"$listed" && grep -q '^search__web_search ' <<<"$listed" || {
    echo "installed $1, it lists: $listed" >&2
    return 1
  }
  echo "installed $1: lists the bundled tools"
}

tarball="$scratch/$(cd "$root" && npm pack --silent --pack-destination "$scratch" | tail -n 1)"
npm install --silent --global --prefix "$scratch/global" "$tarball"
lists_bundled_tools "globally from the tarball" "$scratch/global/bin/switchboard"

mkdir "$scratch/project"
cd "$scratch/project"
echo '{}' >package.json
npm install --silent "git+file://$root"
lists_bundled_tools "from a git URL" "$scratch/project/node_modules/.bin/switchboard"
node --input-type=module -e 'import { createGateway, loadConfig } from "mcp-switchboard"; await (await createGateway(loadConfig())).close();'
echo "the library starts and stops"
