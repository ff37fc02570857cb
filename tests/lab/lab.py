"""A real OpenClaw gateway against a scripted model, in a directory of its own. Linux only."""

import copy
import json
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from websockets.sync.client import connect

from plays import Json
from processes import Daemon, free_port, listening, until
from scenarios import ON_CLI, SCENARIOS

HERE = Path(__file__).resolve().parent
SWITCHES = [
    "DO_NOT_TRACK",
    "NO_COLOR",
    "OPENCLAW_NO_AUTO_UPDATE",
    "OPENCLAW_NO_RESPAWN",
    "OPENCLAW_DISABLE_BONJOUR",
    "OPENCLAW_SKIP_CHANNELS",
]

#: After this error, 2026.9.6 fails every turn of that agent until it is restarted.
BROKEN_AGENT = "Agent database idle cleanup failed"
#: What 2026.9.6 logs when it is short of CPU and fails on its own locks.
LOCK_FAILURES = [BROKEN_AGENT, "Agent database cleanup failed", "Queued subagent registry persistence failed"]


@dataclass
class Parent:
    """A top-level session that plays a scenario, and the children of its first step."""

    session: str
    play: str
    runs: list[str]


class Lab:
    """`installs` is the directory that install.sh filled. Setting `version` before `up` upgrades the state."""

    mock_script = "mock_model.py"
    #: Shortens the announce timeout before 2026.8, so that a hand-off fails in seconds. Set it before a start.
    short_announce_timeout = False

    def __init__(self, directory: Path, version: str, installs: Path) -> None:
        self.dir = directory.resolve()
        self.version = version
        self.installs = installs.resolve()
        self.state = self.dir / "state"
        self.plays = self.dir / "plays"
        self.home = self.dir / "home"
        self.db = self.state / "state/openclaw.sqlite"
        for path in (self.state, self.plays, self.home, self.dir / "tmp"):
            path.mkdir(parents=True, exist_ok=True)
        settings = self.dir / "lab.json"
        if not settings.exists():
            settings.write_text(json.dumps([free_port(), free_port(), secrets.token_hex(16)]))
        self.port, self.mock_port, self.token = json.loads(settings.read_text())
        self.gateway = Daemon(self.dir, "gateway")
        self.mock = Daemon(self.dir, "mock")
        # The environment is new, so that the caller's provider keys and proxies do not get in.
        self.env = dict.fromkeys(SWITCHES, "1") | {
            "PATH": f"{self.installs}/node/bin:{self.installs}/claude-code/node_modules/.bin:{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.dir / "tmp"),
            "NODE_COMPILE_CACHE": str(self.installs / "compile-cache"),
            # Without this, the process that we start is only a wrapper around the gateway.
            "OPENCLAW_PACKAGED_COMPILE_CACHE_RESPAWNED": "1",
            "OPENCLAW_STATE_DIR": str(self.state),
            "LAB_PLAYS": str(self.plays),
            "LAB_MOCK_CLI": str(HERE / "mock_cli.py"),
        }

    @property
    def package(self) -> Path:
        return self.installs / "apps" / self.version / "node_modules/openclaw"

    @property
    def has_collectors(self) -> bool:
        year, month = map(int, self.version.split(".")[:2])
        return (year, month) >= (2026, 8)

    def command(self, *args: str) -> list[str]:
        return [str(self.installs / "node/bin/node"), str(self.package / "openclaw.mjs"), *args]

    def config(self) -> Json:
        config = json.loads((HERE / "openclaw.json").read_text())
        config["gateway"]["port"] = self.port
        config["gateway"]["auth"]["token"] = self.token
        config["logging"]["file"] = str(self.dir / "openclaw.jsonl")
        providers = config["models"]["providers"]
        providers["mock"]["baseUrl"] = f"http://127.0.0.1:{self.mock_port}/v1"
        if not self.has_collectors:
            if self.short_announce_timeout:
                config["agents"]["defaults"]["subagents"]["announceTimeoutMs"] = 3000
            return before_collectors(config)
        providers["mock-cli"] = providers["mock"]  # 2026.9.6 needs CLI models to be listed here too.
        config["plugins"]["load"] = {"paths": [str(self.dir / "cli-plugin")]}
        return config

    def launch(self) -> None:
        """Start the model and the gateway, without waiting for the gateway."""
        if not self.mock.pid():
            self.mock.spawn([sys.executable, HERE / self.mock_script, str(self.mock_port), self.plays], self.env)
            self.mock.await_ready(lambda: listening(self.mock_port))
        if not self.gateway.pid():
            shutil.copytree(HERE / "cli-plugin", self.dir / "cli-plugin", dirs_exist_ok=True)
            (self.state / "openclaw.json").write_text(json.dumps(self.config(), indent=2))
            self.gateway.spawn(self.command("gateway", "run"), self.env)

    def up(self) -> None:
        self.launch()
        self.gateway.await_ready(self.is_ready)

    def is_ready(self) -> bool:
        try:
            return listening(self.port) and bool(self.http("/readyz").get("ready"))
        except ConnectionResetError:
            return False  # The gateway resets connections for a moment while it starts.

    def crash(self) -> None:
        """SIGKILL the gateway. A graceful stop would wait five minutes for its stranded runs."""
        self.gateway.kill()

    def down(self) -> None:
        self.crash()
        self.mock.kill()

    def http(self, path: str, body: Json | None = None) -> Json:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", data, headers)
        try:
            return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
        except urllib.error.HTTPError as error:
            return json.load(error) if "json" in error.headers.get("Content-Type", "") else {"http": error.code}

    def tool(self, session: str, name: str, args: Json) -> Json:
        """Call a tool as `session`, with no model turn."""
        reply = self.http("/tools/invoke", {"sessionKey": session, "tool": name, "args": args})
        return reply.get("result", {}).get("details", reply)

    def cli(self, *args: str) -> Json:
        done = subprocess.run(self.command(*args), env=self.env, cwd=self.dir, capture_output=True, text=True)
        try:
            return json.loads(done.stdout)
        except ValueError:
            return {"exit": done.returncode, "stdout": done.stdout, "stderr": done.stderr}

    def rpc(self, method: str, params: Json) -> Json:
        """Call as an unsigned loopback client. This takes milliseconds, and `openclaw gateway call` takes seconds."""
        hello = {
            "minProtocol": 4,
            "maxProtocol": 4,
            "role": "operator",
            "auth": {"token": self.token},
            "client": {"id": "gateway-client", "mode": "backend", "version": "0", "platform": "linux"},
            "scopes": ["operator.read", "operator.write", "operator.admin"],
        }
        with connect(f"ws://127.0.0.1:{self.port}", proxy=None, max_size=None, open_timeout=120) as socket:
            socket.recv(120)  # Skip the challenge.
            for name, arguments in (("connect", hello), (method, params)):
                socket.send(json.dumps({"type": "req", "id": name, "method": name, "params": arguments}))
                while (reply := json.loads(socket.recv(120))).get("id") != name:
                    pass
                if not reply["ok"]:
                    raise RuntimeError(f"{name}: {reply['error']}")
        return reply["payload"]

    def query(self, sql: str, *params: Any) -> list[Any]:
        with closing(sqlite3.connect(f"{self.db.as_uri()}?mode=ro", uri=True, timeout=30)) as db:
            return db.execute(sql, params).fetchall()

    def runs(self) -> list[Json]:
        json_store = self.state / "subagents/runs.json"
        if json_store.exists():  # 2026.5.28 and older have no database.
            return list(json.loads(json_store.read_text())["runs"].values())
        if not self.db.exists():
            return []
        rows = self.query("SELECT payload_json FROM subagent_runs ORDER BY created_at")
        return [run.get("parentCompletion", run) for run in (json.loads(row) for (row,) in rows)]

    def run(self, label: str) -> Json:
        """The newest record with this label, or an empty one."""
        return next((run for run in reversed(self.runs()) if run.get("label") == label), {})

    def heard(self, play: str | None, since: float = 0) -> str:
        """Everything that the model was sent in the session that plays `play`, since a Unix time.

        The scripted CLI keeps no history, so its follow-up turns are under `None`.
        """
        log = self.plays / "requests.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return "\n".join(
            entry["in"] for entry in map(json.loads, lines) if entry["play"] == play and entry["at"] >= since
        )

    def open(self, gate: str) -> None:
        """Lets the model answer the steps that have this `gate`."""
        (self.plays / f"{gate}.open").touch()

    def asked(self, play: str, step: int) -> bool:
        """Whether the model was asked for this step of the play. The first step is 0."""
        log = self.plays / "requests.jsonl"
        return log.exists() and f'"play": "{play}", "n": {step},' in log.read_text()

    def write_play(self, steps: list[Json], prefix: str = "", name: str | None = None) -> str:
        """Save steps for the mock, and return the marker that selects them. A child's play is named by its label."""
        steps = copy.deepcopy(steps)
        name = name or secrets.token_hex(4)
        for tool, args in (call for step in steps for call in step.get("calls", [])):
            if tool == "sessions_spawn":
                label = args["label"] = prefix + args["label"]
                args["task"] = f"Work on {label}. {self.write_play(args.pop('steps'), prefix, label)}"
        (self.plays / f"{name}.json").write_text(json.dumps(steps))
        return f"[[play:{name}]]"

    @contextmanager
    def disobeying(self, way: str) -> Iterator[None]:
        """Make the model disobey every message from unstrand, in a way that `plays.DISOBEDIENCE` names."""
        switch = self.plays / "disobey"
        switch.write_text(way)
        try:
            yield
        finally:
            switch.unlink()

    def relayed_results(self, play: str | None, since: float = 0) -> list[str]:
        """The results that unstrand has sent to a session in its own messages."""
        lines = self.heard(play, since).split("\n")
        return [json.loads(line).get("result") for line in lines if line.startswith('{"id":')]

    def say(self, session: str, message: str) -> None:
        """Start a turn, without waiting for it."""
        self.rpc("agent", {"sessionKey": session, "message": message, "idempotencyKey": str(uuid.uuid4())})

    def scenario(
        self, name: str, prefix: str = "", steps: list[Json] | None = None, agent: str | None = None
    ) -> Parent:
        """Play `steps`, or the scenario `name`, in a new session. Returns once its first children are spawned."""
        agent = agent or ("cli" if name in ON_CLI else "main")
        steps = steps or SCENARIOS[name]
        play = f"{prefix}{name}-{secrets.token_hex(2)}"
        session = f"agent:{agent}:{play}"
        self.say(session, f"Begin. {self.write_play(steps, prefix, play)}")

        def children() -> list[str]:
            return [run["runId"] for run in self.runs() if run["requesterSessionKey"] == session]

        def has_spawned() -> bool:
            self.check_not_broken()
            return len(children()) >= len(steps[0]["calls"])

        until(has_spawned, 240, f"the children of {play} to be spawned")
        return Parent(session, play, children())

    def lock_failure(self, since: int = 0) -> str | None:
        """The gateway's report that it failed on its own locks, at or after this position of its log."""
        log = self.gateway.log.read_bytes()[since:].decode(errors="replace") if self.gateway.log.exists() else ""
        return next((failure for failure in LOCK_FAILURES if failure in log), None)

    def check_not_broken(self) -> None:
        if self.lock_failure(self.gateway.log_start) == BROKEN_AGENT:
            raise RuntimeError(f"the gateway broke on its own database; see {self.gateway.log}")

    def wait_answer(self, parent: Parent) -> Json:
        """What `agents_wait` would tell this parent now."""
        return self.tool(parent.session, "agents_wait", {"ids": parent.runs, "timeoutSeconds": 0})

    def surfaces(self) -> Json:
        """What the gateway's tools answer, for each parent's session."""
        runs = self.runs()
        answers = {}
        for session in dict.fromkeys(run["requesterSessionKey"] for run in runs):
            answers[session] = {"subagents": self.tool(session, "subagents", {"action": "list", "recentMinutes": 1440})}
            mine = (run for run in runs if run.get("collect") and run["requesterSessionKey"] == session)
            if ids := [run.get("swarmRunId", run["runId"]) for run in mine]:
                answers[session]["agents_wait"] = self.wait_answer(Parent(session, "", ids))
        return answers


