name: latest-releases

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:
    inputs:
      release:
        description: An OpenClaw version or npm tag, or PROGRAM@VERSION. Empty means the latest of every program

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        release: >-
          ${{ fromJSON(inputs.release && format('[{0}]', toJSON(inputs.release))
          || '["latest", "codex@latest", "claude-code@latest", "hermes@latest"]') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install -y tmux
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --locked
      - name: Compare unstrand with the release
        shell: bash
        env:
          RELEASE: ${{ matrix.release }}
        run: |
          sudo env "PATH=$PATH" "UNSTRAND_BIN=$PWD/target/debug/unstrand" "UNSTRAND_LAB=$RUNNER_TEMP/lab" \
            tests/lab/check-release "$RELEASE" | tee report.txt
      - name: Show the report in the summary
        if: always()
        run: sed 's/^/    /' report.txt >> "$GITHUB_STEP_SUMMARY"
