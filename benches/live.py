#!/usr/bin/env python3
"""Measures the monitor beside the real Codex, Claude Code and Hermes. Needs the lab, the peers and `unshare -n`."""

import argparse
import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import peers
from grow_home import PROGRAMS
from screen import Row, percentile
from terminal import Terminal, private_home

# isort: split
# grow_home.py has put the lab on the path.
from processes import until
from rig.base import Rig
from rig.claude_code import program as claude_code
from rig.codex import program as codex
from rig.hermes import program as hermes
from rig.steps import SILENT, Call, do, say

LAB = Path(os.environ["UNSTRAND_LAB"])
#: Each rig, its call that runs a command, and the files that get its transcripts.
RIGS = (
    (claude_code.ClaudeCode, claude_code.shell, "projects/*-home-project/*.jsonl"),
    (codex.Codex, codex.shell, "sessions/**/*.jsonl"),
    (hermes.Hermes, hermes.shell, "state.db-wal"),
)
HISTORY_FOLDERS = {"claude-code": ".claude/projects", "codex": ".codex/sessions"}


def watching(binary: Path, rig: Rig) -> Terminal:
    """The PATH has no agent CLI, because abtop would start one to make its summaries."""
    return Terminal([binary], private_home(rig.home) | {"PATH": "/usr/bin:/bin"}, columns=200, rows=50)


def written_at(path: Path, text: str) -> float:
    """The whole file is searched, because SQLite goes back to the start of a WAL."""
    until(lambda: text.encode() in path.read_bytes(), 60, f"{text} in {path}", pause=0.001)
    return time.perf_counter()


def start_commands(rig: Rig, shell: Callable[[str], Call], commands: list[str]) -> None:
    """Starts a session that runs each command when the gate of that name opens."""
    rig.interactive(*(do(shell(command), gate=command) for command in commands), SILENT, label="live-0")
    rig.model.asked("live-0", 1)


def wait_until_all_is_read(terminal: Terminal) -> None:
    used = -1.0
    while terminal.cpu_seconds() - used > 0.1:
        used = terminal.cpu_seconds()
        terminal.watch(2)


def new_lines(binary: Path, rig: Rig, transcript: Path, commands: list[str], history: str) -> Row:
    """Each time runs from the moment at which the call is in the program's file."""
    times = []
    with watching(binary, rig) as terminal:
        wait_until_all_is_read(terminal)
        for command in commands:
            terminal.watch(0.8)
            rig.model.open(command)
            written = written_at(transcript, command)
            times.append(terminal.wait_for(command) - written)
    return (
        f"{rig.name}: a new line to the screen (p50, p95), {history}",
        f"{percentile(times, 50)}, {percentile(times, 95)}",
        "100 ms",
    )


def idle_cpu(binary: Path, rig: Rig, seconds: int) -> Row:
    """The two run at the same time, once each has read what it needs."""
    with watching(binary, rig) as ours, watching(LAB / "peers/bin/abtop", rig) as theirs:

        def used_after(seconds: int) -> list[float]:
            for _ in range(seconds * 2):
                ours.watch(0.1)
                theirs.watch(0.1)
            return [ours.cpu_seconds(), theirs.cpu_seconds()]

        before = used_after(seconds)
        began = time.perf_counter()
        after = used_after(seconds)
        our_cpu, their_cpu = ((b - a) * 20 / (time.perf_counter() - began) for a, b in zip(before, after, strict=True))
        if "project" not in theirs.text():
            raise RuntimeError(f"abtop shows no session:\n{theirs.text()}")
        measured = f"{our_cpu:.3f} s and {ours.resident_mib():.0f} MiB; abtop {their_cpu:.3f} s"
    return f"{rig.name}: idle CPU time in 20 s, {len(rig.terminals)} live sessions", measured, "Half of abtop's"


def first_frame(binary: Path, rig: Rig, size: str, starts: int) -> Row:
    times = []
    for _ in range(starts):
        shutil.rmtree(rig.home / ".local/state/unstrand", ignore_errors=True)
        with watching(binary, rig) as terminal:
            times.append(terminal.first_written(b"live-") - terminal.started)
    return f"{rig.name}: first frame with live sessions, {size}, first use", percentile(times, 50), "100 ms"


def history_megabytes(quick: bool) -> int:
    return 50 if quick else 5000


