"""Watches and acts on the real Claude Code. Each remedy is proven by what the model was sent."""

import json
import signal

from processes import start_time, until
from remedy_cases import in_minutes
from rig.claude_code.homes import HANG
from rig.claude_code.program import shell
from rig.steps import WAITING, do, result, say


def run_of(user, rig, label):
    return next((run for run in user.json("list")["runs"] if run["id"] == rig.id(label)), None)


def codes(user, *args):
    return {finding["label"]: finding["code"] for finding in user.findings(*args)}


def expect_codes(user, expected):
    until(lambda: codes(user) == expected, 20, f"the findings {expected}")


def test_a_running_child_shows_its_open_tool_and_a_kill_ends_only_its_command(claude_code, unstrand):
    claude_code.play("hung-command", until="working")
    user = unstrand.at(claude_code)
    activity = until(lambda: (it := run_of(user, claude_code, "hung")["activity"])["tool"] and it, 20, "the tool")
    assert "sleep 601" in json.dumps(activity)
    assert codes(user) == {}
    user.run("send", claude_code.id("hung"), "Hurry.", "--yes", status=1)

    user.remedy("kill", claude_code.id("hung"))
    claude_code.model.gets("top", result("hung"))
    assert "sleep 602" in claude_code.processes().values()


def test_a_lost_result_is_given_whole_and_once_to_a_dead_session_that_cannot_act(claude_code, unstrand):
    answer = f"{result('long')}\n" + "A line with a < b & c.\n" * 8000 + "The very end."
    claude_code.interactive(do(claude_code.child("long", say(answer, gate="busy"))), HANG, do(shell("echo x > x")))
    left_running = claude_code.command("sleep 600")
    claude_code.model.open("busy")
    claude_code.queued(result("long"))
    user = unstrand.at(claude_code)
    assert codes(user) == {}
    claude_code.terminal.kill()
    assert codes(user) == {"long": "result-lost"}
    assert user.run("show", claude_code.id("long"), "--result").stdout.strip() == answer

    # The session never had these settings, so the new turn must not gain from them.
    claude_code.configure(permissions={"allow": ["Bash"], "defaultMode": "acceptEdits"})
    user.remedy("redeliver", claude_code.id("long"))
    assert claude_code.model.copies("top", "The very end.") == 1
    assert codes(user) == {}
    user.run("redeliver", claude_code.id("long"), "--yes", status=1)
    until(lambda: not any("--resume" in line for line in claude_code.processes().values()), 60, "the turn to end")
    assert not (claude_code.project / "x").exists()

    user.remedy("kill", claude_code.id("top"))
    assert not start_time(left_running)


def test_a_result_that_a_resume_dropped_goes_to_the_live_session_by_its_socket(claude_code, unstrand):
    claude_code.play("resumed", until="resumed")
    user = unstrand.at(claude_code)
    expect_codes(user, {"list the owners": "result-lost"})
    plan = user.run("redeliver", claude_code.id("list the owners"), "--dry-run").stdout
    assert "socket" in plan
    assert "--print" not in plan

    user.remedy("redeliver", claude_code.id("list the owners"))
    assert claude_code.model.copies("top", result("list the owners")) == 1
    assert codes(user) == {}


def test_a_message_that_waits_behind_a_command_is_not_repeated(claude_code, unstrand):
    claude_code.play("resumed", until="resumed")
    claude_code.model.plays["top"] += [HANG] * 3
    claude_code.terminal.type("Go on.")
    command = claude_code.command("sleep 600")
    del claude_code.model.plays["top"][:]
    user, child = unstrand.at(claude_code), claude_code.id("list the owners")
    assert user.remedy("redeliver", child, "--timeout", "2", status=None)["status"] == "unknown"
    user.run("redeliver", child, "--yes", "--timeout", "2", status=1)

    claude_code.kill(command)
    claude_code.model.gets("top", result("list the owners"))
    assert not claude_code.model.goes_on("top")
    assert claude_code.model.copies("top", result("list the owners")) == 1


def test_a_failed_turn_is_started_again_without_a_second_copy(claude_code, unstrand):
    claude_code.play("failed-turn", until="stranded")
    user = unstrand.at(claude_code)
    assert codes(user) == {}
    until(lambda: codes(user, "--at", in_minutes(5)) == {"measure": "parent-not-run"}, 60, "the failed turn")

    user.remedy("redeliver", claude_code.id("measure"))
    assert claude_code.model.copies("top", result("measure")) == 1


def test_only_the_child_that_asks_needs_approval(claude_code, unstrand):
    asks = claude_code.child("asks", do(shell("touch built.txt")))
    claude_code.idle_parent(claude_code.child("works", HANG), asks)
    claude_code.command("sleep 600")
    claude_code.waits_for("permission prompt")
    user = unstrand.at(claude_code)
    expect_codes(user, {"asks": "needs-approval"})
    assert "touch built.txt" in user.findings()[0]["summary"]


def test_a_waiting_lead_is_healthy(claude_code, unstrand):
    claude_code.play("nested", until="working")
    user = unstrand.at(claude_code)
    until(lambda: run_of(user, claude_code, "lead the tests")["execution"]["state"] == "yielded", 60, "the yield")
    assert codes(user, "--at", in_minutes(5)) == {}
    claude_code.go_on()
    assert codes(user) == {}


