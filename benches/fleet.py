#!/usr/bin/env python3
"""Measures the monitor with many hosts, through a real sshd on loopback. The hosts also run on this machine.

With UNSTRAND_LAB set, it also times the watchdog's alert on a real gateway. Run that under `unshare -n`.
"""

import argparse
import contextlib
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[1] / "tests" / folder) for folder in ("lab", "real")]

from lab import Lab
from product import Unstrand
from sshd import Sshd
from terminal import Terminal, private_home
from watching import Watch, Webhook

RUNS = 1000
Figures = Iterator[tuple[str, str]]


def summarize(seconds: list[float]) -> str:
    millis = sorted(1000 * one for one in seconds)
    return f"median {statistics.median(millis):.1f} ms, p95 {millis[len(millis) * 95 // 100]:.1f}, max {millis[-1]:.1f}"


def copy_run(store: Path, label: str, copies: dict[str, str]) -> None:
    """Stores copies of one of the demo's runs. `copies` maps each label to its parent's session."""
    with contextlib.closing(sqlite3.connect(store / "state/openclaw.sqlite")) as db, db:
        db.row_factory = sqlite3.Row
        row = dict(db.execute("SELECT * FROM subagent_runs WHERE payload_json ->> 'label' = ?", [label]).fetchone())
        for name, parent in copies.items():
            run_id = str(uuid.uuid4())
            session = f"agent:main:subagent:{uuid.uuid4()}"
            text = json.dumps(row).replace(row["child_session_key"], session).replace(row["run_id"], run_id)
            copy = json.loads(text.replace(row["requester_session_key"], parent).replace(label, name))
            db.execute(f"INSERT INTO subagent_runs VALUES ({','.join('?' * len(copy))})", list(copy.values()))


def write_store(binary: Path, env: dict[str, str], store: Path) -> None:
    subprocess.run([binary, "demo", "--write", store], env=env, check=True, capture_output=True)
    listed = subprocess.run([binary, "list", "--json", "--state-dir", store], env=env, check=True, capture_output=True)
    wanted = range(RUNS - len(json.loads(listed.stdout)["runs"]))
    copy_run(store, "auth-review", {f"done-{number}": f"agent:main:batch-{number // 20}" for number in wanted})


def idle(screen: Terminal, sshd: Sshd, seconds: int) -> tuple[float, float, float]:
    """Returns the bytes a second on the terminal and on the network, and the share of a core."""
    screen.watch(3)
    before = screen.bytes_read, sshd.relay.bytes, screen.cpu_seconds()
    screen.watch(seconds)
    after = screen.bytes_read, sshd.relay.bytes, screen.cpu_seconds()
    terminal, wire, cpu = ((new - old) / seconds for old, new in zip(before, after, strict=True))
    return terminal, wire, cpu


def key_to_frame(screen: Terminal, keys: list[str]) -> list[float]:
    durations = []
    for key in keys:
        screen.watch(0.03)
        sent = screen.send(key)
        if arrived := screen.frame(1):
            durations.append(arrived - sent)
    assert len(durations) > len(keys) / 2, "the keys drew nothing"
    return durations


def fleet(binary: Path, env: dict[str, str], sshd: Sshd, hosts: int, seconds: int) -> Figures:
    # The first host has its own store, which the benchmark changes.
    names = ["gw-00:~/changing", *(f"gw-{number:02}" for number in range(1, hosts))]
    with Terminal([binary, *(f"--host={name}" for name in names)], env, 160, 50) as screen:
        shown = screen.wait_until(lambda text: f"{hosts * RUNS} runs" in text.replace(",", ""), 180)
        yield f"{hosts} hosts of {RUNS:,} runs: all on the screen", f"{shown - screen.started:.1f} s"
        yield "Wire, to connect and load", f"{sshd.relay.bytes / hosts / 1024:.0f} KiB a host"
        terminal, wire, cpu = idle(screen, sshd, seconds)
        yield "Idle: terminal", f"{terminal:.0f} B/s"
        yield "Idle: wire, both ways, without TCP's headers", f"{wire / hosts:.0f} B/s a host"
        yield "Idle: the screen's process", f"{cpu:.1%} of a core, {screen.resident_mib():.0f} MiB"
        yield "Key to frame: cursor", summarize(key_to_frame(screen, ["j"] * 60 + ["k"] * 60))
        screen.send(".")
        screen.watch(1)
        yield (
            "Key to frame, with all history shown: next stranded, bottom, top",
            summarize(key_to_frame(screen, ["n", "G", "g"] * 20)),
        )

        screen.send("/fresh-\r")
        durations = []
        before = sshd.relay.bytes
        for number in range(10):
            screen.watch(0.3)
            began = time.perf_counter()
            copy_run(sshd.home / "changing", "api-review", {f"fresh-{number}": "agent:main:late"})
            durations.append(screen.wait_for(f"fresh-{number}") - began)
        yield "A strand on a host, from its write to the screen", summarize(durations)
        yield (
            "Wire, for that change",
            f"under {(sshd.relay.bytes - before) / len(durations):.0f} B, heartbeats included",
        )


def over_ssh_t(env: dict[str, str], sshd: Sshd, seconds: int) -> Figures:
    with Terminal([sshd.bin / "ssh", "-t", "gw", "echo $$ > ~/pid; exec unstrand"], env) as screen:
        screen.wait_for("storage-review")
        terminal, wire, _ = idle(screen, sshd, seconds)
        yield "`ssh -t`, idle", f"{terminal:.0f} B/s on the terminal, {wire:.0f} B/s on the wire"
        process = Path("/proc", (sshd.home / "pid").read_text().strip())
        cut = time.perf_counter()
        sshd.relay.cut()
        while (process / "exe").exists():
            assert time.perf_counter() < cut + 30, "the monitor did not exit after its link was cut"
            time.sleep(0.002)
        yield "`ssh -t`, from a dropped link to its exit", f"{1000 * (time.perf_counter() - cut):.0f} ms"


def alerts(binary: Path, root: Path, installs: Path, times: int) -> Figures:
    lab = Lab(root / "lab", "2026.9.2", installs)
    durations = []
    try:
        lab.up()
        with Webhook() as hook, Watch(Unstrand(binary, root).on(lab), "--webhook", hook.url) as watch:
            watch.expect("summary")
            for number in range(times):
                lab.scenario("arm-c", f"{number}-")
                arrived = hook.expect("opened", f"{number}-arm-c")["arrived"]
                durations.append(arrived - lab.run(f"{number}-arm-c")["execution"]["endedAt"] / 1000)
    finally:
        lab.down()
    yield "A real collector's yield to its webhook alert (5 s of it is the rule's wait)", summarize(durations)


def measure(binary: Path, root: Path, quick: bool) -> Figures:
    hosts, seconds = (5, 4) if quick else (50, 30)
    with Sshd(root, binary) as sshd:
        env = private_home(root) | {"PATH": f"{sshd.bin}:{os.environ['PATH']}"}
        for name in (".openclaw", "changing"):
            write_store(binary, env, sshd.home / name)
        yield from fleet(binary, env, sshd, hosts, seconds)
        yield from over_ssh_t(env, sshd, seconds)
    if (installs := os.environ.get("UNSTRAND_LAB")) and not quick:
        yield from alerts(binary, root, Path(installs), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--quick", action="store_true", help="five hosts, and no gateway")
    args = parser.parse_args()
    print("| Over SSH, and the watchdog | |\n|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for what, figure in measure(args.binary.resolve(), Path(root), args.quick):
            print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
