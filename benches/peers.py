#!/usr/bin/env python3
"""Compares `report` and `audit` with ccusage on large homes. Needs GNU time, and `benches/install ccusage`."""

import argparse
import math
import os
import re
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from grow_home import PROGRAMS
from terminal import private_home
from timed import Timed

TOKENS = ("inputTokens", "cacheReadTokens", "outputTokens")
HEADING = "| Home | Work | unstrand | ccusage | Faster |\n|---|---|---|---|---|"
SUBCOMMANDS = {"claude-code": "claude", "codex": "codex", "hermes": "hermes"}


def figures(timed: Timed) -> str:
    return f"{timed.median_ms():,.0f} ms, {timed.mib:.0f} MiB"


def append_call(transcript: Path, example: str) -> None:
    """Adds one billed call with its result, under new ids."""
    with transcript.open("a") as file:
        file.write(re.sub("[0-9a-f]{24}", secrets.token_hex(12), example))


def example_call(transcript: Path) -> str:
    """The lines of a call that `grow_home.py` has added."""
    with transcript.open() as file:
        start = file.readlines(1 << 20)
    key = next(found[1] for line in start if (found := re.search(r"src/([0-9a-f]{24})\.rs", line)))
    return "".join(line for line in start if key in line)


def call_appender(program: str, home: Path) -> Callable[[], None]:
    """A function that adds one billed call to the home."""
    if program == "hermes":
        return lambda: add_hermes_tokens(home)
    transcript = max(home.glob(".*/*/**/*.jsonl"), key=lambda path: path.stat().st_size)
    example = example_call(transcript)
    return lambda: append_call(transcript, example)


def add_hermes_tokens(home: Path) -> None:
    with closing(sqlite3.connect(home / ".hermes/state.db")) as database, database:
        database.execute("UPDATE sessions SET output_tokens = output_tokens + 100 WHERE rowid = 1")


def compare(binary: Path, program: str, size: str, home: Path, true_totals: dict[str, int], rounds: int) -> None:
    state = home / "own-state"
    env = private_home(home) | {"XDG_STATE_HOME": str(state)}

    def forget() -> None:
        shutil.rmtree(state, ignore_errors=True)

    ccusage = Path(os.environ["UNSTRAND_LAB"]) / "peers/bin/ccusage"
    theirs = Timed([ccusage, SUBCOMMANDS[program], "daily", "--offline", "--json"], env)
    audit = Timed([binary, "audit", "--json"], env, forget)
    first_report = Timed([binary, "report", "--json"], env, forget)
    later_report = Timed([binary, "report", "--json"], env, call_appender(program, home))
    ours = {
        "`audit`, first use": audit,
        "`report`, first use": first_report,
        "`report`, after new lines": later_report,
    }
    totals = theirs.answer()["totals"]
    usage = first_report.answer()["usage"]
    if any(usage[count] != true_totals[count] for count in TOKENS):
        raise RuntimeError(f"the report has {usage}, and the home has {true_totals}")
    # In a Codex home of 5 GB, ccusage misses a few calls.
    tolerance = 0.001 if program == "codex" and true_totals["bytes"] >= 5e9 else 0
    if not all(math.isclose(usage[count], totals[count], rel_tol=tolerance) for count in TOKENS):
        raise RuntimeError(f"the report has {usage}, and ccusage has {totals}")
    later = later_report.answer()
    if later["usage"] == usage or later["days"] != first_report.answer()["days"]:
        raise RuntimeError("the ledger has changed the report, or the new call is not in it")
    audit.answer()
    # They take turns, because the speed of a shared machine drifts.
    for _ in range(rounds):
        for timed in (theirs, *ours.values()):
            timed.time()
    for name, timed in ours.items():
        faster = theirs.median_ms() / timed.median_ms()
        print(f"| {program}, {size} | {name} | {figures(timed)} | {figures(theirs)} | {faster:.1f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    print(HEADING)
    for program in SUBCOMMANDS:
        shapes = [(50, False), (500, False)]
        # Hermes keeps all transcripts in one database.
        if program != "hermes":
            shapes.append((700, True))
        for megabytes, is_one_transcript in shapes[:1] if args.quick else shapes:
            with tempfile.TemporaryDirectory() as scratch:
                home = Path(scratch) / "home"
                growth = PROGRAMS[program](home)
                totals = growth.grow_one_transcript(megabytes) if is_one_transcript else growth.grow(megabytes)
                size = f"{megabytes} MB" + " in one transcript" * is_one_transcript
                compare(args.binary, program, size, home, totals, 1 if args.quick else 7)


if __name__ == "__main__":
    main()
