"""The engine with programs that we did not write: the Claude Code CLI as child and parent, and Python's MCP client."""

import asyncio
import json
import re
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

    def claude(self, *args: str) -> str:
        """Runs Claude Code as the user would, and returns what it printed."""
        env = self.unstrand.env | {"PATH": f"{self.unstrand.binary.parent}:{self.unstrand.env['PATH']}"}
        command = ["claude", *args]
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def claude_as_parent(self, *steps: dict, command: tuple[str, ...] = ()) -> list[str]:
        """Plays the steps in an outside parent, and returns the tool results that its model was given."""
        self.claude("mcp", "add", "unstrand", "--", "unstrand", "mcp", "--", *command)
        task = self.play("parent", *steps, {"say": "finished"})
        assert self.claude("-p", task, "--tools", "", "--allowedTools", "mcp__unstrand__*") == "finished"
        return [request["in"] for request in self.requests("parent")[1:]]

    def allow(self, *rules: str) -> None:
        config = self.unstrand.home / "config/unstrand/config.toml"
        config.parent.mkdir(parents=True)
        config.write_text(f"version = 1\n[engine.claude]\nallow = {json.dumps(rules)}\n")

    def folders_with(self, text: str) -> set[str]:
        files = (self.unstrand.home / "state").rglob("*")
        return {file.parent.name for file in files if file.is_file() and text.encode() in file.read_bytes()}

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


def test_a_refused_key_fails_the_run_with_its_cause_and_the_key_is_kept_only_for_a_retry(swarm):
    failed = swarm.collect(swarm.play("refused", {"fail": 401}))
    assert failed["status"] == "failed" and "api_error" in failed["error"]
    assert len(swarm.requests("refused")) <= 4
    assert swarm.folders_with("dummy-key") == {"environments"}


def test_a_child_has_only_the_permissions_that_were_configured(swarm, tmp_path):
    swarm.allow("Bash(touch allowed)")
    calls = [["Bash", {"command": f"touch {name}"}] for name in ("allowed", "refused")]
    assert swarm.collect(swarm.play("p", {"calls": calls}, {"say": "tried"}))["result"] == "tried"
    assert (tmp_path / "allowed").exists() and not (tmp_path / "refused").exists()


def test_claude_code_as_the_parent_runs_a_swarm_after_the_manuals_one_line(swarm):
    manual = (Path(__file__).parents[2] / "docs/engine.md").read_text()
    swarm.claude(*next(line for line in manual.splitlines() if line.startswith("$ claude")).split()[2:])
    spawn = ["sessions_spawn", {"task": swarm.play("child", {"say": "gamma"}), "collect": True}]
    wait = ["agents_wait", {"ids": "$RUNS", "timeoutSeconds": 120}]
    task = swarm.play("parent", {"calls": [spawn]}, {"calls": [wait]}, {"say": "collected"})
    assert swarm.claude("-p", task, "--tools", "", "--allowedTools", "mcp__unstrand__*") == "collected"
    assert '"result":"gamma"' in swarm.requests("parent")[-1]["in"]


def test_a_burst_of_rate_limits_does_not_fail_a_run(swarm):
    swarm.unstrand.run("spawn", "--group", "g", "--claude", "--task", swarm.play("limited", {"fail": 429}))
    until(lambda: len(swarm.requests("limited")) >= 4, 120, "four refused requests")
    swarm.play("limited", {"say": "gamma"})
    assert swarm.unstrand.run("wait", "--group", "g").stdout == "gamma\n"


LOGINS = {
    "oauth token": ({"CLAUDE_CODE_OAUTH_TOKEN": "dummy-secret"}, {}),
    "auth token": ({"ANTHROPIC_AUTH_TOKEN": "dummy-secret"}, {}),
    "key helper": ({}, {"apiKeyHelper": "echo dummy-secret"}),
    "env in the settings": ({}, {"env": {"ANTHROPIC_API_KEY": "dummy-secret"}}),
}


@pytest.mark.parametrize("login", LOGINS)
def test_a_login_works_for_a_child_and_a_grandchild_and_is_not_stored(swarm, login):
    variables, settings = LOGINS[login]
    del swarm.unstrand.env["ANTHROPIC_API_KEY"]
    swarm.unstrand.env |= variables
    (swarm.unstrand.home / ".claude").mkdir()
    (swarm.unstrand.home / ".claude/settings.json").write_text(json.dumps(settings))
    spawn = ["sessions_spawn", {"task": swarm.play("leaf", {"say": "leaf is clear"}), "collect": True}]
    wait = ["agents_wait", {"ids": "$RUNS", "timeoutSeconds": 120}]
    done = swarm.collect(swarm.play("lead", {"calls": [spawn]}, {"calls": [wait]}, {"say": "collected"}))
    assert done["result"] == "collected", done
    assert '"result":"leaf is clear"' in swarm.requests("lead")[-1]["in"]
    assert not swarm.folders_with("dummy-secret")
    assert not list(swarm.unstrand.home.rglob("environments/*"))