def before_collectors(config: Json) -> Json:
    """Remove the settings that releases before 2026.8 refuse. They have no collectors, so no CLI backend is needed."""
    del config["telemetry"], config["models"]["catalogRefresh"], config["tools"]["swarm"], config["agents"]["entries"]
    del config["agents"]["defaults"]["models"]["mock-cli/scripted"]
    config["plugins"] = {"enabled": False}
    config["models"]["pricing"] = {"enabled": False}
    config["tools"]["allow"] = ["sessions_spawn", "sessions_yield", "sessions_send", "subagents"]
    return config


class RealClaudeLab(Lab):
    """Every agent runs on OpenClaw's `claude-cli` backend: the real `claude` against mock_anthropic.py.

    The real CLI asks the model again after sessions_yield, so a play's next step is spent in the same turn.
    """

    mock_script = "mock_anthropic.py"

    def __init__(self, directory: Path, version: str, installs: Path) -> None:
        super().__init__(directory, version, installs)
        api = {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self.mock_port}", "ANTHROPIC_API_KEY": "dummy"}
        self.env |= api | {
            # OpenClaw removes both from the CLI's environment unless they are listed here.
            "OPENCLAW_LIVE_CLI_BACKEND_PRESERVE_ENV": ",".join(api),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # A CLI in mid-turn outlives a killed gateway. Without retries it ends when the mock does.
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "XDG_RUNTIME_DIR": self.env["TMPDIR"],  # This keeps the CLI's sockets inside the lab.
        }

    def config(self) -> Json:
        config = super().config()
        model = "claude-cli/claude-sonnet-5"
        config["models"] = {"catalogRefresh": {"enabled": False}}
        config["plugins"] = {
            "allow": ["anthropic"],
            "entries": {"anthropic": {"enabled": True}},
            "slots": {"memory": "none"},
        }
        config["agents"]["entries"]["cli"] = {}
        config["agents"]["defaults"] |= {"model": {"primary": model}, "models": {model: {}}}
        return config


