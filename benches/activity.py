#!/usr/bin/env python3
"""Measures activity and usage on a large, busy store, and prints a Markdown table.

usage: activity.py BINARY [--quick]

The store has 100 running runs, 10,000 in all, 100,000 audit rows and 1 GB of transcripts.
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from screen import Row, idle, percentile
from stores import grown
from terminal import Terminal, private_home

from scene import MINUTE, Scene  # isort: skip (stores.py puts the lab on the path)

AGENT_DATABASE = "agents/main/agent/openclaw-agent.sqlite"
RESULT_TEXT = "A line of a file that the agent has read.\n" * 470  # About 20 KB.


@dataclass
class Size:
    running: int
    settled: int
    audit_rows: int
    calls_per_running_run: int
    calls_per_settled_run: int


def now_ms() -> int:
    return int(time.time() * 1000)


def append(agent: sqlite3.Connection, session: str, seq: int, message: dict[str, object]) -> None:
    event = json.dumps({"type": "message", "message": message | {"timestamp": now_ms()}})
    sql = "INSERT INTO transcript_events (session_id, seq, event_json, created_at) VALUES (?, ?, ?, ?)"
    agent.execute(sql, [session, seq, event, now_ms()])


def append_call(agent: sqlite3.Connection, session: str, seq: int, tool: str) -> None:
    call = {"type": "toolCall", "id": f"call-{seq}", "name": tool, "arguments": {"part": seq}}
    usage = {"input": 2000, "output": 40, "cost": {"total": 0.0066}}
    append(agent, session, seq, {"role": "assistant", "content": [call], "usage": usage})


def add_transcript(agent: sqlite3.Connection, session: str, calls: int) -> None:
    """The session's key is also the id of its transcript."""
    sql = "INSERT INTO session_nodes (session_key, current_session_id, entry_json, updated_at) VALUES (?, ?, '{}', 0)"
    agent.execute(sql, [session, session])
    for seq in range(0, 2 * calls, 2):
        append_call(agent, session, seq, "read")
        content = [{"type": "text", "text": RESULT_TEXT}]
        append(agent, session, seq + 1, {"role": "toolResult", "toolCallId": f"call-{seq}", "content": content})


def add_audit_row(state: sqlite3.Connection, session: str, number: int, action: str, at: int) -> None:
    sql = """INSERT INTO audit_events (event_id, source_id, source_sequence, occurred_at, kind, action, status,
        actor_type, actor_id, session_key, tool_call_id, tool_name)
        VALUES (?1, ?1, 0, ?2, 'tool_action', ?3, 'started', 'agent', 'main', ?4, ?5, 'read')"""
    state.execute(sql, [f"bench-{number}", at, f"tool.action.{action}", session, str(number // 2)])


def renew_owner_file(state_dir: Path) -> None:
    """A gateway on another host counts as up for 90 seconds after it has written this file."""
    folder = state_dir / f"tmp/openclaw-{os.geteuid()}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    namespace = {"host": "other", "platform": "linux", "identity": "a", "pidNsInode": "1"}
    owner = {"pid": 7, "createdAt": "2026-01-01T00:00:00.000Z", "processNamespace": namespace}
    (folder / "gateway.state.lock").write_text(json.dumps(owner))


def build(state_dir: Path, size: Size) -> list[str]:
    """Returns the sessions of the running runs."""
    grown(state_dir, size.settled)
    scene = Scene(state_dir, empty=False)
    scene.now = now_ms()
    scene.random.seed(2)  # With the first seed, the new runs would get the ids of the settled ones.
    scene.db.execute("DELETE FROM subagent_runs WHERE payload_json ->> 'label' NOT LIKE 'history-%'")
    scene.db.execute("DELETE FROM task_runs WHERE run_id NOT IN (SELECT run_id FROM subagent_runs)")
    settled = [key for (key,) in scene.db.execute("SELECT child_session_key FROM subagent_runs")]
    running = [scene.add(scene.running(f"busy-{n}", MINUTE), "running")["childSessionKey"] for n in range(size.running)]
    for number in range(size.audit_rows):
        session = settled[number // 2 % len(settled)]
        add_audit_row(scene.db, session, number, ("started", "finished")[number % 2], 0)
    scene.close()
    with closing(sqlite3.connect(state_dir / AGENT_DATABASE)) as agent, agent:
        for session in settled:
            add_transcript(agent, session, size.calls_per_settled_run)
        for session in running:
            add_transcript(agent, session, size.calls_per_running_run)
    return running


def command_time(argv: list[str | Path], home: Path, repeats: int) -> str:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run(argv, env=private_home(home), stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - began)
    return f"{statistics.median(times) * 1000:,.0f} ms"


def tool_calls(terminal: Terminal, state_dir: Path, session: str, size: Size, count: int) -> Row:
    """Commits each call to the transcript and then to the audit rows, as a gateway does."""
    times = []
    with (
        closing(sqlite3.connect(state_dir / AGENT_DATABASE)) as agent,
        closing(sqlite3.connect(state_dir / "state/openclaw.sqlite")) as state,
    ):
        for number in range(count):
            terminal.watch(0.3 + number % 7 / 50)
            tool = f"tool{number:03}"
            append_call(agent, session, 2 * size.calls_per_running_run + number, tool)
            add_audit_row(state, session, size.audit_rows + 2 * number, "started", now_ms())
            began = time.perf_counter()
            agent.commit()
            state.commit()
            times.append(terminal.wait_for(tool) - began)
    return "A new tool call to the screen (p50, p95)", f"{percentile(times, 50)}, {percentile(times, 95)}", "100 ms"


def wait_for_sums(terminal: Terminal) -> None:
    """Waits up to a minute for a second in which the monitor is nearly idle."""
    for _ in range(60):
        before = terminal.cpu_seconds()
        terminal.watch(1)
        if terminal.cpu_seconds() - before < 0.1:
            return


def measure(binary: Path, home: Path, quick: bool) -> Iterator[Row]:
    size = Size(10, 2100, 1000, 20, 1) if quick else Size(100, 9900, 100_000, 200, 3)
    state_dir = home / ".openclaw"
    running = build(state_dir, size)
    yield "Transcripts", f"{(state_dir / AGENT_DATABASE).stat().st_size / 1e6:,.0f} MB", ""
    for command in (["audit", "--json"], ["list", "--json"], ["list", "--json", "--usage"]):
        renew_owner_file(state_dir)
        yield f"`{' '.join(command)}` (median)", command_time([binary, *command], home, 1 if quick else 3), ""

    renew_owner_file(state_dir)
    with Terminal([binary], private_home(home)) as terminal:
        first_frame = terminal.wait_for("busy-")
        yield "First frame with runs", f"{(first_frame - terminal.started) * 1000:,.0f} ms", "waits for no sum"
        # The filter keeps the run in view, wherever the list has sorted it.
        terminal.send("/busy-0\r")
        yield tool_calls(terminal, state_dir, running[0], size, 5 if quick else 60)
        terminal.send("\x1b")
        wait_for_sums(terminal)
        renew_owner_file(state_dir)
        yield from idle(f"{size.running} running runs", terminal, 3 if quick else 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--quick", action="store_true", help="a small store and few samples")
    args = parser.parse_args()
    print("| What | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        for row in measure(args.binary.resolve(), Path(home), args.quick):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
