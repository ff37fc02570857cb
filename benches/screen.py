#!/usr/bin/env python3
"""Measures the screen from outside, in a 120x40 pseudo-terminal, and prints a Markdown table.

usage: screen.py BINARY [--quick]

A time ends when the last byte of the frame has been read. The stores are those of stores.py.
"""

import argparse
import json
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from stores import grown
from terminal import Terminal, private_home

Row = tuple[str, str, str]

PAGE_DOWN = "\x1b[6~"
PAGE_UP = "\x1b[5~"
BACKSPACE = "\x7f"
# Each key changes the screen, and a round ends where it began.
ROUND = [
    *"jjk.G",
    PAGE_UP,
    "g",
    PAGE_DOWN,
    *"nhl31/history-1",
    *[BACKSPACE] * len("history-1"),
    *"is:ended\r",
    "\x1b",
    *".ssn",
]


def home_with(home: Path, runs: int) -> Path:
    """Makes a home directory whose default store has the captured runs and `runs` more."""
    home.mkdir()
    grown(home / ".openclaw", runs)
    return home


def percentile(seconds: list[float], share: int) -> str:
    return f"{statistics.quantiles(seconds, n=100, method='inclusive')[share - 1] * 1000:.1f} ms"


def first_frame(binary: Path, home: Path, starts: int) -> Iterator[Row]:
    times = []
    sizes = []
    for _ in range(starts):
        with Terminal([binary], private_home(home)) as terminal:
            times.append(terminal.first_written(b"suspect") - terminal.started)
            terminal.watch(0.3)
            sizes.append(terminal.resident_mib())
    yield "First frame with runs, 100 runs (median)", percentile(times, 50), "50 ms"
    yield "Resident memory, 100 runs", f"{max(sizes):.1f} MiB", ""


def idle(what: str, terminal: Terminal, seconds: int) -> Iterator[Row]:
    terminal.watch(1)
    cpu = terminal.cpu_seconds()
    written = terminal.bytes_read
    terminal.watch(seconds)
    used = (terminal.cpu_seconds() - cpu) * 20 / seconds
    rate = (terminal.bytes_read - written) / seconds
    yield f"Idle CPU time in 20 s, {what}", f"{used:.3f} s", "0.07 s"
    yield f"Idle output, {what}", f"{rate:.0f} bytes/s", "200 bytes/s"


def keys(what: str, terminal: Terminal, rounds: int) -> Row:
    times = []
    for key in ROUND * rounds:
        terminal.watch(0.03)
        sent = terminal.send(key)
        if (arrived := terminal.frame(1)) is not None:
            times.append(arrived - sent)
    if len(times) < 0.9 * len(ROUND) * rounds:
        raise RuntimeError(f"too few keys changed the screen:\n{terminal.text()}")
    return f"Key to frame, {what} (p50, p99)", f"{percentile(times, 50)}, {percentile(times, 99)}", "16 ms"


def commits(binary: Path, home: Path, runs: int, count: int) -> Row:
    times = []
    database = home / ".openclaw/state/openclaw.sqlite"
    with closing(sqlite3.connect(database)) as db, Terminal([binary], private_home(home)) as terminal:
        audit = subprocess.run([binary, "audit", "--json"], env=private_home(home), capture_output=True)
        run = json.loads(audit.stdout)["findings"][0]["runId"]
        terminal.wait_for("suspect")
        for number in range(count):
            terminal.watch(0.3 + number % 7 / 50)
            label = f"commit-{number:03}"
            db.execute(
                "UPDATE subagent_runs SET payload_json = json_set(payload_json, '$.label', ?) WHERE run_id = ?",
                [label, run],
            )
            began = time.perf_counter()
            db.commit()
            times.append(terminal.wait_for(label) - began)
    return f"Commit to screen, {runs:,} runs (p50, p95)", f"{percentile(times, 50)}, {percentile(times, 95)}", "50 ms"


def measure(binary: Path, root: Path, quick: bool) -> Iterator[Row]:
    medium, large = (1_000, 5_000) if quick else (10_000, 100_000)
    rounds, seconds = (1, 3) if quick else (8, 20)
    small = home_with(root / "small", 100)
    yield from first_frame(binary, small, 3 if quick else 15)
    with Terminal([binary], private_home(small)) as terminal:
        yield from idle("100 runs", terminal, seconds)

    yield commits(binary, home_with(root / "medium", medium), medium, 5 if quick else 60)

    with Terminal([binary], private_home(home_with(root / "large", large))) as terminal:
        yield (
            f"First sign of progress, {large:,} runs",
            f"{(terminal.wait_for('unstrand') - terminal.started) * 1000:.1f} ms",
            "50 ms",
        )
        yield (
            f"First frame with runs, {large:,} runs",
            f"{terminal.wait_for('suspect') - terminal.started:.2f} s",
            "",
        )
        yield keys(f"{large:,} runs, filter included", terminal, rounds)
        yield f"Resident memory, {large:,} runs", f"{terminal.resident_mib():.0f} MiB", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--quick", action="store_true", help="small stores and few samples")
    args = parser.parse_args()
    print("| What | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for row in measure(args.binary.resolve(), Path(root), args.quick):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