class RealCodexLab(Lab):
    """Every agent runs on OpenClaw's Codex harness: the real plugin and the Codex that it brings."""

    def use_codex(self, codex_config: str) -> None:
        """Installs the plugin, and gives the agent `main` this config of Codex. Call it before `up`."""
        cache = self.installs / "codex-plugin/cache"
        self.env |= {"npm_config_offline": "true", "npm_config_cache": str(cache)}
        self.env |= {"LAB_KEY": "dummy", "OPENAI_API_KEY": "dummy"}
        command = self.command("plugins", "install", "@openclaw/codex@2026.9.5")
        subprocess.run(command, env=self.env, cwd=self.dir, check=True)
        home = self.state / "agents/main/agent/codex-home"
        home.mkdir(parents=True)
        (home / "config.toml").write_text(codex_config)

    def config(self) -> Json:
        config = super().config()
        model = "openai/gpt-6-astra"
        config["models"] = {"catalogRefresh": {"enabled": False}}
        config["plugins"] = {
            "allow": ["codex", "openai"],
            "entries": {"codex": {"enabled": True}},
            "slots": {"memory": "none"},
        }
        del config["tools"]["allow"]
        config["agents"]["entries"]["cli"] = {}
        on_codex = {model: {"agentRuntime": {"id": "codex"}}}
        config["agents"]["defaults"] |= {"model": {"primary": model}, "models": on_codex}
        return config
