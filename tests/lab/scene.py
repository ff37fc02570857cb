"""Writes runs into a restored store, for tests and benchmarks. Each starts as a copy of a real gateway's record."""

import json
import random
import sqlite3
import uuid
from pathlib import Path
from typing import Any

Record = dict[str, Any]
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
DELIVERED = """SELECT * FROM subagent_runs WHERE payload_json ->> '$.delivery.status' = 'delivered'
    AND payload_json ->> '$.execution.outcome.status' = 'ok' AND payload_json ->> '$.generation' = 1"""


class Scene:
    """Adds announce children to a 2026.8.2-or-later state directory that holds at least one delivered run."""

    def __init__(self, state: Path, empty: bool = True) -> None:
        self.now: int = json.loads((state / "expected.json").read_text())["capturedAtMs"]
        self.db = sqlite3.connect(state / "state/openclaw.sqlite")
        self.db.row_factory = sqlite3.Row
        self.random = random.Random(1)
        self.row = dict(self.db.execute(DELIVERED).fetchone())
        self.task_row = dict(
            self.db.execute("SELECT * FROM task_runs WHERE run_id = ?", [self.row["run_id"]]).fetchone()
        )
        if empty:
            self.db.executescript("DELETE FROM subagent_runs; DELETE FROM task_runs; DELETE FROM flow_runs")

    def id(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def delivered(self, label: str, age: int, parent: str = "agent:main:main", **fields: Any) -> Record:
        """A healthy run that started `age` ms ago and took a minute; `fields` replace its own, and None removes one."""
        start = self.now - age
        run_id = self.id()
        end = start + MINUTE
        run = json.loads(self.row["payload_json"])
        run["execution"] |= {"startedAt": start, "endedAt": end, "outcome": {"status": "ok"}}
        run["completion"]["capturedAt"] = end
        run["delivery"] |= {"deliveredAt": end, "announcedAt": end}
        run |= {
            "runId": run_id,
            "taskRunId": run_id,
            "label": label,
            "task": f"Work on {label}.",
            "childSessionKey": f"agent:main:subagent:{self.id()}",
            "createdAt": start,
            "sessionStartedAt": start,
        }
        run |= dict.fromkeys(["requesterSessionKey", "controllerSessionKey", "requesterDisplayKey"], parent)
        run |= dict.fromkeys(["cleanupCompletedAt", "endedHookEmittedAt", "browserCleanupDispatchedAt"], end)
        return {key: value for key, value in (run | fields).items() if value is not None}

    def running(self, label: str, age: int, parent: str = "agent:main:main", **fields: Any) -> Record:
        unended = {
            "execution": {"status": "running", "startedAt": self.now - age},
            "completion": {"required": True},
            "delivery": {"status": "pending"},
            "cleanupHandled": False,
        }
        unended |= dict.fromkeys(
            ["endedReason", "cleanupCompletedAt", "endedHookEmittedAt", "browserCleanupDispatchedAt"]
        )
        return self.delivered(label, age, parent, **unended | fields)

    def yielded(self, label: str, age: int, parent: str = "agent:main:main", **fields: Any) -> Record:
        execution = {"status": "terminal", "startedAt": self.now - age, "endedAt": self.now - age + 1000}
        return self.running(label, age, parent, **{"execution": execution, "pauseReason": "sessions_yield"} | fields)

    def add(self, run: Record, status: str | None, wrapped: bool = False, **task: Any) -> Record:
        """Store a run and, unless `status` is None, its task row."""
        self.insert(
            "subagent_runs",
            self.row
            | {
                "run_id": run["runId"],
                "child_session_key": run["childSessionKey"],
                "created_at": run["createdAt"],
                "requester_session_key": run["requesterSessionKey"],
                "controller_session_key": run["controllerSessionKey"],
                "payload_json": json.dumps({"parentCompletion": run} if wrapped else run, separators=(",", ":")),
            },
        )
        if status:
            self.task(run, status, **task)
        return run

    def task(self, run: Record, status: str, **columns: Any) -> None:
        end = None if status in ("queued", "running") else run["execution"].get("endedAt", run["createdAt"])
        self.insert(
            "task_runs",
            self.task_row
            | {
                "task_id": self.id(),
                "run_id": run["taskRunId"],
                "source_id": run["taskRunId"],
                "parent_flow_id": None,
                "requester_session_key": run["requesterSessionKey"],
                "owner_key": run["requesterSessionKey"],
                "child_session_key": run["childSessionKey"],
                "label": ascii(run["label"])[1:-1],
                "task": run["task"],
                "status": status,
                "delivery_status": "delivered" if end else "pending",
                "created_at": run["createdAt"],
                "started_at": run["createdAt"],
                "ended_at": end,
                "last_event_at": end or run["createdAt"],
                "cleanup_after": end and end + 7 * DAY,
            }
            | columns,
        )

    def insert(self, table: str, row: Record) -> None:
        self.db.execute(
            f"INSERT INTO {table} ({','.join(row)}) VALUES ({','.join('?' * len(row))})", list(row.values())
        )

    def close(self) -> None:
        self.db.commit()
        self.db.close()
