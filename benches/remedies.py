#!/usr/bin/env python3
"""Measures what a remedy costs beside a long journal, and what planning many runs costs beside an audit of them."""

import argparse
import json
import resource
import sqlite3
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import stores
from terminal import private_home

# One store for each format, from a JSON file to the newest schema.
FORMATS = ["2026.5.28-basic", "2026.6.1-handoff-pending", "2026.9.2-embedded-mix", "2026.9.6-mix"]
COPY = "copy-of-the-run-"


class Unstrand:
    def __init__(self, binary: Path, home: Path, state: Path) -> None:
        self.argv = [str(binary), "--state-dir", str(state), "--at", str(stores.captured_at(state))]
        self.env = private_home(home)

    def output(self, *args: str) -> bytes:
        done = subprocess.run([*self.argv, *args, "--json"], env=self.env, capture_output=True)
        if done.returncode > 1 or not done.stdout:
            raise RuntimeError(f"{args} failed: {done.stderr!r}")
        return done.stdout

    def json(self, *args: str) -> Any:
        return json.loads(self.output(*args))

    def cpu_ms(self, *args: str) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.output(*args)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000

    def median_cpu_ms(self, args: Sequence[str], repeats: int) -> float:
        return statistics.median(self.cpu_ms(*args) for _ in range(repeats))


def renamed(text: str, run: dict[str, Any], number: int) -> str:
    session = run["sessionKey"]
    return text.replace(session, f"{session}-{number}").replace(run["runId"], f"{COPY}{number}")


def multiply(state: Path, run: dict[str, Any], copies: int) -> None:
    """Copies a run's record under new ids. The copies have the same parent."""
    runs_file = state / "subagents/runs.json"
    if runs_file.exists():
        stored = json.loads(runs_file.read_text())
        record = json.dumps(stored["runs"][run["runId"]])
        stored["runs"] |= {f"{COPY}{number}": json.loads(renamed(record, run, number)) for number in range(copies)}
        runs_file.write_text(json.dumps(stored))
        return
    with closing(sqlite3.connect(state / "state/openclaw.sqlite")) as database, database:
        row = database.execute("SELECT * FROM subagent_runs WHERE run_id = ?", [run["runId"]]).fetchone()
        for number in range(copies):
            values = [renamed(value, run, number) if isinstance(value, str) else value for value in row]
            database.execute(f"INSERT INTO subagent_runs VALUES ({','.join('?' * len(values))})", values)


def measure_planning(binary: Path, name: str, runs: int, repeats: int) -> None:
    """Plans each remedy that the store's findings recommend. A store without findings gets a nudge."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        original = Unstrand(binary, home, stores.store_files.restore(name, home / "original"))
        listed = {run["id"]: run for run in original.json("list")["runs"]}
        findings = original.json("audit")["findings"]
        targets = {finding["recovery"]["action"]: listed[finding["id"]] for finding in findings}
        for action, run in (targets or {"resume": next(iter(listed.values()))}).items():
            state = stores.store_files.restore(name, home / action)
            # A plan may also cover the original run, and one remedy changes at most 2,000.
            multiply(state, run, runs - 1)
            unstrand = Unstrand(binary, home, state)
            plan = [action, "--filter", COPY, "--dry-run"]
            planned = unstrand.json(*plan)["plans"][0]
            audit_ms = unstrand.median_cpu_ms(["audit"], repeats)
            plan_ms = unstrand.median_cpu_ms(plan, repeats)
            outcome = f"{len(planned['steps']):,} steps, {len(planned['refusals']):,} refusals"
            print(f"| {name} | `{action}`: {outcome} | {audit_ms:,.0f} ms | {plan_ms:,.0f} ms |", flush=True)


def measure_journal(binary: Path, entries: int, repeats: int) -> None:
    """The entries are added as a release without an index would add them, so the first remedy reads them all."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        unstrand = Unstrand(binary, home, stores.store_files.restore("2026.9.2-cli-stranded", home / "state"))
        findings = unstrand.json("audit")["findings"]
        remedy = ["kill", next(found["id"] for found in findings if found["code"] == "collector-yielded"), "--yes"]
        entry = unstrand.json(*remedy)["entries"][0]
        unstrand.output("undo", "--yes")
        template = next(home.rglob(f"journal/{entry['id']}.json"))
        for number in range(entries):
            old_id = f"20260101-{number:09}-000000"
            template.with_stem(old_id).write_text(template.read_text().replace(entry["id"], old_id))
        remedy_ms = []
        for _ in range(1 + repeats):
            remedy_ms.append(unstrand.cpu_ms(*remedy))
            unstrand.output("undo", "--yes")
        apply_ms = unstrand.median_cpu_ms(["apply", "--yes"], repeats)
        later_ms = statistics.median(remedy_ms[1:])
        print(f"| {entries:,} | {later_ms:,.1f} ms | {apply_ms:,.1f} ms | {remedy_ms[0]:,.1f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    repeats = 1 if args.quick else 7
    runs = 200 if args.quick else 2000
    print("CPU time.\n\n| Journal entries | One remedy | `apply`, nothing staged | First remedy, with no index |")
    print("|---|---|---|---|")
    for entries in (0, 500 if args.quick else 10_000):
        measure_journal(args.binary, entries, repeats)
    print(f"\n| Store | Plan for {runs:,} runs | `audit` | The plan |\n|---|---|---|---|")
    for name in FORMATS:
        measure_planning(args.binary, name, runs, repeats)


if __name__ == "__main__":
    main()
