#!/usr/bin/env python3
"""Measures `audit --json` as stores grow, and compares it with OpenClaw's audit. Needs GNU time and UNSTRAND_LAB."""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import stores
from terminal import private_home


def measure(argv: Sequence[str | Path], env: dict[str, str], repeats: int) -> tuple[float, float]:
    """Returns the median milliseconds and the peak MiB. The run that measures memory also warms the caches."""
    peak = Path(env["HOME"]) / "peak"
    first = subprocess.run(["/usr/bin/time", "-qf", "%M", "-o", peak, *argv], env=env, capture_output=True, text=True)
    if first.returncode > 1 or "findings" not in json.loads(first.stdout):
        raise RuntimeError(f"{argv} gave no audit: {first.stderr}")
    durations = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        durations.append(time.perf_counter() - began)
    return statistics.median(durations) * 1000, int(peak.read_text()) / 1024


def measure_openclaw(state: Path, env: dict[str, str], repeats: int) -> tuple[float, float]:
    """OpenClaw refuses a scrubbed store, so it creates a store of its own, which then gets the same rows."""
    lab = Path(os.environ["UNSTRAND_LAB"])
    openclaw = ["unshare", "-n", lab / "node/bin/node", lab / "apps/2026.9.6/node_modules/openclaw/openclaw.mjs"]
    own_state = state.with_suffix(".openclaw")
    env = env | {"OPENCLAW_STATE_DIR": str(own_state)}
    subprocess.run([*openclaw, "tasks", "maintenance", "--apply"], env=env, capture_output=True, check=True)
    with closing(sqlite3.connect(own_state / "state/openclaw.sqlite")) as database, database:
        database.execute("ATTACH ? AS ours", [str(state / "state/openclaw.sqlite")])
        for table in ("subagent_runs", "task_runs", "flow_runs"):
            columns = ", ".join(column[1] for column in database.execute(f"PRAGMA main.table_info({table})"))
            database.execute(f"INSERT INTO main.{table} SELECT {columns} FROM ours.{table}")
    return measure([*openclaw, "tasks", "audit", "--json"], env, repeats)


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
            argv = [args.binary, "audit", "--json", "--state-dir", state, "--at", str(stores.captured_at(state))]
            ms, mib = measure(argv, env, 3 if args.quick else 21)
            beside = "| | |"
            if name in ("1,000 runs", "10,000 runs"):
                their_ms, their_mib = measure_openclaw(state, env, 1 if args.quick else 5)
                beside = f"{their_ms:,.0f} ms, {their_mib:.0f} MiB | {their_ms / ms:.0f}× | 1/{their_mib / mib:.0f} |"
            print(f"| {name} | {ms:,.1f} ms, {mib:.1f} MiB | {beside}", flush=True)


if __name__ == "__main__":
    main()
