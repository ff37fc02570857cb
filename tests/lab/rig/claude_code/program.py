"""The real Claude Code CLI, and the calls that its model can make."""

import json
import re
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

from plays import Json
from processes import until
from rig.base import Rig
from rig.claude_code.api import Messages
from rig.claude_code.layout import LAYOUT
from rig.model import PATIENCE, Request
from rig.sandbox import Terminal
from rig.steps import WAITING, Call, do, done

KEY = "dummy-key-for-a-scripted-model"
ALLOWED = ["Bash(sleep *)", "Bash(echo *)", "Bash(cat *)", "Read", "Agent", "Workflow", "SendMessage"]
READ: Call = ("Read", {"file_path": "notes.txt"})


def shell(command: str, **more: Any) -> Call:
    return ("Bash", {"command": command} | more)


def load(*tools: str) -> Json:
    """The step that makes deferred tools callable."""
    return do(("ToolSearch", {"query": "select:" + ",".join(tools), "max_results": 5}))


def stop(label: str) -> Call:
    return ("TaskStop", {"task_id": f"$id:{label}"})


def send(label: str, text: str) -> Call:
    return ("SendMessage", {"to": f"$id:{label}", "summary": "more", "message": text})


class ClaudeCode(Rig):
    name = "claude-code"
    executable = "node_modules/.bin/claude"
    api = Messages
    layout = LAYOUT
    scenario_modules = ("homes", "sessions", "live")

    def __init__(self, installs: Path, folder: Path) -> None:
        super().__init__(installs, folder)
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_MAX_RETRIES": "2",
            "CLAUDE_CODE_TMPDIR": self.env["TMPDIR"],
            "DISABLE_AUTOUPDATER": "1",
        }
        self.state = self.home / ".claude"
        self.state.mkdir()
        (self.project / "notes.txt").write_text("one\ntwo\n")
        first_start_done = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(first_start_done))
        self.configure()

    def configure(self, **more: Any) -> None:
        settings = {"permissions": {"allow": ALLOWED, "defaultMode": "default"}} | more
        (self.state / "settings.json").write_text(json.dumps(settings))

    def child(self, label: str, *steps: Json, **more: Any) -> Call:
        """Gives a child its play, and returns the call that starts it."""
        arguments = {"description": label, "prompt": self.script(label, *steps), "subagent_type": "general-purpose"}
        return ("Agent", arguments | more)

    def quick_child(self, label: str, **more: Any) -> Call:
        return self.child(label, do(READ, say="Looking."), done(label), **more)

    def headless(self, *steps: Json, label: str = "top") -> subprocess.Popen[bytes]:
        return self.start("-p", self.script(label, *steps), "--output-format", "json")

    def interactive(self, *steps: Json, options: tuple[str, ...] = (), label: str = "top") -> Terminal:
        return self.open_terminal(*options, self.script(label, *steps))

    def background(self, *steps: Json, label: str = "top") -> None:
        self.run("--bg", self.script(label, *steps))

    def idle_parent(self, *children: Call) -> None:
        """Starts the children in a terminal, and waits until the parent has ended its turn."""
        self.interactive(do(*children), WAITING)
        self.model.answered("top", 2)
        time.sleep(1)

    def resume(self, label: str, text: str, *options: str) -> int:
        return self.run("-p", "--resume", self.id(label), *options, text)

    def leave(self) -> None:
        self.terminal.leave("/exit")

    def entry(self, label: str = "top") -> Json:
        """What the registry of live sessions says about that session."""
        entries = [json.loads(path.read_text() or "{}") for path in self.state.glob("sessions/*.json")]
        return next((entry for entry in entries if entry.get("sessionId") == self.id(label)), {})

    def waits_for(self, what: str, label: str = "top") -> None:
        until(lambda: self.entry(label).get("waitingFor") == what, PATIENCE, what)

    def queued(self, text: str) -> None:
        """Waits until a child's answer with this text is on disk, and its notice is in a session's queue."""

        def is_written(pattern: str, mark: bytes) -> bool:
            lines = (line for path in self.state.glob(pattern) for line in path.read_bytes().split(b"\n")[:-1])
            return any(mark in line and text.encode() in line for line in lines)

        until(lambda: is_written("projects/*/*.jsonl", b'"enqueue"'), PATIENCE, f"{text!r} to be queued")
        until(lambda: is_written("projects/*/*/subagents/**/*.jsonl", b'"assistant"'), PATIENCE, "the child's answer")

    def post(self, label: str, text: str) -> None:
        """Writes one message to the inbox socket of a session of this home."""
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.connect(self.entry(label)["messagingSocketPath"])
            inbox.sendall(json.dumps({"type": "user", "message": {"role": "user", "content": text}}).encode() + b"\n")
            time.sleep(0.3)

    def id(self, label: str) -> str | None:
        """A teammate's id is only in what its lead was told."""
        for request in self.model.log:
            for tool, arguments in request.step.get("calls", []):
                if tool == "Agent" and arguments["description"] == label and "name" in arguments:
                    told = self.model.requests(request.label)[-1].sent
                    if found := re.search(rf"agent_id: (\S+)\nname: {arguments['name']}\n", told):
                        return found[1]
        return super().id(label)

    def reports_end(self, request: Request, label: str) -> bool:
        return f"<task-id>{self.id(label)}</task-id>" in request.sent or f"[{label}] failed" in request.sent

    def release(self) -> str:
        package = self.install / "node_modules/@anthropic-ai/claude-code/package.json"
        return json.loads(package.read_text())["version"]
