"""The real Codex CLI, and the calls that its model can make."""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from websockets.sync.client import unix_connect

from plays import Json
from processes import until
from rig.base import Rig
from rig.codex.api import Responses
from rig.codex.layout import LAYOUT
from rig.model import PATIENCE, Request
from rig.sandbox import Terminal
from rig.steps import Call

#: A model for each of the two protocols for sub-agents.
V2, V1 = "gpt-6.3-astra", "gpt-5.6-luna"


def encrypted(text: str) -> str:
    """OpenAI's servers encrypt v2 messages. This has the same look."""
    return "gAAAAAB" + base64.urlsafe_b64encode(hashlib.sha512(text.encode()).digest()).decode()


def v2(tool: str, **arguments: Any) -> Call:
    return (f"collaboration.{tool}", arguments)


def wait(ms: int = 600_000) -> Call:
    return v2("wait_agent", timeout_ms=ms)


def v1(tool: str, **arguments: Any) -> Call:
    """The bundled models reach the v1 tools and the shell through JavaScript."""
    return ("exec", f"text(await tools.multi_agent_v1__{tool}({json.dumps(arguments)}))")


def shell(command: str, **more: Any) -> Call:
    return ("exec", f"text((await tools.exec_command({json.dumps({'cmd': command} | more)})).output)")


class Codex(Rig):
    name = "codex"
    executable = "node_modules/@openai/codex-*/vendor/*/bin/codex"
    api = Responses
    layout = LAYOUT

    def __init__(self, installs: Path, folder: Path) -> None:
        super().__init__(installs, folder)
        self.env["LAB_KEY"] = "dummy"
        self.state = self.home / ".codex"
        self.state.mkdir()
        self.configure()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        # The daemon copies 400 MB of itself into each home.
        shutil.rmtree(self.state / "packages", ignore_errors=True)

    def configure(
        self, model: str = V2, features: str = "", sandbox: str = "danger-full-access", approval: str = "never"
    ) -> None:
        (self.state / "config.toml").write_text(f"""model = "{model}"
model_provider = "lab"
sandbox_mode = "{sandbox}"
approval_policy = "{approval}"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
daemon_updates = false
plugins = false
{features}
[model_providers.lab]
name = "lab"
base_url = "{self.model.url}/v1"
env_key = "LAB_KEY"
wire_api = "responses"
[projects."{self.project}"]
trust_level = "trusted"
""")

    def child(self, label: str, *steps: Json, fork: str = "none", clear: bool = False) -> Call:
        """Gives a v2 child its play, and returns the call that starts it."""
        prompt = self.script(label, *steps)
        return v2("spawn_agent", task_name=label, message=prompt if clear else encrypted(prompt), fork_turns=fork)

    def v1_child(self, label: str, *steps: Json, **more: Any) -> Call:
        return v1("spawn_agent", message=self.script(label, *steps), **more)

    def headless(self, *steps: Json, label: str = "top") -> subprocess.Popen[bytes]:
        return self.start("exec", "--skip-git-repo-check", self.script(label, *steps))

    def interactive(self, *steps: Json, options: tuple[str, ...] = (), label: str = "top") -> Terminal:
        terminal = self.open_terminal(*options, self.script(label, *steps))
        # With an older model, Codex first offers a newer one.
        until(lambda: self.model.requests(label) or "Use existing model" in terminal.screen(), PATIENCE, "a turn")
        if not self.model.requests(label):
            time.sleep(1)
            terminal.press("2")
            self.model.asked(label)
        return terminal

    def resume(self, label: str, text: str) -> int:
        return self.run("exec", "--skip-git-repo-check", "resume", self.id(label), text)

    def queue(self, label: str, text: str) -> int:
        return self.run("queue", "--thread", self.id(label), "--message", text, "--resume")

    def ask_daemon(self, method: str, **params: Any) -> Json:
        """Makes one JSON-RPC call on the socket of this home's daemon, and returns the whole reply."""
        path = (self.state / "app-server-control/app-server-control.sock").resolve(strict=True)
        hello = {"clientInfo": {"name": "lab", "version": "0"}, "capabilities": {"experimentalApi": True}}
        with unix_connect(str(path), compression=None) as daemon:
            for number, (name, arguments) in enumerate([("initialize", hello), (method, params)]):
                daemon.send(json.dumps({"id": number, "method": name, "params": arguments}))
                while "method" in (reply := json.loads(daemon.recv(60))):
                    pass
                if name == "initialize":
                    daemon.send(json.dumps({"method": "initialized"}))
        return reply

    def holder(self, label: str) -> int | None:
        """The pid that holds the writer lock of that thread."""
        lock = self.state / f"thread-writer-locks/{self.id(label)}.lock"
        # A line is skipped if another lock ends between two pages of the table.
        rows = [line.split() for _ in range(5) for line in Path("/proc/locks").read_text().splitlines()]
        pids = {int(row[-3].split(":")[2]): int(row[-4]) for row in rows}
        return pids.get(lock.stat().st_ino) if lock.exists() else None

    def rollout(self, label: str) -> Path:
        return next(self.state.glob(f"*sessions/**/rollout-*{self.id(label)}.jsonl"))

    def waits(self, label: str, count: int = 1) -> None:
        """Waits until that thread's rollout holds this many calls of `wait_agent`."""

        def calls() -> int:
            whole_lines = self.rollout(label).read_text().split("\n")[:-1]
            return sum(json.loads(line)["payload"].get("name") == "wait_agent" for line in whole_lines)

        until(lambda: calls() >= count, PATIENCE, f"wait {count} of {label}")

    def turn_ended(self, label: str, count: int = 1) -> None:
        until(lambda: self.rollout(label).read_text().count('"task_complete"') >= count, PATIENCE, f"{label} to end")

    def crash(self, label: str = "top") -> None:
        """Kills the process that runs that thread."""
        time.sleep(1.5)
        self.kill(self.holder(label))

    def leave(self) -> None:
        """Quits the terminal and stops the daemon."""
        self.terminal.leave()
        self.run("app-server", "daemon", "stop")

    def starts(self, calls: str, label: str) -> bool:
        return super().starts(calls, label) or f'"task_name": "{label}"' in calls

    def reports_end(self, request: Request, label: str) -> bool:
        notice = rf'FINAL_ANSWER\n.*\nSender: \S*/{label}\n|<subagent_notification>\n\{{"agent_path":"{self.id(label)}'
        return bool(re.search(notice, request.sent))

    def release(self) -> str:
        return json.loads((self.install / "node_modules/@openai/codex/package.json").read_text())["version"]
