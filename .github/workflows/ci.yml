# This workflow has not been run. `.ci/run` checks it with actionlint.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 20 }
      - uses: mamba-org/setup-micromamba@v2
      - name: Let bubblewrap make namespaces, which Ubuntu restricts
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Take the browsers that the runner has, as Ubuntu's own are snaps
        run: |
          sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
          sudo ln -sf "$(command -v firefox)" /usr/local/bin/firefox-esr
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm ci
      # Without CI, a test skips if it needs a program that only Linux has.
      - run: env -u CI npm test
      - run: bash scripts/check-install.sh

  windows:
    runs-on: windows-2025
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm ci
      - run: npm pack
      - run: node --test "test/windows/*.spec.mjs"
