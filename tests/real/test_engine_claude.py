"""The engine with programs that we did not write: the Claude Code CLI as child and parent, and Python's MCP client."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import mcp
import pytest

from processes import free_port, listening, until

WORD = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}


class Swarm:
    """The engine, whose `claude` children talk to a scripted model."""

    def __init__(self, unstrand, plays: Path):
        self.unstrand = unstrand
        self.plays = plays

    def play(self, name: str, *steps: dict) -> str:
        """Gives the task that selects these steps."""
        (self.plays / f"{name}.json").write_text(json.dumps(steps))
        return f"[[play:{name}]]"

    def requests(self, play: str) -> list[dict]:
        log = self.plays / "requests.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [request for request in map(json.loads, lines) if request["play"] == play]

    def call(self, tool: str, **arguments) -> dict:
        return json.loads(self.unstrand.run("call", tool, json.dumps(arguments)).stdout)

    def collect(self, task: str, **options) -> dict:
        run = self.call("sessions_spawn", task=task, collect=True, **options)["runId"]
        (completion,) = self.call("agents_wait", ids=[run], timeoutSeconds=120)["completed"]
        return completion

    def inbox(self) -> list[dict]:
        return self.call("sessions_yield", timeoutSeconds=180)["inbox"]


@pytest.fixture
def swarm(unstrand, installs, tmp_path, monkeypatch):
    port = free_port()
    plays = tmp_path / "plays"
    plays.mkdir()
    monkeypatch.chdir(tmp_path)
    unstrand.env |= {
        "PATH": f"{installs}/node/bin:{installs}/claude-code/node_modules/.bin:{unstrand.env['PATH']}",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}",
        "ANTHROPIC_API_KEY": "dummy-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "TMPDIR": str(unstrand.home),
        "XDG_RUNTIME_DIR": str(unstrand.home),
    }
    with subprocess.Popen(
        [sys.executable, Path(__file__).parents[1] / "lab/mock_anthropic.py", str(port), plays]
    ) as model:
        try:
            until(lambda: listening(port), 60, "the model")
            yield Swarm(unstrand, plays)
            for run in json.loads(unstrand.run("call", "subagents").stdout)["active"]:
                unstrand.run("kill", run["runId"], "--yes")
        finally:
            model.kill()


def offered_tools(request: dict) -> set[str]:
    return {tool.removeprefix("mcp__unstrand__") for tool in request["tools"]}


def test_arm_a_answers_with_only_our_tools_and_the_task_stays_data(swarm, tmp_path):
    (tmp_path / "private.txt").write_text("do-not-send")
    task = f"/usage @private.txt {swarm.play('a', {'say': 'gamma'})}"
    done = swarm.collect(task, groupId="g", label="arm", model="haiku", lightContext=True)
    assert (done["status"], done["result"], done["usage"]["inputTokens"]) == ("done", "gamma", 900)
    (request,) = swarm.requests("a")
    assert offered_tools(request) == {"sessions_spawn", "agents_wait", "subagents", "sessions_send"}
    assert task in request["in"] and "do-not-send" not in request["in"]


def test_arm_b_is_offered_structured_output_and_corrects_a_bad_value(swarm):
    bad, good = ({"calls": [["structured_output", {"result": {"word": word}}]]} for word in (5, "delta"))
    schema = {"$defs": {"answer": WORD}, "$ref": "#/$defs/answer"}
    done = swarm.collect(swarm.play("b", bad, good), outputSchema=schema)
    assert (done["status"], done["structured"]) == ("done", {"word": "delta"})
    first, second = swarm.requests("b")
    assert "structured_output" in offered_tools(first) and "/word" in second["in"]


def test_arm_b_may_answer_in_plain_json(swarm):
    done = swarm.collect(swarm.play("b", {"say": '{"word": "delta"}'}), outputSchema=WORD)
    assert (done["status"], done["structured"]) == ("done", {"word": "delta"})


@pytest.mark.parametrize(
    "step",
    [
        {"calls": [["sessions_yield", {"message": "zeta"}]]},
        {"say": "zeta", "calls": [["mcp__unstrand__sessions_yield", {}]]},
    ],
)
def test_arm_c_yields_anyway_and_is_admitted_with_what_it_said(swarm, step):
    done = swarm.collect(swarm.play("c", step))
    assert (done["status"], done["result"]) == ("done", "zeta")
    assert swarm.unstrand.json("list")["runs"][0]["surfaces"] == {"list": "done", "task": "succeeded", "wait": "done"}


def test_a_valid_structured_output_beside_a_yield_is_not_lost(swarm):
    calls = [["sessions_yield", {"message": "done"}], ["structured_output", {"result": {"word": "delta"}}]]
    done = swarm.collect(swarm.play("race", {"calls": calls}), outputSchema=WORD)
    assert (done["status"], done["structured"]) == ("done", {"word": "delta"})


def test_a_nested_lead_yields_and_is_woken_with_its_leaves_results(swarm):
    leaves = [
        ["sessions_spawn", {"task": swarm.play(name, {"say": f"{name} is clear"})}] for name in ("north", "south")
    ]
    lead = swarm.play("lead", {"calls": [*leaves, ["sessions_yield", {}]]}, {"say": "both are clear"})
    swarm.call("sessions_spawn", task=lead)
    assert [event["result"] for event in swarm.inbox()] == ["both are clear"]
    _, woken = swarm.requests("lead")
    assert "north is clear" in woken["in"] and "south is clear" in woken["in"]


def test_a_streaming_parent_is_steered_within_its_turn(swarm):
    spawn = ["sessions_spawn", {"task": swarm.play("leaf", {"say": "leaf is clear"})}]
    # The lead blocks in this tool call until the leaf has finished.
    ask = ["sessions_send", {"label": "slow", "message": "m", "timeoutSeconds": 120}]
    swarm.unstrand.run(
        *("call", "sessions_spawn", json.dumps({"task": "t", "label": "slow", "expectsCompletionMessage": False})),
        *("--", "sh", "-c", "until [ -e go ]; do sleep 0.1; done; sleep 1"),
    )
    lead = swarm.call("sessions_spawn", task=swarm.play("lead", {"calls": [spawn, ask]}, {"say": "heard"}))["runId"]

    def leaf_is_done() -> bool:
        return any(
            run["parent"] == lead and run["surfaces"]["list"] == "done" for run in swarm.unstrand.json("list")["runs"]
        )

    until(leaf_is_done, 120, "the leaf's end")
    Path("go").touch()
    assert [event["result"] for event in swarm.inbox()] == ["heard"]
    _, steered = swarm.requests("lead")
    assert "leaf is clear" in steered["in"]
    turns = swarm.unstrand.home / "state/unstrand/swarm/turns"
    assert [file.name for file in turns.glob(f"{lead}.*")] == [f"{lead}.1"]


def test_a_refused_key_fails_the_run_with_its_cause_and_the_key_is_not_stored(swarm):
    failed = swarm.collect(swarm.play("refused", {"fail": 401}))
    assert failed["status"] == "failed" and "api_error" in failed["error"]
    assert len(swarm.requests("refused")) <= 4
    stored = (swarm.unstrand.home / "state").rglob("*")
    assert not any(b"dummy-key" in file.read_bytes() for file in stored if file.is_file())


def test_a_child_has_only_the_permissions_that_were_configured(swarm, tmp_path):
    config = swarm.unstrand.home / "config/unstrand/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text('version = 1\n[engine.claude]\nallow = ["Bash(touch allowed)"]\n')
    calls = [["Bash", {"command": f"touch {name}"}] for name in ("allowed", "refused")]
    assert swarm.collect(swarm.play("p", {"calls": calls}, {"say": "tried"}))["result"] == "tried"
    assert (tmp_path / "allowed").exists() and not (tmp_path / "refused").exists()


def test_claude_code_as_the_parent_runs_a_swarm_after_the_manuals_one_line(swarm):
    def claude(*args: str) -> str:
        env = swarm.unstrand.env | {"PATH": f"{swarm.unstrand.binary.parent}:{swarm.unstrand.env['PATH']}"}
        done = subprocess.run(args, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=180)
        assert done.returncode == 0, done
        return done.stdout

    manual = (Path(__file__).parents[2] / "docs/engine.md").read_text()
    claude(*next(line for line in manual.splitlines() if line.startswith("$ claude")).split()[1:])
    spawn = ["sessions_spawn", {"task": swarm.play("child", {"say": "gamma"}), "collect": True}]
    wait = ["agents_wait", {"ids": "$RUNS", "timeoutSeconds": 120}]
    task = swarm.play("parent", {"calls": [spawn]}, {"calls": [wait]}, {"say": "collected"})
    assert claude("claude", "-p", task, "--tools", "", "--allowedTools", "mcp__unstrand__*").strip() == "collected"
    assert '"result":"gamma"' in swarm.requests("parent")[-1]["in"]


def test_the_python_client_runs_a_swarm_and_finds_it_again(unstrand):
    server = mcp.StdioServerParameters(
        command=str(unstrand.binary), args=["mcp", "--session", "s", "--", "tr", "a-z", "A-Z"], env=unstrand.env
    )

    async def calls(*wanted: tuple[str, dict]) -> list:
        async with mcp.Client(server) as client:
            assert "sessions_spawn" in {tool.name for tool in (await client.list_tools()).tools}
            return [await client.call_tool(*call) for call in wanted]

    spawns = [("sessions_spawn", {"task": word, "collect": word != "c"}) for word in "abc"]
    *spawned, refused = asyncio.run(calls(*spawns, ("sessions_spawn", {"task": 1})))
    assert refused.is_error and "task" in refused.content[0].text

    waits = [("agents_wait", {"ids": [reply.structured_content["runId"]]}) for reply in spawned[:2]]
    a, b, c, empty = asyncio.run(calls(*waits, ("sessions_yield", {}), ("sessions_yield", {"timeoutSeconds": 0})))
    assert [reply.structured_content["completed"][0]["result"] for reply in (a, b)] == ["A", "B"]
    assert [event["result"] for event in c.structured_content["inbox"]] == ["C"]
    assert empty.structured_content["inbox"] == []
