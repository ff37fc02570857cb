"""The real Hermes Agent, and the calls that its model can make."""

import json
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from plays import Json
from processes import until
from rig.base import Rig
from rig.hermes.api import Chat, Irc
from rig.hermes.layout import LAYOUT
from rig.model import PATIENCE, Request
from rig.sandbox import Terminal
from rig.steps import Call, marker


def shell(command: str, **more: Any) -> Call:
    return ("terminal", {"command": command} | more)


def delegate(*goals: str, **more: Any) -> Call:
    """Starts one batch. Each goal comes from `rig.script`."""
    if len(goals) == 1:
        return ("delegate_task", {"goal": goals[0]} | more)
    return ("delegate_task", {"tasks": [{"goal": goal} for goal in goals]} | more)


class Hermes(Rig):
    name = "hermes"
    executable = "bin/hermes"
    api = Chat
    layout = LAYOUT

    def __init__(self, installs: Path, folder: Path) -> None:
        super().__init__(installs, folder)
        self.state = self.home / ".hermes"
        self.state.mkdir()
        self.configure()

    def configure(self, **more: Any) -> None:
        """Downloads, titles and reviews of memory are off. JSON is valid YAML."""
        model = {"provider": "custom", "default": "scripted", "base_url": f"{self.model.url}/v1", "api_key": "dummy"}
        config = {
            "model": model | {"context_length": 200000},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "model_catalog": {"enabled": False},
            "auxiliary": {"title_generation": {"enabled": False}},
            "memory": {"nudge_interval": 0},
            "skills": {"creation_nudge_interval": 0},
        }
        (self.state / "config.yaml").write_text(json.dumps(config | more, indent=1))

    def headless(self, *steps: Json, label: str = "top") -> subprocess.Popen[bytes]:
        """`hermes -z`, which waits for its children."""
        return self.start("-z", self.script(label, *steps))

    def query(self, *steps: Json, label: str = "top") -> subprocess.Popen[bytes]:
        """`hermes chat -q`, which ends with the parent's turn."""
        return self.start("chat", "-Q", "-q", self.script(label, *steps))

    def open_terminal(self, *arguments: str) -> Terminal:
        super().open_terminal(*arguments).shows("❯")
        return self.terminal

    def interactive(self, *steps: Json, options: tuple[str, ...] = (), label: str = "top") -> Terminal:
        self.open_terminal(*options).type(self.script(label, *steps))
        return self.terminal

    def resume(self, label: str, text: str) -> int:
        return self.run("chat", "-Q", "--resume", self.id(label), "-q", text)

    def reopen(self, label: str = "top") -> Terminal:
        """Resumes a session in a terminal, with nothing typed."""
        return self.open_terminal("--resume", self.id(label))

    def leave(self) -> None:
        self.terminal.leave()

    @cached_property
    def irc(self) -> Irc:
        return Irc()

    def gateway(self, *steps: Json, label: str = "top") -> subprocess.Popen[bytes]:
        """Starts the gateway. With steps, its chat also starts a session that plays them."""
        self.irc.client = None
        self.env |= {"IRC_SERVER": "127.0.0.1", "IRC_PORT": str(self.irc.port), "IRC_USE_TLS": "0"}
        self.env |= {"IRC_NICKNAME": "bot", "IRC_CHANNEL": "#lab", "IRC_ALLOWED_USERS": "operator"}
        process = self.start("gateway", "run")
        until(lambda: self.irc.client, PATIENCE, "the gateway's chat")
        if steps:
            time.sleep(3)
            self.irc.tell(self.script(label, *steps))
        return process

    def crash(self, pid: int | None = None) -> None:
        """Kills that process, or the one in the last terminal."""
        time.sleep(1.5)
        self.kill(pid or self.terminal.pid)

    def sql(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with closing(sqlite3.connect(self.state / "state.db", timeout=30)) as database, database:
            database.row_factory = sqlite3.Row
            return database.execute(statement, values).fetchall()

    def wrote(self, text: str) -> None:
        """Waits until a reply with this text is stored, which is a moment after the model gave it."""
        query = "SELECT 1 FROM messages WHERE role = 'assistant' AND instr(content, ?)"
        until(lambda: self.sql(query, text), PATIENCE, f"{text!r} to be stored")

    def batches(self) -> list[tuple[str, str]]:
        """The state and the delivery state of each batch."""
        rows = self.sql("SELECT state, delivery_state FROM async_delegations ORDER BY dispatched_at")
        return [(row["state"], row["delivery_state"]) for row in rows]

    def stored(self) -> None:
        until(lambda: ("completed", "pending") in self.batches(), PATIENCE, "a batch to be stored")

    def id(self, label: str) -> str | None:
        """Hermes sends the model no id, so this one fact comes from its store."""
        first = "SELECT min(id) FROM messages WHERE role = 'user' GROUP BY session_id"
        found = self.sql(f"SELECT session_id FROM messages WHERE id IN ({first}) AND instr(content, ?)", marker(label))
        return found[0]["session_id"] if found else None

    def reports_end(self, request: Request, label: str) -> bool:
        """A notice names its batch, and a synchronous result answers its call."""
        calls = [call for message in request.messages for call in message.get("tool_calls") or []]
        starts = [call["id"] for call in calls if marker(label) in call["function"]["arguments"]]
        replies = [str(message["content"]) for message in request.messages if message.get("tool_call_id") in starts]
        reported = re.findall(r"\[ASYNC DELEGATION[^\]]*(deleg_\w+)", request.sent)
        return any(reply.startswith('{"results"') or any(batch in reply for batch in reported) for reply in replies)

    def release(self) -> str:
        return next(self.install.glob("lib/*/site-packages/hermes_agent-*")).stem.split("-")[1]
