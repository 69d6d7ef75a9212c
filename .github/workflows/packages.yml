name: Packages

# Builds what a release ships, and runs the installer's tests on those very files.
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, musl: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, musl: aarch64-unknown-linux-musl}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      # The plugin looks names up on workstations, whose NSS modules can crash a static glibc.
      PLUGIN_TARGET: ${{ matrix.musl }}
      CC_x86_64_unknown_linux_musl: musl-gcc
      CC_aarch64_unknown_linux_musl: musl-gcc
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: sudo apt-get update && sudo apt-get install -y musl-tools rpm skopeo umoci
      - run: rustup toolchain install stable --profile minimal --target "$PLUGIN_TARGET" && rustup default stable
      - run: make dist
      - run: sudo --preserve-env env "PATH=$PATH" make --old-file=dist test-install
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*pullproof-*-linux-*
