# GitHub's x86-64 runners offer nested KVM, so here the guests run on a real processor.
name: hardware

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  hardware:
    name: dev ${{ matrix.command }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        command:
          - test
          - test integration
          - test tests/guest -m slow
          - bench
    env:
      DAYFLY_WERROR: "ON"
    steps:
      - uses: actions/checkout@v4
      - name: Let this user open /dev/kvm, and builds use user namespaces
        run: |
          sudo chmod a+rw /dev/kvm
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: matrix.command == 'test integration' || matrix.command == 'bench'
        uses: mamba-org/setup-micromamba@v2
      - run: ./dev build
      # Without this, ./dev would fall back to the rig and pass.
      - run: sudo build/stage/bin/dayfly doctor --kvm
      - if: matrix.command == 'test'
        run: |
          tools/install guests
          tools/on-kvm dayfly doctor --selftest
      # As root, since many tests would otherwise be skipped.
      - run: sudo --preserve-env env PATH="$PATH" ./dev ${{ matrix.command }}
      - if: matrix.command == 'bench'
        uses: actions/upload-artifact@v4
        with:
          name: benchmarks
          path: build/bench-*.json
