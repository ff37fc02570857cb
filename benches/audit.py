#!/usr/bin/env python3
"""Measures `audit --json` as stores grow, and compares it with OpenClaw's audit. Needs GNU time and UNSTRAND_LAB."""

import argparse
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import stores
from terminal import private_home
from timed import Timed

DATABASE = "state/openclaw.sqlite"
BESIDE_OPENCLAW = ("1,000 runs", "10,000 runs")


def peak_mib(audit: Timed) -> float:
    if "findings" not in audit.answer():
        raise RuntimeError(f"{audit.argv} gave no audit")
    return audit.mib


def openclaw_audit(state: Path, env: dict[str, str]) -> Timed:
    """OpenClaw refuses a scrubbed store, so it creates a state database of its own, which then gets the same rows.

    That database has OpenClaw's whole schema, and a copy of it replaces the scrubbed one in `state`.
    """
    lab = Path(os.environ["UNSTRAND_LAB"])
    openclaw = ["unshare", "-n", lab / "node/bin/node", lab / "apps/2026.9.6/node_modules/openclaw/openclaw.mjs"]
    own_state = state.with_suffix(".openclaw")
    env = env | {"OPENCLAW_STATE_DIR": str(own_state)}
    subprocess.run([*openclaw, "tasks", "maintenance", "--apply"], env=env, capture_output=True, check=True)
    with closing(sqlite3.connect(own_state / DATABASE)) as database, database:
        database.execute("ATTACH ? AS ours", [str(state / DATABASE)])
        for table in ("subagent_runs", "task_runs", "flow_runs"):
            columns = ", ".join(column[1] for column in database.execute(f"PRAGMA main.table_info({table})"))
            database.execute(f"INSERT INTO main.{table} SELECT {columns} FROM ours.{table}")
    shutil.copy(own_state / DATABASE, state / DATABASE)
    return Timed([*openclaw, "tasks", "audit", "--json"], env)


def table_row(ours: Timed, theirs: Timed | None, rounds: int) -> str:
    """The two take turns, because the speed of a shared machine drifts."""
    our_mib = peak_mib(ours)
    their_mib = peak_mib(theirs) if theirs else 0
    for _ in range(rounds):
        for _ in range(5):
            ours.time()
        if theirs:
            theirs.time()
    row = f"{ours.median_ms():,.1f} ms, {our_mib:.1f} MiB |"
    if not theirs:
        return f"{row} | | |"
    faster = theirs.median_ms() / ours.median_ms()
    return f"{row} {theirs.median_ms():,.0f} ms, {their_mib:.0f} MiB | {faster:.0f}× | 1/{their_mib / our_mib:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    shapes = {
        "1,000 runs": lambda into: stores.grown(into, 1000),
        "10,000 runs": lambda into: stores.grown(into, 10_000),
        "100,000 runs": lambda into: stores.grown(into, 100_000),
        "5,000 runs of 8 KB": lambda into: stores.grown(into, 5000, 8000),
        "A tree 2,000 deep": lambda into: stores.deep(into, 2000),
        "A tree 20,000 deep": lambda into: stores.deep(into, 20_000),
    }
    print("| Store | unstrand | `openclaw tasks audit` | Faster | Memory |\n|---|---|---|---|---|")
    for name, build in list(shapes.items())[: 1 if args.quick else None]:
        with tempfile.TemporaryDirectory() as scratch:
            state = build(Path(scratch) / "state")
            env = private_home(Path(scratch))
            argv = [args.binary, "audit", "--json", "--state-dir", state]
            theirs = openclaw_audit(state, env) if name in BESIDE_OPENCLAW else None
            print(f"| {name} | {table_row(Timed(argv, env), theirs, 1 if args.quick else 7)}", flush=True)


if __name__ == "__main__":
    main()
