#!/usr/bin/env python3
"""Compares `report` and `audit` with ccusage on large homes. Needs GNU time, and `benches/install ccusage`."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from grow_home import PROGRAMS
from terminal import private_home
from timed import Timed

TOKENS = ("inputTokens", "cacheReadTokens", "outputTokens")
SUBCOMMANDS = {"claude-code": "claude", "codex": "codex"}


def figures(timed: Timed) -> str:
    return f"{timed.median_ms():,.0f} ms, {timed.mib:.0f} MiB"


def compare(binary: Path, program: str, home: Path, rounds: int) -> None:
    state = home / "own-state"
    env = private_home(home) | {"XDG_STATE_HOME": str(state)}
    transcript = max(home.glob(".*/*/**/*.jsonl"), key=lambda path: path.stat().st_mtime)

    def forget() -> None:
        shutil.rmtree(state, ignore_errors=True)

    def append() -> None:
        with transcript.open("a") as file:
            file.write('{"type":"note"}\n' * 3)

    ccusage = Path(os.environ["UNSTRAND_LAB"]) / "peers/bin/ccusage"
    theirs = Timed([ccusage, SUBCOMMANDS[program], "daily", "--offline", "--json"], env)
    ours = {
        "`audit`, first use": Timed([binary, "audit", "--json"], env, forget),
        "`report`, first use": Timed([binary, "report", "--json"], env, forget),
        "`report`, after new lines": Timed([binary, "report", "--json"], env, append),
    }
    totals = theirs.answer()["totals"]
    for name, timed in ours.items():
        answer = timed.answer()
        if "report" in name and any(answer["usage"][count] != totals[count] for count in TOKENS):
            raise RuntimeError(f"{name} has {answer['usage']}, and ccusage has {totals}")
    # They take turns, because the speed of a shared machine drifts.
    for _ in range(rounds):
        for timed in (theirs, *ours.values()):
            timed.time()
    for name, timed in ours.items():
        faster = theirs.median_ms() / timed.median_ms()
        print(f"| {program} | {name} | {figures(timed)} | {figures(theirs)} | {faster:.1f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    print("| Home | Work | unstrand | ccusage | Faster |\n|---|---|---|---|---|")
    for program in SUBCOMMANDS:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch) / "home"
            PROGRAMS[program](home).grow(50 if args.quick else 500)
            compare(args.binary, program, home, 1 if args.quick else 7)


if __name__ == "__main__":
    main()
