"""The sub-agents that the real Codex and Claude Code start by themselves, under OpenClaw and under the engine."""

import shutil

import pytest

from lab import RealClaudeLab, RealCodexLab
from processes import until
from rig.claude_code.program import shell as claude_shell
from rig.codex.program import shell, wait
from rig.steps import WAITING, do, done, result, say

SESSION = "agent:main:host"


@pytest.fixture
def new_lab(installs, tmp_path):
    """`new_lab(KIND, VERSION)` gives a gateway that has not started yet."""
    labs = []

    def make(kind, version):
        labs.append(kind(tmp_path, version, installs))
        return labs[-1]

    yield make
    for lab in labs:
        lab.down()
        shutil.rmtree(lab.state / "npm", ignore_errors=True)


def rows(user, label):
    return [run for run in user.json("list", "--usage")["runs"] if run["label"] == label]


def open_command(user, label):
    return any(run["activity"] and run["activity"]["detail"] == "sleep 600" for run in rows(user, label))


def output_tokens(rig, *labels):
    return sum(request.usage["outputTokens"] for label in labels for request in rig.model.answers(label))


def reported_output_tokens(user):
    return user.json("report")["usage"]["outputTokens"]


def test_under_openclaw_a_child_of_codex_is_watched_and_its_result_is_given(codex, unstrand, new_lab):
    lab = new_lab(RealCodexLab, "2026.9.6")
    lab.use_codex(f'openai_base_url = "{codex.model.url}/v1"\n' + (codex.state / "config.toml").read_text())
    lab.up()
    slow = codex.child("birch", do(shell("sleep 600", yield_time_ms=20_000)), done("birch", gate="go"))
    quick = codex.child("alder", done("alder", gate="waits"))
    lab.say(SESSION, codex.script("top", do(quick, slow), do(wait()), WAITING))
    user = unstrand.on(lab)
    until(lambda: open_command(user, "/root/birch"), 240, "the child's command")
    [birch] = rows(user, "/root/birch")
    assert (birch["runtime"], birch["requesterSessionKey"]) == ("codex", SESSION)
    assert user.findings() == []

    codex.model.answered("top", 2)
    codex.model.open("waits")
    # This release fails to hand over a result that comes after its parent's turn.
    until(lambda: user.json("list")["sessions"][0]["state"] == "idle", 120, "the parent's turn to end")
    codex.model.open("go")
    until(lambda: rows(user, "/root/birch")[0]["inbox"]["lastError"], 120, "a failed attempt")
    [finding] = user.findings("--at", int(codex.model.log[-1].at * 1000) + 300_000)
    assert (finding["code"], finding["id"]) == ("parent-not-run", birch["id"])
    assert rows(user, "/root/alder")[0]["inbox"]["parentHasResult"]
    assert reported_output_tokens(user) == output_tokens(codex, "top", "alder", "birch")

    user.remedy("redeliver", birch["id"])
    codex.model.gets("top", result("birch"))
    assert rows(user, "/root/birch")[0]["inbox"]["parentHasResult"]


def check_child_of_claude(user, rig):
    """The child is listed once while it is in a command, and takes no order."""
    until(lambda: open_command(user, "leaf"), 240, "the child's command")
    [leaf] = rows(user, "leaf")
    assert (leaf["id"], leaf["runtime"]) == (rig.id("leaf"), "claude-code")
    assert "by itself" in user.run("kill", leaf["id"], "--yes", status=1).stderr
    return leaf


def test_under_the_engine_a_child_of_claude_code_is_listed_and_counted_once(claude_code, unstrand):
    user = unstrand.at(claude_code)
    config = unstrand.home / "config/unstrand/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text('version = 1\n[engine.claude]\nallow = ["Agent", "Bash(sleep *)"]\n')
    child = claude_code.child("leaf", do(claude_shell("sleep 600")), done("leaf"), run_in_background=False)
    task = claude_code.script("top", do(child), say("All done."))
    run = user.run("spawn", "--task", task, "--label", "owner").stdout.strip()
    assert check_child_of_claude(user, claude_code)["parent"] == run

    claude_code.kill(claude_code.command("sleep 600"))
    user.run("wait", run)
    [owner], [leaf] = rows(user, "owner"), rows(user, "leaf")
    assert (leaf["inbox"]["parentHasResult"], user.findings()) == (True, [])
    assert owner["usage"]["outputTokens"] == output_tokens(claude_code, "top")
    [transcript] = claude_code.state.glob(f"projects/*/{run}.jsonl")
    billed = float(transcript.read_text().rsplit('"totalCostUSD":', 1)[1].split(",")[0])
    assert owner["usage"]["costUsd"] + leaf["usage"]["costUsd"] == pytest.approx(billed, rel=0.01)


def test_under_openclaw_a_child_of_claude_code_is_listed_and_counted_once(claude_code, unstrand, new_lab):
    lab = new_lab(RealClaudeLab, "2026.9.2")
    lab.env["ANTHROPIC_BASE_URL"] = claude_code.model.url
    config = lab.config()
    del config["tools"]["allow"]
    lab.config = lambda: config
    lab.up()
    child = claude_code.child("leaf", do(claude_shell("sleep 600", timeout=15_000)), done("leaf", gate="go"))
    # OpenClaw stores the id of a chat's session only after the first turn.
    lab.say(SESSION, claude_code.script("top", say(), do(child), WAITING))
    lab.say(SESSION, "Go on.")
    user = unstrand.on(lab)
    user.flags += ["--state-dir", str(lab.home / ".claude")]
    until(lambda: claude_code.model.requests("leaf"), 240, "the child")
    leaf = check_child_of_claude(user, claude_code)
    assert (leaf["source"], leaf["requesterSessionKey"]) == (str(lab.state), SESSION)

    claude_code.model.open("go")
    claude_code.model.gets("top", result("leaf"))
    until(lambda: reported_output_tokens(user) == output_tokens(claude_code, "top", "leaf"), 30, "the right sum")