def test_a_token_that_an_outside_claude_hides_is_named_in_the_childs_error(swarm):
    del swarm.unstrand.env["ANTHROPIC_API_KEY"]
    swarm.unstrand.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-secret"
    spawn = ["sessions_spawn", {"task": swarm.play("child", {"say": "gamma"}), "collect": True}]
    wait = ["agents_wait", {"ids": "$RUNS", "timeoutSeconds": 120}]
    _, waited = swarm.claude_as_parent({"calls": [spawn]}, {"calls": [wait]})
    assert "Not logged in" in waited and "-e CLAUDE_CODE_OAUTH_TOKEN" in waited


def test_a_claude_parent_gets_long_results_whole_after_a_long_wait(swarm):
    swarm.unstrand.env["CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"] = "6000"
    child = "read letter count pause; sleep $pause; head -c $count /dev/zero | tr '\\0' $letter"
    read_inbox = {"calls": [["sessions_yield", {"timeoutSeconds": 120}]]}
    replies = swarm.claude_as_parent(
        {"calls": [["sessions_spawn", {"task": "q 480000 10", "collect": True}]]},
        {"calls": [["agents_wait", {"ids": "$RUNS", "timeoutSeconds": 120}]]},
        {"calls": [["sessions_spawn", {"task": f"z {1 << 20} 0"}]]},
        *[read_inbox] * 3,
        command=("sh", "-c", child),
    )
    results = re.findall(r'"result":"(\w*)"', "".join(replies))
    assert [len(result) for result in results] == [480_000, 400_000, 400_000, 248_576]
    assert swarm.call("sessions_yield", timeoutSeconds=0)["inbox"] == []


def test_the_list_shows_a_childs_open_tool_loop_tokens_and_cost_while_it_runs(swarm):
    swarm.allow("Bash(sh poll.sh)")
    Path("poll.sh").write_text("echo again | tee -a calls; [ $(wc -l < calls) -lt 11 ] || sleep 100")
    task = swarm.play("loop", *[{"calls": [["Bash", {"command": "sh poll.sh"}]]}] * 11)
    run = swarm.unstrand.run("spawn", "--task", task).stdout.strip()

    def listed() -> dict:
        return swarm.unstrand.json("list", "--usage")["runs"][0]

    until(lambda: listed()["activity"]["toolCalls"] == 11 and listed()["usage"]["costUsd"], 120, "the last call")
    running = listed()
    assert (running["activity"]["doing"], running["activity"]["tool"]) == ("tool", "Bash")
    assert (running["usage"]["inputTokens"], running["usage"]["outputTokens"]) == (11 * 900, 11 * 25)
    assert [finding["code"] for finding in swarm.unstrand.json("audit")["findings"]] == ["looping"]
    assert swarm.unstrand.run("logs", run).stdout.count("sh poll.sh") == 11

    swarm.unstrand.run("kill", run, "--yes")
    assert listed()["usage"]["inputTokens"] == 11 * 900 and listed()["usage"]["costUsd"] > 0


def test_a_failed_child_is_retried_and_a_running_one_is_steered(swarm):
    swarm.allow("Bash(sh gate.sh)")
    Path("gate.sh").write_text("touch waiting; until [ -e go ]; do sleep 0.1; done; sleep 1")
    run = swarm.unstrand.run("spawn", "--task", swarm.play("child", {"fail": 401})).stdout.strip()
    swarm.unstrand.run("wait", run, status=1)

    swarm.play("child", {"calls": [["Bash", {"command": "sh gate.sh"}]]}, {"say": "not steered"})
    swarm.unstrand.run("retry", run, "--yes")
    until(Path("waiting").exists, 120, "the tool call")
    swarm.unstrand.run("send", run, "[[say:steered]]", "--yes")
    Path("go").touch()
    assert swarm.unstrand.run("wait", run).stdout == "steered\n"
    turns = swarm.unstrand.home / "state/unstrand/swarm/turns"
    assert len(list(turns.iterdir())) == 2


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


def test_a_child_is_not_listed_again_as_a_session_of_claude_code(swarm):
    swarm.collect(swarm.play("once", {"say": "done"}))
    assert len(swarm.unstrand.json("list", "--runtime", "claude-code")["sessions"]) == 1
    listed = swarm.unstrand.json("list")
    assert "claude-code" in [source["kind"] for source in listed["sources"]]
    assert (len(listed["runs"]), listed["sessions"]) == (1, [])
