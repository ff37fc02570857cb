name: latest-openclaw

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:
    inputs:
      release:
        description: An OpenClaw version or npm tag
        default: latest

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --locked
      - name: Compare unstrand with the release
        shell: bash
        env:
          RELEASE: ${{ inputs.release || 'latest' }}
        run: |
          sudo env "PATH=$PATH" "UNSTRAND_BIN=$PWD/target/debug/unstrand" "UNSTRAND_LAB=$RUNNER_TEMP/lab" \
            tests/lab/check-release "$RELEASE" | tee report.txt
      - name: Show the report in the summary
        if: always()
        run: sed 's/^/    /' report.txt >> "$GITHUB_STEP_SUMMARY"