def test_a_parked_child_goes_on_once_its_command_is_ended(claude_code, unstrand):
    claude_code.play("own-command", until="parked")
    user = unstrand.at(claude_code)
    assert codes(user, "--at", in_minutes(20)) == {"run the endless job": "silent"}
    user.remedy("kill", claude_code.id("run the endless job"))
    claude_code.model.asked("run the endless job", 3)


def test_a_session_takes_a_message_and_a_kill_ends_its_looping_children(claude_code, unstrand):
    claude_code.idle_parent(claude_code.child("loop", do(shell("cat missing.txt"), again=True, sleep=0.2)))
    user = unstrand.at(claude_code)
    expect_codes(user, {"loop": "looping"})
    user.remedy("send", claude_code.id("top"), "How far are you?")
    claude_code.model.gets("top", "How far are you?")

    assert "whole program" in user.run("kill", claude_code.id("loop"), "--dry-run").stdout
    user.remedy("kill", claude_code.id("loop"))
    assert not start_time(claude_code.terminal.pid)
    assert run_of(user, claude_code, "loop")["execution"]["outcome"] == "killed"
    assert codes(user) == {}


def test_a_background_session_is_stopped_with_its_own_command(claude_code, unstrand):
    claude_code.play("background-working", until="working")
    user = unstrand.at(claude_code)
    assert "claude stop" in user.run("kill", claude_code.id("top"), "--dry-run").stdout
    user.remedy("kill", claude_code.id("top"))
    until(lambda: not claude_code.entry(), 20, "the session's entry to go")
    expect_codes(user, {})


def test_a_crashed_background_session_is_left_to_its_supervisor(claude_code, unstrand):
    claude_code.play("background-working", until="working")
    user = unstrand.at(claude_code)
    claude_code.kill(claude_code.entry()["pid"])
    assert codes(user) == {}
    claude_code.model.gets("top", result("work on"))
    assert codes(user) == {}


def test_with_hooks_one_child_is_steered_and_another_is_stopped(claude_code, unstrand):
    claude_code.play("two-loops", until="working")
    user = unstrand.at(claude_code)
    user.run("hooks", "install", "--yes")
    user.remedy("send", claude_code.id("steer"), "Try another way.")
    claude_code.model.gets("steer", "Try another way.")
    assert not claude_code.model.has("stop", "Try another way.")

    user.remedy("kill", claude_code.id("stop"))
    assert run_of(user, claude_code, "stop")["execution"]["outcome"] == "killed"
    claude_code.model.gets("top", 'Agent "stop"')
    assert not claude_code.model.goes_on("stop")
    claude_code.model.asked("steer", len(claude_code.model.requests("steer")) + 1)


def test_with_hooks_a_child_is_stopped_in_a_command_and_before_a_command(claude_code, unstrand):
    user = unstrand.at(claude_code)
    claude_code.configure(permissions={"allow": ["Bash", "Agent"], "defaultMode": "default"})
    user.run("hooks", "install", "--yes")
    thinks = claude_code.child("thinks", do(shell("touch made"), gate="go"), HANG)
    claude_code.idle_parent(claude_code.child("hung", HANG, HANG), thinks)
    command = claude_code.command("sleep 600")
    until(lambda: run_of(user, claude_code, "hung")["activity"]["tool"], 20, "the tool")
    user.remedy("kill", claude_code.id("hung"))
    assert not start_time(command)

    user.remedy("kill", claude_code.id("thinks"), "--timeout", "1", status=1)
    claude_code.model.open("go")
    claude_code.model.gets("top", 'Agent "thinks"')
    assert not (claude_code.project / "made").exists()
    until(lambda: run_of(user, claude_code, "thinks")["execution"]["outcome"] == "killed", 60, "its end on disk")
    assert [run["execution"]["outcome"] for run in user.json("list")["runs"]] == ["killed", "killed"]
    assert codes(user) == {}


def test_with_hooks_a_resumed_session_gets_its_lost_result_with_no_extra_turn(claude_code, unstrand):
    claude_code.play("killed-queued", until="queued")
    claude_code.terminal.kill(signal.SIGHUP)
    user = unstrand.at(claude_code)
    user.run("hooks", "install", "--yes")
    claude_code.open_terminal("--resume", claude_code.id("top")).shows("❯")
    assert not claude_code.model.goes_on("top")

    claude_code.terminal.type("Go on.")
    claude_code.model.gets("top", result("find the leak"))
    assert claude_code.model.copies("top", result("find the leak")) == 1
    until(lambda: run_of(user, claude_code, "find the leak")["inbox"]["parentHasResult"], 20, "the receipt")
    assert codes(user) == {}


def test_hooks_whose_binary_is_gone_block_nothing(claude_code, unstrand):
    user = unstrand.at(claude_code)
    user.run("hooks", "install", "--yes")
    settings = claude_code.state / "settings.json"
    settings.write_text(settings.read_text().replace(str(user.binary), "/no/such/unstrand").replace("[ -d", "[ ! -d"))
    assert "/no/such/unstrand" in settings.read_text()
    assert claude_code.headless(do(shell("echo it ran")), WAITING).wait(120) == 0
    assert "it ran" in claude_code.model.requests("top")[-1].sent.rpartition("echo it ran")[2]
