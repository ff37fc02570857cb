"""A store whose runs a test writes itself, for cases that no installed gateway can produce."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from processes import start_time
from product import Unstrand
from scene import DAY, Record, Scene

OK = ["ok"]
STRANDED = ["stranded"]
FLAGGED = ["suspect", "stranded"]
NOT_STRANDED = ["ok", "suspect"]


class BuiltStore(Scene):
    """Starts as a captured store without its runs, and is judged at `now`. Its gateway started 30 days earlier."""

    def __init__(self, state: Path, unstrand: Unstrand, empty: bool = True) -> None:
        self.state = state
        self.unstrand = unstrand
        self.agent_db = state / "agents/main/agent/openclaw-agent.sqlite"
        with closing(sqlite3.connect(state / "state/openclaw.sqlite")) as database:
            records = [json.loads(text) for (text,) in database.execute("SELECT payload_json FROM subagent_runs")]
        #: The records that the gateway wrote, by label. Their sessions and transcripts are still in the store.
        self.captured: dict[str, Record] = {run["label"]: run for run in records}
        super().__init__(state, empty)
        self.set_boot_time(self.now - 30 * DAY)

    def set_boot_time(self, moment: int) -> None:
        self.booted_at = moment
        self.db.execute("UPDATE gateway_boot_lifecycle SET started_at_ms = ?", [moment])

    def write_owner_file(self, pid: int, process_start_time: int) -> None:
        path = self.state / f"tmp/openclaw-{os.getuid()}/gateway.state.lock"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        created = datetime.fromtimestamp(self.booted_at / 1000, UTC).isoformat(timespec="milliseconds")
        owner = {
            "pid": pid,
            "startTime": process_start_time,
            "createdAt": created.replace("+00:00", "Z"),
            "stateDir": str(self.state),
            "configPath": str(self.state / "openclaw.json"),
        }
        path.write_text(json.dumps(owner))

    def pretend_gateway_is_up(self) -> None:
        """Names the test's own process as the gateway. This is enough for commands that only read."""
        self.write_owner_file(os.getpid(), int(start_time(os.getpid())))
        assert self.gateway() == "up"

    def run(self, *args, status: int | None = 0):
        self.db.commit()
        return self.unstrand.run("--state-dir", self.state, *args, status=status)

    def ask(self, *args, status: int | None = None) -> dict:
        return json.loads(self.run(*args, "--at", self.now, "--json", status=status).stdout)

    def gateway(self) -> str:
        return self.ask("list")["sources"][0]["gateway"]

    def runs(self) -> dict[str, dict]:
        return {run["label"]: run for run in self.ask("list")["runs"]}

    def finding(self, label: str) -> dict | None:
        return next((finding for finding in self.ask("audit")["findings"] if finding["label"] == label), None)

    def rows(self) -> list[str]:
        self.db.commit()
        return sorted(self.db.iterdump())

    def assert_verdicts(self, allowed: dict[str, list[str]]) -> None:
        runs = self.runs()
        wrong = {}
        for label, verdicts in allowed.items():
            run = runs.get(label, {"verdict": "not listed", "findings": []})
            if run["verdict"] not in verdicts:
                wrong[label] = f"{run['verdict']} {run['findings']}, but expected {' or '.join(verdicts)}"
        assert not wrong, json.dumps(wrong, indent=1)
