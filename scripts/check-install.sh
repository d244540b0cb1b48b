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

# The worker's file and the engine lie elsewhere than in a clone.
runs_a_script() {
  local answer
  echo '{ servers: { team: { scripts: { sum: { code: "return (args.n as number) + 1" } } } }, profiles: { default: { mode: code } } }' >"$scratch/code.yaml"
  answer=$(cd "$scratch/empty" && SWITCHBOARD_STATE_DIR="$scratch/state" "$2" call --config "$scratch/code.yaml" run_code '{"code":"return 2 * await tools.team__sum({ n: 20 })"}')
  [ "$answer" = 42 ] || {
    echo "installed $1, a script answers: $answer" >&2
    return 1
  }
  echo "installed $1: runs a script"
}

stays_small() {
  local most=35 size
  size=$(du -sm "$2" | cut -f 1)
  [ "$size" -lt "$most" ] || {
    echo "installed $1, it takes $size MB; it must stay under $most" >&2
    return 1
  }
  echo "installed $1: takes $size MB"
}

tarball="$scratch/$(cd "$root" && npm pack --silent --pack-destination "$scratch" | tail -n 1)"
npm install --silent --global --prefix "$scratch/global" "$tarball"
lists_bundled_tools "globally from the tarball" "$scratch/global/bin/switchboard"
runs_a_script "globally from the tarball" "$scratch/global/bin/switchboard"
stays_small "globally from the tarball" "$scratch/global"

mkdir "$scratch/project"
cd "$scratch/project"
echo '{}' >package.json
npm install --silent "git+file://$root"
lists_bundled_tools "from a git URL" "$scratch/project/node_modules/.bin/switchboard"
runs_a_script "from a git URL" "$scratch/project/node_modules/.bin/switchboard"
stays_small "from a git URL" "$scratch/project/node_modules"
node --input-type=module -e 'import { createGateway, loadConfig } from "mcp-switchboard"; await (await createGateway(loadConfig())).close();'
echo "the library starts and stops"
