name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        target:
          - ${{ github.event_name == 'schedule' && 'test-full' || 'test' }}
          - sanitize fuzz
          - lint
          # The last of these is for the stable ABI, and serves every later Python too.
          - wheel WHEEL_PYTHON=3.10
          - wheel WHEEL_PYTHON=3.11
          - wheel WHEEL_PYTHON=3.12
    env:
      CCACHE_DIR: /tmp/ccache
    steps:
      # With no git, the checkout would be a plain download.
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - if: startsWith(matrix.target, 'wheel') || matrix.target == 'test-full'
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ matrix.target }}-${{ github.sha }}
          restore-keys: ccache-
      - run: make ${{ matrix.target }} JOBS="$(nproc)"
      - if: startsWith(matrix.target, 'wheel')
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/
