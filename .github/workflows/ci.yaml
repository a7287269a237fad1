name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
env:
  # Each release of clippy brings new lints, so all jobs use the least version that we support.
  RUST_VERSION: "1.95"
  NODE_VERSION: "22"

jobs:
  test:
    runs-on: ubuntu-24.04
    # The scripts install Debian's packages, as root. Tests stop servers and wait for their children to be
    # reaped, and some listen on ::1.
    container:
      image: rust:1.95-bookworm
      options: --init --sysctl net.ipv6.conf.all.disable_ipv6=0
    timeout-minutes: 60
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends python3-venv
      - run: rustup component add clippy rustfmt
      - uses: actions/checkout@v6
      # The checkout belongs to the runner's user, which git does not trust when it runs as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # Debian's Node.js is too old for Playwright.
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ env.NODE_VERSION }}
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/cache@v5
        with:
          path: |
            /usr/local/cargo/registry
            target
          key: cargo-${{ env.RUST_VERSION }}-${{ hashFiles('Cargo.lock') }}
          restore-keys: cargo-${{ env.RUST_VERSION }}-
      - run: bash .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal --component clippy && rustup default "$RUST_VERSION"
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked --test core
      - run: cargo test --locked --test proxy -- tools::report tools::released

  grafana:
    # The runner's image has Docker and Chromium.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ env.NODE_VERSION }}
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal && rustup default "$RUST_VERSION"
      - run: cargo build --locked
      - run: tests/system/run grafana
        env:
          STREAMGAUGE_BIN: ${{ github.workspace }}/target/debug/streamgauge
          SCREENSHOTS: ${{ runner.temp }}/screenshots
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: grafana-screenshots
          path: ${{ runner.temp }}/screenshots
          overwrite: true

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: docker/setup-buildx-action@v4
      - uses: docker/build-push-action@v7
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          cache-from: type=gha
          cache-to: type=gha,mode=max,ignore-error=true
