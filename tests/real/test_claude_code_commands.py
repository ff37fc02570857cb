"""What a person types into the real Claude Code while its sub-agents work."""

import json
import signal
import time

import pytest

from processes import until
from remedy_cases import in_minutes
from rig.claude_code.program import READ, shell
from rig.steps import SILENT, WAITING, do, done, result, say
from watching import Watch


def run_of(user, rig, label):
    return next(run for run in user.json("list", "--usage")["runs"] if run["id"] == rig.id(label))


def entries(rig):
    """Claude Code rewrites an entry in place, so one can be caught empty."""
    texts = [file.read_text() for file in rig.state.glob("sessions/*.json")]
    return [json.loads(text) for text in texts if text.rstrip().endswith("}")]


def switch(rig, command):
    """Types a command that gives the terminal another session."""
    [before] = until(lambda: entries(rig), 30, "the entry")
    rig.terminal.type(command)
    until(lambda: any(it["sessionId"] != before["sessionId"] for it in entries(rig)), 60, "the other session")


def assert_delivered_and_counted(user, rig, label):
    until(lambda: run_of(user, rig, label)["inbox"]["parentHasResult"], 60, "the result to be read")
    assert user.run("show", rig.id(label), "--result").stdout.strip() == result(label)
    assert f"[[as:{label}]]" in user.json("show", rig.id(label))["task"]
    assert user.findings("--at", in_minutes(4)) == []
    output_tokens = sum(request.usage["outputTokens"] for request in rig.model.answers(label))
    assert run_of(user, rig, label)["usage"]["outputTokens"] == output_tokens


@pytest.mark.parametrize("commands", [["/branch"], ["/branch", "/resume TOP"], ["/clear", "/resume TOP"]])
def test_a_child_that_outlives_its_session_keeps_its_result(claude_code, unstrand, commands):
    steps = [do(READ, gate=str(number)) for number in range(len(commands))]
    claude_code.idle_parent(claude_code.child("oak", do(READ), *steps, done("oak")))
    for number, command in enumerate(commands):
        claude_code.model.asked("oak", number + 2)
        switch(claude_code, command.replace("TOP", claude_code.id("top")))
        claude_code.model.open(str(number))
    claude_code.model.finished("oak")
    assert_delivered_and_counted(unstrand.at(claude_code), claude_code, "oak")


def test_a_child_in_a_command_still_runs_after_another_session_is_resumed(claude_code, unstrand):
    claude_code.interactive(say("Hello."), label="old")
    claude_code.model.answered("old")
    claude_code.leave()
    claude_code.idle_parent(claude_code.child("oak", do(shell("sleep 600"))))
    claude_code.command("sleep 600")
    switch(claude_code, f"/resume {claude_code.id('old')}")
    user = unstrand.at(claude_code)
    until(lambda: run_of(user, claude_code, "oak")["execution"]["state"] == "running", 20, "the child to run on")
    assert user.findings("--at", in_minutes(4)) == []

    switch(claude_code, "/clear")
    assert run_of(user, claude_code, "oak")["execution"]["state"] == "running"
    claude_code.terminal.kill()
    assert [finding["code"] for finding in user.findings("--at", in_minutes(4))] == ["ghost"]


def test_clear_raises_no_alert_and_the_child_follows_the_terminal_back(claude_code, unstrand):
    claude_code.idle_parent(claude_code.child("oak", do(shell("sleep 600"))))
    claude_code.command("sleep 600")
    user = unstrand.at(claude_code)

    def parent() -> str:
        return run_of(user, claude_code, "oak")["requesterSessionKey"]

    with Watch(user) as watch:
        watch.expect("summary")
        switch(claude_code, "/clear")
        until(lambda: parent() != claude_code.id("top"), 20, "the child to move")
        switch(claude_code, f"/resume {claude_code.id('top')}")
        until(lambda: parent() == claude_code.id("top"), 20, "the child to move back")
        killed_at = time.time()
        claude_code.terminal.kill()
        assert watch.expect("opened", "oak")["arrived"] > killed_at


def test_a_child_still_runs_after_its_cleared_session_is_resumed_in_a_second_terminal(claude_code, unstrand):
    claude_code.idle_parent(claude_code.child("oak", do(shell("sleep 600"))))
    claude_code.command("sleep 600")
    switch(claude_code, "/clear")
    claude_code.resume("top", claude_code.script("again", say("Hello.")))
    assert run_of(unstrand.at(claude_code), claude_code, "oak")["execution"]["state"] == "running"


def test_an_exit_in_another_terminal_does_not_hide_a_child_that_was_cut_off(claude_code, unstrand):
    claude_code.headless(say("Hello."), label="old").wait(60)
    claude_code.idle_parent(claude_code.child("oak", do(shell("sleep 600"))))
    claude_code.command("sleep 600")
    switch(claude_code, f"/resume {claude_code.id('old')}")
    claude_code.terminal.kill(signal.SIGHUP)
    other = claude_code.interactive(say("Hello."), label="other")
    claude_code.model.answered("other")
    other.leave("/exit")
    assert [finding["code"] for finding in unstrand.at(claude_code).findings("--at", in_minutes(4))] == ["ghost"]


def test_a_child_still_runs_after_its_session_has_moved_to_the_background(claude_code, unstrand):
    claude_code.idle_parent(claude_code.child("oak", do(READ), SILENT, SILENT))
    claude_code.model.asked("oak", 2)
    claude_code.terminal.press("Left")
    claude_code.model.asked("oak", 3)
    user = unstrand.at(claude_code)
    until(lambda: run_of(user, claude_code, "oak")["execution"]["state"] == "running", 20, "the child to run on")
    assert user.json("kill", claude_code.id("oak"), "--dry-run")["plans"][0]["steps"]
    assert [finding["code"] for finding in user.findings("--at", in_minutes(40))] == ["silent"]


def test_a_session_with_no_prompt_has_no_unknown_cost(claude_code, unstrand):
    claude_code.open_terminal()
    user = unstrand.at(claude_code)
    until(lambda: entries(claude_code) and user.json("list")["sessions"], 60, "the session")
    assert "cannot be read" not in user.run("report").stdout


def test_a_lead_that_ctrl_c_has_stopped_stays_killed(claude_code, unstrand):
    worker = claude_code.child("worker", do(shell("sleep 600")))
    claude_code.idle_parent(claude_code.child("lead", do(worker), WAITING))
    claude_code.command("sleep 600")
    user = unstrand.at(claude_code)
    until(lambda: run_of(user, claude_code, "lead")["execution"]["state"] == "yielded", 60, "the lead to wait")
    claude_code.terminal.press("C-c")
    claude_code.terminal.shows("agents stopped")
    claude_code.terminal.type("Go on.")
    claude_code.model.gets("top", "Go on.")
    until(lambda: run_of(user, claude_code, "worker")["inbox"]["parentHasResult"] is not None, 60, "the notice")
    assert run_of(user, claude_code, "lead")["execution"]["outcome"] == "killed"
    assert user.findings("--at", in_minutes(5)) == []


def test_a_suspended_program_is_named_as_the_cause_of_silence(claude_code, unstrand):
    process = claude_code.headless(do(claude_code.child("oak", SILENT)), WAITING)
    claude_code.model.asked("oak")
    user = unstrand.at(claude_code)
    until(lambda: user.findings("--at", in_minutes(40)), 60, "the silent child")
    process.send_signal(signal.SIGSTOP)
    until(lambda: any("`fg`" in it["summary"] for it in user.findings("--at", in_minutes(40))), 20, "the cause")
