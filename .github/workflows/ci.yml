name: CI

on:
  push:
    branches: [main]
  pull_request:
  # New advisories appear without a commit.
  schedule:
    - cron: "17 5 * * 1"
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: rustup toolchain install stable --profile default && rustup default stable
      # A test runs the installer in a user namespace.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Fetch a containerd whose skips .ci/run expects, since the runner's own changes
        shell: bash
        run: |
          sudo mkdir /opt/runtime
          curl --fail --silent --show-error --location "$ARCHIVE" | sudo tar --extract --gzip --directory /opt/runtime
        env:
          ARCHIVE: https://github.com/containerd/containerd/releases/download/v1.7.24/containerd-1.7.24-linux-amd64.tar.gz
      - run: .ci/run
        env:
          RUNTIME_BIN: /opt/runtime/bin

  current:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runtime: containerd
            archive: https://github.com/containerd/containerd/releases/download/v2.3.4/containerd-2.3.4-linux-amd64.tar.gz
            programs: bin
            skips: crio,containerd-1,criu
          - runtime: crio
            archive: https://storage.googleapis.com/cri-o/artifacts/cri-o.amd64.v1.36.3.tar.gz
            programs: cri-o/bin
            skips: containerd,containerd-1,containerd-2,criu
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      RUNTIME: ${{ matrix.runtime }}
      RUNTIME_BIN: /opt/runtime/${{ matrix.programs }}
      SKIPS: ${{ matrix.skips }}
      ARCHIVE: ${{ matrix.archive }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: sudo apt-get update && sudo apt-get install -y conmon skopeo
      - name: Fetch the runtime's official release
        shell: bash
        run: |
          sudo mkdir /opt/runtime
          curl --fail --silent --show-error --location "$ARCHIVE" | sudo tar --extract --gzip --directory /opt/runtime
      - run: K8S=1.36.0 make e2e

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: PATH=$PATH:$(packaging/tools cargo-deny) cargo deny --locked check advisories
