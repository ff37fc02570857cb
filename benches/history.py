#!/usr/bin/env python3
"""Measures a week's query of a history with 100,000 incidents, and `ack --all` against `audit`."""

import argparse
import json
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from terminal import private_home

DAY_MS = 24 * 60 * 60 * 1000
KEPT_DAYS = 89


def median_ms(argv: Sequence[str | Path], env: dict[str, str], repeats: int) -> float:
    durations = []
    for _ in range(repeats):
        began = time.perf_counter()
        done = subprocess.run(argv, env=env, stdout=subprocess.DEVNULL)
        durations.append(time.perf_counter() - began)
        if done.returncode > 1:
            raise RuntimeError(f"{argv} exited with {done.returncode}")
    return statistics.median(durations) * 1000


def fill_history(home: Path, incidents: int) -> None:
    """Copies one resolved incident and its remedy, spread evenly over the time that is kept."""
    now = int(time.time() * 1000)
    with closing(sqlite3.connect(next(home.rglob("history.sqlite")))) as database, database:
        database.execute("CREATE TEMP TABLE copies (copy TEXT, time INTEGER)")
        step = KEPT_DAYS * DAY_MS // incidents
        copies = ((f"copy-{number}", now - (incidents - number) * step) for number in range(incidents))
        database.executemany("INSERT INTO copies VALUES (?, ?)", copies)
        database.execute(
            """INSERT INTO incidents (source, run, same_fault_runs, session, label, code, verdict, summary, opened_at,
                   last_code, last_since, last_seen_at, resolved_at, noticed_at, remedy_entry)
               SELECT source, copy, same_fault_runs, copy, label, code, verdict, summary, time - 60000,
                   last_code, time - 60000, time, time, time, remedy_entry FROM incidents, copies"""
        )
        database.execute(
            """INSERT INTO remedies SELECT source, copy, entry, time, action, who, reason, status, is_undone
               FROM (SELECT * FROM remedies LIMIT 1), copies"""
        )


def add_strands(state: Path, strands: int) -> None:
    """Copies one of the demo's stranded collectors."""
    with closing(sqlite3.connect(state / "state/openclaw.sqlite")) as database, database:
        query = "SELECT payload_json FROM subagent_runs WHERE payload_json LIKE '%\"storage-review\"%'"
        record = json.loads(database.execute(query).fetchone()[0])
        for number in range(strands):
            name = f"strand-{number}"
            session = f"agent:main:subagent:{name}"
            record |= {
                "runId": name,
                "taskRunId": name,
                "swarmRunId": name,
                "groupId": name,
                "childSessionKey": session,
            }
            database.execute(
                """INSERT INTO subagent_runs
                       (run_id, child_session_key, requester_session_key, created_at, payload_json)
                   VALUES (?, ?, ?, ?, ?)""",
                (name, session, record["requesterSessionKey"], record["createdAt"], json.dumps(record)),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    incidents, strands, repeats = (1000, 50, 3) if args.quick else (100_000, 1000, 21)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        state = home / "demo"
        env = private_home(home)
        unstrand = [args.binary, "--state-dir", state]
        subprocess.run([args.binary, "demo", "--write", state], env=env, check=True, capture_output=True)
        subprocess.run([*unstrand, "admit", "api-review", "--yes"], env=env, check=True, capture_output=True)
        fill_history(home, incidents)
        add_strands(state, strands)
        week = json.loads(subprocess.check_output([*unstrand, "history", "--json"], env=env))["incidents"]
        commands = {
            f"`history --json`: a week's {len(week):,} of {incidents:,} incidents": ["history", "--json"],
            "`history`: the same as text": ["history"],
            f"`audit` of {strands:,} findings": ["audit"],
            f"`ack --all` of {strands:,} findings": ["ack", "--all"],
        }
        print("| Command | Median |\n|---|---|")
        for name, command in commands.items():
            print(f"| {name} | {median_ms([*unstrand, *command], env, repeats):,.1f} ms |", flush=True)


if __name__ == "__main__":
    main()
