#!/usr/bin/env python3
"""Measures what watching costs a gateway. A writer commits 100 times a second, with and without the monitor."""

import argparse
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import stores
from terminal import Terminal, private_home

RATE = 100
TOUCH = """UPDATE subagent_runs SET payload_json = json_set(payload_json, '$.accumulatedRuntimeMs', ?)
    WHERE rowid = ?"""
#: The least that any watcher does: it keeps the database open, and asks whether that has changed.
BARE_READER = """import sqlite3, sys, time
database = sqlite3.connect(sys.argv[1], uri=True)
while database.execute("PRAGMA data_version").fetchall():
    time.sleep(0.05)"""


@dataclass
class WriteStats:
    commits: list[float] = field(default_factory=list)
    busy: int = 0
    wal: int = 0

    def row(self) -> str:
        median, mean = (1e6 * of(self.commits) for of in (statistics.median, statistics.mean))
        return f"{median:.0f} µs | {mean:.0f} µs | {self.busy} | {self.wal / 2**20:.1f} MiB"


def write(state: Path, runs: int, seconds: float, stats: WriteStats) -> None:
    """Uses OpenClaw's pragmas but no busy timeout, so that any contention shows."""
    path = state / "state/openclaw.sqlite"
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        start = time.perf_counter()
        for number in range(int(seconds * RATE)):
            time.sleep(max(0, start + number / RATE - time.perf_counter()))
            began = time.perf_counter()
            try:
                database.execute(TOUCH, [time.time_ns(), 40 + number * 37 % (runs - 40)])
            except sqlite3.OperationalError:
                stats.busy += 1
            stats.commits.append(time.perf_counter() - began)
        stats.wal = max(stats.wal, Path(f"{path}-wal").stat().st_size)


@contextmanager
def monitor(binary: Path, state: Path) -> Iterator[Terminal]:
    with Terminal([binary, "--state-dir", state], private_home(state.parent)) as terminal:
        terminal.wait_for("EXECUTION")
        done = threading.Event()

        def drain() -> None:
            while not done.wait(2):
                terminal.watch(0.01)

        reader = threading.Thread(target=drain)
        reader.start()
        try:
            yield terminal
        finally:
            done.set()
            reader.join()


@contextmanager
def bare_reader(state: Path) -> Iterator[None]:
    uri = f"{(state / 'state/openclaw.sqlite').as_uri()}?mode=ro"
    with subprocess.Popen([sys.executable, "-c", BARE_READER, uri]) as reader:
        try:
            yield
        finally:
            reader.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--soak", type=int, metavar="MINUTES", help="follow the monitor's memory instead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        state = stores.grown(Path(scratch) / "state", args.runs)
        alone = WriteStats()
        floor = WriteStats()
        watched = WriteStats()
        if args.soak:
            with monitor(args.binary, state) as terminal:
                for minute in range(1, args.soak + 1):
                    write(state, args.runs, 60, watched)
                    print(f"minute {minute}: {terminal.resident_mib():.1f} MiB, {watched.busy} busy", flush=True)
            return
        # They take turns, so that a change in the machine's speed affects all.
        rounds, seconds = (1, 2) if args.quick else (6, 6)
        cpu_seconds = 0.0
        for _ in range(rounds):
            write(state, args.runs, seconds, alone)
            with bare_reader(state):
                write(state, args.runs, seconds, floor)
            with monitor(args.binary, state) as terminal:
                before = terminal.cpu_seconds()
                write(state, args.runs, seconds, watched)
                cpu_seconds += terminal.cpu_seconds() - before
    print("| Writer | Median commit | Mean commit | Busy errors | Largest WAL |\n|---|---|---|---|---|")
    for name, stats in (("Alone", alone), ("Beside a bare reader", floor), ("Beside the monitor", watched)):
        print(f"| {name} | {stats.row()} |")
    print(f"\nThe monitor took {cpu_seconds / (rounds * seconds):.0%} of a core.")


if __name__ == "__main__":
    main()
