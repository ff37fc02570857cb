"""Public bug reports of Codex and Claude Code, played on the real programs.

The right values are model-labelled.
"""

import json
import time

from processes import until
from rig.claude_code import api
from rig.claude_code.program import READ
from rig.codex.program import V1, encrypted, shell, v2, wait
from rig.steps import SILENT, WAITING, do, done, fail, result, say


def findings_after(minutes, user):
    return user.findings("--at", int((time.time() + 60 * minutes) * 1000))


def only_finding_after(minutes, user):
    [finding] = until(lambda: findings_after(minutes, user), 20, "a finding")
    return finding


def await_last_reply(claude_code):
    """Waits until the reply that follows the session's play is on disk, a moment after the model gave it."""
    pattern = f"projects/*/{claude_code.id('top')}.jsonl"
    until(lambda: any(b'"Noted."' in path.read_bytes() for path in claude_code.state.glob(pattern)), 30, "the reply")


def await_waits(codex, label, count=1):
    """Waits until that thread's rollout holds this many calls of `wait_agent`."""

    def waits():
        whole_lines = codex.rollout(label).read_text().split("\n")[:-1]
        return sum(json.loads(line)["payload"].get("name") == "wait_agent" for line in whole_lines)

    until(lambda: waits() >= count, 60, f"wait {count} of {label}")


def test_a_child_that_completes_without_a_word_has_no_answer(claude_code, unstrand):
    """anthropics/claude-code 86471: the notice says that a background child completed, and holds no result."""
    claude_code.idle_parent(claude_code.child("wordless", do(READ), say("", again=True)))
    claude_code.model.gets("top", "<status>completed")
    await_last_reply(claude_code)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["verdict"], finding["label"]) == ("no-answer", "suspect", "wordless")
    assert "without an answer" in finding["summary"]


def test_children_that_each_hit_the_rate_limit_are_one_finding(claude_code, unstrand):
    """anthropics/claude-code 26782: the session's own requests work, and those of each child are refused."""
    claude_code.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
    spawns = [do(claude_code.child(f"try{number}", fail(429))) for number in range(3)]
    claude_code.interactive(*[step for spawn in spawns for step in (spawn, WAITING)])
    claude_code.model.gets("top", '"try2" failed')
    await_last_reply(claude_code)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["verdict"]) == ("failing-again", "suspect")
    assert "3 children" in finding["summary"]
    assert "429" in finding["summary"]


def test_refused_spawns_that_the_parent_corrects_are_no_fault(codex, unstrand):
    """openai/codex 39445: two spawns are refused for their arguments, and the third starts the only child."""
    tool, arguments = codex.child("explorer", done("explorer", sleep=1))
    refused = [do((tool, arguments | {field: "missing"})) for field in ("reasoning_effort", "model")]
    codex.headless(*refused, do((tool, arguments)), do(wait())).wait(60)
    assert codex.model.requests("explorer")[0].at > codex.model.requests("top")[2].at
    assert codex.model.has("top", result("explorer"))
    user = unstrand.at(codex)
    assert findings_after(20, user) == []
    assert [run["id"] for run in user.json("list")["runs"]] == [codex.id("explorer")]


def test_a_stuck_grandchild_is_blamed_and_its_waiting_ancestors_are_not(codex, unstrand):
    """openai/codex 30400: an agent two levels down stops making progress, and nobody notices for hours."""
    leaf = codex.child("leaf", do(shell("echo read")), SILENT)
    codex.interactive(do(codex.child("lead", do(leaf), do(wait(), again=True))), do(wait(), again=True))
    codex.model.asked("leaf", 2)
    await_waits(codex, "top")
    await_waits(codex, "lead")
    user = unstrand.at(codex)
    assert findings_after(2, user) == []
    finding = only_finding_after(20, user)
    assert (finding["code"], finding["verdict"], finding["id"]) == ("silent", "suspect", codex.id("leaf"))
    assert "waiting for the model" in finding["summary"]


def test_a_resumed_parent_is_blocked_by_the_child_that_was_not_resumed(codex, unstrand):
    """openai/codex 34043: a session is quit and resumed, and waits for a child that no longer runs."""
    codex.interactive(do(codex.child("paused", SILENT)), do(wait(), again=True), options=("--no-daemon",))
    codex.model.asked("paused")
    await_waits(codex, "top")
    codex.terminal.press("Escape")
    until(lambda: '"turn_aborted"' in codex.rollout("top").read_text(), 30, "the turn to stop")
    codex.terminal.leave()
    codex.open_terminal("resume", "--no-daemon", codex.id("top"), "Go on.")
    await_waits(codex, "top", 2)
    finding = only_finding_after(5, unstrand.at(codex))
    assert (finding["code"], finding["verdict"], finding["id"]) == ("ghost", "stranded", codex.id("paused"))
    assert "cut off" in finding["summary"]
    assert finding["blocks"] == [codex.id("top")]


def test_an_answer_that_the_token_limit_splits_is_cut_off(claude_code, unstrand, monkeypatch):
    """anthropics/claude-code 81838: a long answer takes two messages, and the parent gets only the second."""
    answer = api.answer
    monkeypatch.setattr(api, "answer", lambda body, step: answer(body, step) | step.get("message", {}))
    first_half = say("The first half, ", message={"stop_reason": "max_tokens"})
    claude_code.idle_parent(claude_code.child("split", do(READ), first_half, say("and the second half.", sleep=1)))
    claude_code.model.gets("top", "and the second half.")
    assert not claude_code.model.has("top", "The first half")
    await_last_reply(claude_code)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["verdict"], finding["label"]) == ("no-answer", "suspect", "split")
    assert "token limit" in finding["summary"]


def test_spawns_that_are_all_refused_are_counted_with_their_error(codex, unstrand):
    """openai/codex 37037: each spawn has both a message and an empty list of items, so no child ever starts."""
    codex.configure(V1)
    codex.headless(*[do(codex.v1_child("never", done("never"), items=[]))] * 4, say("I cannot start it.")).wait(60)
    assert not codex.model.requests("never")
    finding = only_finding_after(5, unstrand.at(codex))
    assert (finding["code"], finding["verdict"], finding["id"]) == ("failing-again", "suspect", codex.id("top"))
    assert "4 times" in finding["summary"]
    assert "either message or items" in finding["summary"]


def test_a_root_is_blocked_by_the_grandchild_that_answers_an_idle_lead(codex, unstrand):
    """openai/codex 32203: the root gives a grandchild more work, and the result goes to the agent between them."""
    leaf = codex.child("leaf", say("First answer."), done("leaf"))
    lead = codex.child("lead", do(leaf), do(wait()), done("lead"))
    follow_up = v2("followup_task", target="/root/lead/leaf", message=encrypted("More."))
    codex.interactive(do(lead), do(wait()), do(follow_up), do(wait(), again=True))
    codex.model.finished("leaf")
    codex.turn_ended("leaf", 2)
    await_waits(codex, "top", 2)
    finding = only_finding_after(20, unstrand.at(codex))
    assert not codex.model.has("top", result("leaf"))
    assert (finding["code"], finding["verdict"], finding["id"]) == ("parent-not-run", "stranded", codex.id("leaf"))
    assert finding["blocks"] == [codex.id("top")]
