"""Kills runs that change between the plan and the act. What a model was sent, and the process table, are the proof."""

import os
import pty
import subprocess

import pytest

from processes import until
from rig.claude_code.program import shell as claude_shell
from rig.codex.program import shell as codex_shell
from rig.codex.program import wait
from rig.hermes.program import delegate
from rig.hermes.program import shell as hermes_shell
from rig.steps import SILENT, WAITING, do, done, say

SHELLS = {"codex": codex_shell, "claude_code": claude_shell, "hermes": hermes_shell}


def kill(user, run, meanwhile=lambda: None):
    """Confirms the plan only after `meanwhile` has returned. Gives what the command printed."""
    keyboard, terminal = pty.openpty()
    command = user.command("kill", run)
    options = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=user.env, **options) as process:
        said = ""
        try:
            for line in process.stdout:
                said += line
                if "Go ahead?" in line:
                    meanwhile()
                    os.write(keyboard, b"y\n")
        finally:
            os.close(keyboard)
            os.close(terminal)
    assert process.returncode == 0 and "Go ahead?" in said, said
    return said


def keeps_working(shell):
    return do(shell("echo more"), again=True, sleep=0.5)


def commands(rig):
    return [command for command in rig.processes().values() if command.startswith("sleep 17")]


def assert_commands_end(rig, left=0):
    until(lambda: len(commands(rig)) == left, 30, f"{left} commands to be left")


def assert_comes_to_rest(rig, label):
    """A request can be under way at the kill, and the end of a child or a command wakes a lead for one more."""
    until(lambda: not rig.model.goes_on(label), 30, f"{label} to come to rest")


def wait_until_listed(user, run, state="running"):
    def is_listed():
        return any(row["id"] == run and row["execution"]["state"] == state for row in user.json("list")["runs"])

    until(is_listed, 60, f"{run} to be {state}")


@pytest.fixture
def hooked(claude_code, unstrand):
    user = unstrand.at(claude_code)
    user.run("hooks", "install", "--yes")
    return user


@pytest.mark.parametrize("name", SHELLS)
def test_a_session_is_killed_with_a_child_that_is_newer_than_the_plan(request, unstrand, name):
    rig, shell = request.getfixturevalue(name), SHELLS[name]

    def spawn(label, *steps):
        return delegate(rig.script(label, *steps)) if name == "hermes" else rig.child(label, *steps)

    first = spawn("first", do(shell("sleep 170")), SILENT)
    rig.interactive(do(first), do(spawn("second", keeps_working(shell)), gate="spawn"), SILENT)
    rig.command("sleep 170")
    rig.model.asked("top", 2)

    def spawn_another():
        rig.model.open("spawn")
        rig.model.asked("second", 2)

    kill(unstrand.at(rig), rig.id("top"), spawn_another)
    assert_commands_end(rig)
    assert_comes_to_rest(rig, "second")


def test_a_codex_child_is_killed_with_a_new_command_although_its_parent_has_begun_a_turn(codex, unstrand):
    child = codex.child("child", do(codex_shell("sleep 170"), gate="start"), SILENT)
    codex.interactive(do(child), WAITING, do(wait(), again=True))
    codex.model.asked("child")
    codex.turn_ended("top")

    def get_busy():
        codex.model.open("start")
        codex.command("sleep 170")
        codex.terminal.type("Go on.")
        codex.waits("top")

    said = kill(unstrand.at(codex), codex.id("child"), get_busy)
    assert "add the message to the turn" in said, said
    assert_commands_end(codex)
    codex.model.gets("top", "killed")


def test_a_codex_lead_that_ends_during_the_question_loses_its_child_and_its_command(codex, unstrand):
    leaf = codex.child("leaf", keeps_working(codex_shell))
    in_background = do(codex_shell("sleep 170", yield_time_ms=300))
    lead = codex.child("lead", do(leaf), in_background, done("lead", gate="end"))
    codex.interactive(do(lead), do(wait(), again=True))
    codex.model.asked("lead", 3)
    codex.model.asked("leaf", 2)
    codex.command("sleep 170")

    def end_the_lead():
        codex.model.open("end")
        codex.turn_ended("lead")

    kill(unstrand.at(codex), codex.id("lead"), end_the_lead)
    assert_commands_end(codex)
    assert_comes_to_rest(codex, "leaf")


def test_a_codex_child_that_finishes_during_the_question_needs_no_kill(codex, unstrand):
    codex.interactive(do(codex.child("child", done("child", gate="end"))), do(wait(), again=True))
    codex.model.asked("child")

    def end_the_child():
        codex.model.open("end")
        codex.turn_ended("child")

    assert "it had ended before the kill" in kill(unstrand.at(codex), codex.id("child"), end_the_child)


def test_a_hook_stops_a_claude_lead_with_its_child_and_its_background_command(claude_code, hooked):
    rig = claude_code
    leaf = rig.child("leaf", keeps_working(claude_shell))
    in_background = do(claude_shell("sleep 170", run_in_background=True))
    lead = rig.child("lead", do(leaf), in_background, keeps_working(claude_shell))
    rig.idle_parent(lead, rig.child("sibling", in_background, keeps_working(claude_shell)))
    until(lambda: len(commands(rig)) == 2, 60, "the same command of the lead and of its sibling")
    rig.model.asked("lead", 4)
    rig.model.asked("leaf", 2)
    kill(hooked, rig.id("lead"))
    assert_comes_to_rest(rig, "leaf")
    assert_comes_to_rest(rig, "lead")
    assert_commands_end(rig, left=1)
    rig.model.asked("sibling", len(rig.model.requests("sibling")) + 1)
    hooked.remedy("kill", rig.id("sibling"))
    assert_commands_end(rig)


def test_a_claude_lead_that_waits_for_its_child_is_killed_only_once_nothing_can_wake_it(claude_code, hooked):
    rig = claude_code
    leaf = rig.child("leaf", keeps_working(claude_shell))
    rig.idle_parent(rig.child("lead", do(leaf), say("Waiting."), keeps_working(claude_shell)))
    rig.model.asked("leaf", 2)
    wait_until_listed(hooked, rig.id("lead"), "yielded")
    kill(hooked, rig.id("lead"))
    assert_comes_to_rest(rig, "leaf")
    assert_comes_to_rest(rig, "lead")


def test_a_hermes_one_shot_is_killed_with_its_command(hermes, unstrand):
    hermes.headless(do(hermes_shell("sleep 170")), SILENT)
    hermes.command("sleep 170")
    kill(unstrand.at(hermes), hermes.id("top"))
    assert_commands_end(hermes)
