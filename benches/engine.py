#!/usr/bin/env python3
"""The engine: how soon a wait returns, its cost beside `xargs -P8`, and an idle supervisor's memory. Linux only."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]
CHILDREN = 1000
TRIVIAL = ["sh", "-c", "echo ok"]


class Client:
    def __init__(self, server: subprocess.Popen[str]) -> None:
        self.server = server
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self.request("initialize", hello)
        self.write({"method": "notifications/initialized"})

    def write(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.server.stdin, flush=True)

    def request(self, method: str, params: Json) -> Json:
        self.write({"id": 1, "method": method, "params": params})
        assert self.server.stdout
        return json.loads(self.server.stdout.readline())["result"]

    def call(self, tool: str, **arguments: Any) -> Json:
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise RuntimeError(result)
        return result["structuredContent"]

    def spawn(self) -> str:
        return self.call("sessions_spawn", task="t", collect=True)["runId"]


@contextmanager
def client(binary: Path, command: list[str]) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = {"HOME": home, "PATH": "/usr/bin:/bin"}
        pipe = subprocess.PIPE
        with subprocess.Popen([binary, "mcp", "--", *command], env=env, stdin=pipe, stdout=pipe, text=True) as server:
            yield Client(server)


def wait_latencies(binary: Path, count: int) -> list[float]:
    """Milliseconds from the time that a child prints as it exits, to the reply of a wait that was blocked."""
    latencies = []
    with client(binary, ["sh", "-c", "sleep 0.0$((20 + $$ % 30)); exec date +%s.%N"]) as engine:
        for _ in range(count):
            (completion,) = engine.call("agents_wait", ids=[engine.spawn()])["completed"]
            latencies.append((time.time() - float(completion["result"])) * 1000)
    return latencies


def mcp_seconds(binary: Path, count: int) -> float:
    """From the first spawn until every result has been read, over MCP."""
    with client(binary, TRIVIAL) as engine:
        began = time.perf_counter()
        pending = [engine.spawn() for _ in range(count)]
        results = []
        while pending:
            reply = engine.call("agents_wait", ids=pending)
            pending = reply["pending"]
            results += [item["result"] for item in reply["completed"]]
        took = time.perf_counter() - began
    if results != ["ok"] * count:
        raise RuntimeError(f"wrong results: {set(results)}")
    return took


def shell_seconds(binary: Path, count: int) -> float:
    """From the start of `unstrand spawn` until `unstrand wait` has printed every result."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        options: Json = {"env": {"HOME": home, "PATH": "/usr/bin:/bin"}, "stdout": subprocess.PIPE, "check": True}
        began = time.perf_counter()
        subprocess.run(
            [binary, "spawn", "--group", "g", "--each", "-", "--", *TRIVIAL], input=b"t\n" * count, **options
        )
        results = subprocess.run([binary, "wait", "--group", "g"], **options).stdout
        took = time.perf_counter() - began
    if results != b"ok\n" * count:
        raise RuntimeError(f"wrong results: {set(results.splitlines())}")
    return took


def xargs_seconds(count: int) -> float:
    began = time.perf_counter()
    env = {"PATH": "/usr/bin:/bin"}
    subprocess.run(["xargs", "-P8", "-n1", *TRIVIAL], input=b"t\n" * count, env=env, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - began


def idle_supervisor(binary: Path) -> dict[str, float]:
    """Its memory in MiB, by the names in /proc/PID/smaps_rollup."""
    with tempfile.NamedTemporaryFile("r") as note:
        with client(binary, ["sh", "-c", f"echo $PPID > {note.name}; exec sleep 60"]) as engine:
            run = engine.spawn()
            time.sleep(3)
            status = Path(f"/proc/{int(note.read())}/smaps_rollup").read_text()
            engine.call("subagents", action="cancel", taskId=run)
    return {name: int(size) / 1024 for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    waits, repeats = (100, 1) if args.quick else (500, 5)

    latencies = wait_latencies(args.binary, waits)
    # The three take turns, so that a busy moment of the machine affects them all.
    rounds = [
        (shell_seconds(args.binary, CHILDREN), mcp_seconds(args.binary, CHILDREN), xargs_seconds(CHILDREN))
        for _ in range(repeats)
    ]
    shell, over_mcp, xargs = map(statistics.median, zip(*rounds, strict=True))
    memory = idle_supervisor(args.binary)
    median = statistics.median(latencies)
    p99 = statistics.quantiles(latencies, n=100, method="inclusive")[-1]

    rows = [
        (f"From a child's exit to the reply, {waits} waits", f"median {median:.0f} ms, p99 {p99:.0f} ms", "p99 50 ms"),
        ("1,000 children by `spawn` and `wait`", f"{shell:.2f} s, {shell / xargs:.1f} times `xargs -P8`", "3 times"),
        ("The same over MCP, one call each", f"{over_mcp:.2f} s, {over_mcp / xargs:.1f} times `xargs -P8`", "10 times"),
        (
            "An idle supervisor",
            f"{memory['Anonymous']:.1f} MiB of its own, {memory['Rss']:.1f} with shared code",
            "",
        ),
    ]
    print("| Measure | Result | Target |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