def add_hermes_history(rig: hermes.Hermes, megabytes: int) -> None:
    """Hermes makes its own database first. Its search index, which unstrand does not read, is not filled."""
    rig.headless(say("Ready."), label="first").wait()
    path = rig.state / "state.db"
    with closing(sqlite3.connect(path)) as database:
        triggers = database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        database.executescript(
            "PRAGMA journal_mode = DELETE;" + "".join(f"DROP TRIGGER {name};" for name, _ in triggers)
        )
    growth = PROGRAMS[rig.name](rig.folder / "grown")
    growth.databases[".hermes/state.db.sql"] = sqlite3.connect(path)
    growth.grow(megabytes)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(";".join(sql for _, sql in triggers) + "; PRAGMA journal_mode = WAL")


def hermes_beside_history(binary: Path, scratch: Path, commands: list[str], quick: bool) -> Iterator[Row]:
    size = f"{history_megabytes(quick)} MB"
    with hermes.Hermes(LAB, scratch) as rig:
        add_hermes_history(rig, history_megabytes(quick))
        start_commands(rig, hermes.shell, commands)
        yield first_frame(binary, rig, size, 3 if quick else 9)
        yield new_lines(binary, rig, rig.state / "state.db-wal", commands, size)


def beside_history(binary: Path, rig: Rig, transcript: Path, commands: list[str], quick: bool) -> Iterator[Row]:
    megabytes = history_megabytes(quick)
    grown = rig.folder / "grown"
    totals = PROGRAMS[rig.name](grown).grow(megabytes)
    peers.compare(binary, rig.name, f"{megabytes} MB", grown, totals, 1 if quick else 3)
    folder = HISTORY_FOLDERS[rig.name]
    shutil.copytree(grown / folder, rig.home / folder, copy_function=os.rename, dirs_exist_ok=True)
    yield first_frame(binary, rig, f"{megabytes} MB", 3 if quick else 9)
    yield new_lines(binary, rig, transcript, commands, f"{megabytes} MB")


def hook(binary: Path, rig: claude_code.ClaudeCode, calls: int) -> Row:
    """The time between two requests to the model holds one tool call and its hooks."""
    settings = rig.state / "settings.json"
    without = settings.read_text()
    subprocess.run([binary, "hooks", "install", "--yes"], env=rig.env, capture_output=True, check=True)
    ours = json.loads(settings.read_text())
    empty = [{"matcher": "*", "hooks": [{"type": "command", "command": "cat >/dev/null"}]}]
    kinds = {"none": without, "ours": json.dumps(ours)}
    kinds["empty"] = json.dumps(ours | {"hooks": dict.fromkeys(ours["hooks"], empty)})
    gaps: dict[str, list[float]] = {kind: [] for kind in kinds}
    for number in range(3):
        for kind, text in kinds.items():
            settings.write_text(text)
            label = f"{kind}-{number}"
            rig.headless(*(do(claude_code.shell(f"echo {call}")) for call in range(calls)), label=label).wait()
            gaps[kind] += [later.at - earlier.at for earlier, later in pairwise(rig.model.requests(label))]
    none, with_ours, with_empty = (1000 * statistics.median(gaps[kind]) for kind in kinds)
    measured = f"{with_ours - none:+.1f} ms on {none:.1f} ms; a hook that does nothing, {with_empty - none:+.1f} ms"
    return "claude-code: a tool call with our hooks", measured, "10 ms more"


def measure(binary: Path, scratch: Path, quick: bool) -> Iterator[Row]:
    with claude_code.ClaudeCode(LAB, scratch / "hook") as rig:
        yield hook(binary, rig, 5 if quick else 30)
    commands, later = ([f"sleep 0.{tenths}{number:02}1" for number in range(4 if quick else 30)] for tenths in (5, 4))
    for program, shell, pattern in RIGS:
        with program(LAB, scratch / program.name) as rig:
            start_commands(rig, shell, commands + later)
            transcript = next(rig.state.glob(pattern))
            yield new_lines(binary, rig, transcript, commands, "no history")
            if rig.name not in HISTORY_FOLDERS:
                continue
            for number in range(1, 2 if quick else 10):
                rig.interactive(SILENT, label=f"live-{number}")
                rig.model.asked(f"live-{number}", 1)
            yield idle_cpu(binary, rig, 3 if quick else 40)
            yield from beside_history(binary, rig, transcript, later, quick)
        shutil.rmtree(rig.folder)
    yield from hermes_beside_history(binary, scratch / "large", commands, quick)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    print(peers.HEADING)
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(measure(args.binary, Path(scratch), args.quick))
    print("\n| What | Measured | Target |\n|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
