"""Watches and frees the real Codex. A remedy is proven by what its scripted model was sent."""

import json
import time

import pytest

from processes import until
from remedy_cases import in_minutes
from rig.codex.program import V1, shell, wait
from rig.steps import SILENT, WAITING, do, done, result, say

PATCH = "*** Begin Patch\n*** Add File: made.txt\n+text\n*** End Patch"


def run_of(user, codex, label):
    return next(run for run in user.json("list")["runs"] if run["id"] == codex.id(label))


def codes(user, *args):
    return sorted(finding["code"] for finding in user.findings(*args))


def test_an_idle_parent_is_given_its_result_once(codex, unstrand):
    codex.play("idle-parent", until="stranded")
    user = unstrand.at(codex)
    assert (codes(user), codes(user, "--at", in_minutes(4))) == ([], ["parent-not-run"])

    user.remedy("redeliver", codex.id("alder"))
    assert codex.model.copies("top", result("alder")) == 1
    assert run_of(user, codex, "alder")["inbox"]["parentHasResult"]
    assert codes(user, "--at", in_minutes(4)) == []
    assert "already has the result" in user.run("redeliver", codex.id("alder"), "--yes", status=1).stderr

    codex.turn_ended("top", 2)
    user.remedy("send", codex.id("top"), "Write the summary.")
    codex.model.gets("top", "Write the summary.")


def test_a_session_without_the_daemon_is_given_its_result(codex, unstrand):
    codex.play("idle-parent-without-daemon", until="stranded")
    unstrand.at(codex).remedy("redeliver", codex.id("alder"))
    assert codex.model.copies("top", result("alder")) == 1


def test_a_long_result_reaches_an_idle_parent_whole(codex, unstrand):
    long_result = "".join(f"line {number} of the result. " for number in range(8000)) + "The end."
    codex.interactive(do(codex.child("alder", say(long_result, gate="go"))), WAITING)
    codex.model.answered("top", 2)
    codex.model.asked("alder")
    codex.turn_ended("top")
    codex.model.open("go")
    codex.turn_ended("alder")
    unstrand.at(codex).remedy("redeliver", codex.id("alder"))
    assert codex.model.has("top", long_result)


def test_a_dead_session_gets_its_lost_result_with_no_wider_sandbox(codex, unstrand):
    steps = do(codex.child("oak", done("oak", gate="go"))), SILENT
    codex.start("exec", "--skip-git-repo-check", "--sandbox", "read-only", codex.script("top", *steps))
    codex.model.asked("top", 2)
    codex.model.open("go")
    codex.model.finished("oak")
    codex.turn_ended("oak")
    codex.crash()
    user = unstrand.at(codex)
    until(lambda: codes(user) == ["result-lost"], 20, "the finding")

    user.remedy("redeliver", codex.id("oak"))
    assert codex.model.copies("top", result("oak")) == 1
    assert codes(user) == []
    lines = map(json.loads, codex.rollout("top").read_text().splitlines())
    turns = [line["payload"] for line in lines if line["type"] == "turn_context"]
    assert [(turn["sandbox_policy"]["type"], turn["cwd"]) for turn in turns] == [("read-only", str(codex.project))] * 2


def test_a_result_stays_lost_when_its_parent_is_loaded_again(codex, unstrand):
    codex.play("mailbox-lost", until="stranded")
    codex.run("app-server", "daemon", "start")
    codex.ask_daemon("thread/resume", threadId=codex.id("top"))
    user = unstrand.at(codex)
    assert codex.holder("top")
    assert codes(user, "--at", in_minutes(1)) == ["result-lost"]
    user.remedy("redeliver", codex.id("alder"))
    assert codex.model.copies("top", result("alder")) == 1


def test_a_written_result_is_not_quoted_again(codex, unstrand):
    codex.play("never-woken-v1", until="stranded")
    until(lambda: result("juniper") in codex.rollout("top").read_text(), 30, "the notification")
    unstrand.at(codex).remedy("redeliver", codex.id("juniper"))
    assert codex.model.copies("top", result("juniper")) == 1


def test_a_result_whose_lead_has_answered_goes_to_the_session(codex, unstrand):
    codex.play("nested")
    user = unstrand.at(codex)
    user.remedy("redeliver", codex.id("yew"))
    assert codex.model.copies("top", result("yew")) == 1
    assert codes(user) == []


def test_one_child_is_stopped_with_its_command_and_its_parent_is_told(codex, unstrand):
    codex.play("hung-and-looping", until="working")
    user = unstrand.at(codex)
    command, daemon = codex.command("sleep 900"), codex.holder("top")
    assert run_of(user, codex, "hung")["activity"]["tool"] == "sleep"
    assert "only its parent" in user.run("send", codex.id("hung"), "Stop.", "--yes", status=1).stderr

    user.remedy("kill", codex.id("hung"))
    codex.model.gets("top", 'hung","outcome":"killed"')
    assert command not in codex.processes()
    assert daemon in codex.processes()
    assert run_of(user, codex, "hung")["execution"]["outcome"] == "killed"

    until(lambda: codes(user) == ["looping"], 60, "the loop")
    user.remedy("kill", codex.id("loop"))
    assert not codex.model.goes_on("loop")
    assert codes(user, "--at", in_minutes(1)) == []


def test_a_parent_that_waits_for_nobody_is_told(codex, unstrand):
    codex.play("hung-and-looping", until="waiting for nobody")
    user = unstrand.at(codex)
    findings = user.findings("--at", in_minutes(1))
    assert [finding["code"] for finding in findings] == ["ghost", "ghost"]
    assert findings[0]["blocks"] == [codex.id("top")]

    user.remedy("redeliver", codex.id("loop"))
    assert codex.model.has("top", codex.id("loop"))
    assert codex.model.has("top", codex.id("hung"))
    assert codes(user, "--at", in_minutes(1)) == []


def test_a_child_that_outlives_its_terminal_is_stopped(codex, unstrand):
    codex.play("runaway", until="working")
    unstrand.at(codex).remedy("kill", codex.id("loop"))
    assert not codex.model.goes_on("loop")


def test_under_exec_a_command_or_the_whole_session_ends(codex, unstrand):
    child = codex.child("hung", do(shell("sleep 900", yield_time_ms=300_000)), SILENT)
    process = codex.headless(do(child), do(wait()))
    command = codex.command("sleep 900")
    user = unstrand.at(codex)
    assert run_of(user, codex, "hung")["activity"]["detail"] == "sleep 900"

    user.remedy("kill", codex.id("hung"))
    assert command not in codex.processes()
    codex.model.asked("hung", 2)
    assert "whole program" in user.run("kill", codex.id("hung"), "--dry-run").stdout
    user.remedy("kill", codex.id("hung"))
    process.wait(30)
    assert codes(user) == []


def test_a_command_that_a_dead_session_left_is_ended(codex, unstrand):
    left = shell("setsid sleep 900 >/dev/null 2>&1 </dev/null & sleep 1")
    codex.headless(do(codex.child("maple", do(left), SILENT)), do(wait()))
    codex.model.asked("maple", 2)
    command = codex.command("sleep 900")
    codex.crash()
    user = unstrand.at(codex)
    until(lambda: codes(user) == ["ghost"], 20, "the finding")
    assert command in codex.processes()
    user.remedy("kill", codex.id("maple"))
    assert command not in codex.processes()


def test_a_wait_for_approval_is_told_from_an_approved_command(codex, unstrand):
    codex.configure(sandbox="read-only", approval="on-request")
    risky = shell(
        "sleep 900", sandbox_permissions="require_escalated", justification="It is long.", yield_time_ms=30000
    )
    codex.interactive(do(risky), SILENT).shows("Would you like to")
    user = unstrand.at(codex)
    [finding] = until(user.findings, 30, "the finding")
    assert finding["code"] == "needs-approval"
    assert "`sleep 900`" in finding["summary"]

    codex.terminal.press("y")
    codex.command("sleep 900")
    assert codes(user) == []


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (("exec", f"await tools.apply_patch({json.dumps(PATCH)})"), "made.txt"),
        (shell("rm -rf made; sleep 900"), "rm -rf made"),
    ],
    ids=["patch", "dangerous-command"],
)
def test_other_approvals_are_seen(codex, unstrand, call, shown):
    codex.configure(sandbox="read-only", approval="on-request")
    codex.interactive(do(call), SILENT).shows("Would you like to")
    user = unstrand.at(codex)
    [finding] = until(user.findings, 30, "the finding")
    assert finding["code"] == "needs-approval"
    assert shown in finding["summary"]
    codex.terminal.press("y")
    until(lambda: codes(user) == [], 30, "the finding to clear")


def test_a_command_in_the_sandbox_needs_no_approval(codex, unstrand):
    codex.configure(sandbox="read-only", approval="on-request")
    codex.interactive(do(shell("sleep 900", yield_time_ms=30000)), SILENT)
    codex.model.answered("top")
    time.sleep(6)
    user = unstrand.at(codex)
    [session] = user.json("list")["sessions"]
    assert (session["activity"]["detail"], session["findings"]) == ("sleep 900", [])


def test_a_message_that_waits_behind_a_model_call_is_not_repeated(codex, unstrand):
    codex.play("mailbox-lost", until="stranded")
    codex.run("app-server", "daemon", "start")
    asked = len(codex.model.requests("top"))
    codex.model.plays["top"] = [do(shell("true"), gate="slow")] * (codex.model.position["top"] + 1)
    codex.queue("top", "Go on.")
    codex.model.asked("top", asked + 1)
    user = unstrand.at(codex)
    assert user.remedy("redeliver", codex.id("alder"), "--timeout", "2", status=None)["status"] == "unknown"
    assert "an earlier `redeliver`" in user.run("redeliver", codex.id("alder"), "--yes", status=1).stderr
    assert codes(user, "--at", in_minutes(1)) == ["result-lost"]

    codex.model.open("slow")
    codex.model.gets("top", result("alder"))
    assert not codex.model.goes_on("top")
    assert codex.model.copies("top", result("alder")) == 1


def test_finished_children_that_hold_every_slot_are_flagged(codex, unstrand):
    codex.play("slots-v1", until="full")
    [finding] = unstrand.at(codex).findings()
    assert (finding["code"], finding["id"]) == ("slots-held", codex.id("top"))


def test_a_child_of_the_first_protocol_takes_a_message(codex, unstrand):
    codex.configure(V1)
    codex.interactive(do(codex.v1_child("cedar", do(shell("echo same"), again=True, sleep=1))), WAITING)
    codex.model.asked("cedar", 2)
    unstrand.at(codex).remedy("send", codex.id("cedar"), "Try another way.")
    codex.model.gets("cedar", "Try another way.")


def test_the_monitor_follows_a_live_swarm(codex, unstrand):
    codex.headless(do(codex.child("alder", done("alder", gate="go")), gate="spawn"), SILENT)
    codex.model.asked("top")
    with unstrand.at(codex).terminal(columns=200, rows=50) as screen:
        screen.expect("codex")
        codex.model.open("spawn")
        screen.expect("/root/alder")
        codex.model.open("go")
        codex.model.asked("alder")
        codex.turn_ended("alder")
        codex.crash()
        screen.expect("result lost")


def test_a_restart_of_the_daemon_leaves_a_parent_waiting_for_nobody(codex, unstrand):
    codex.play("daemon-restart", until="waiting for nobody")
    user = unstrand.at(codex)
    [finding] = user.findings("--at", in_minutes(1))
    assert (finding["code"], finding["blocks"]) == ("ghost", [codex.id("top")])
    user.remedy("redeliver", codex.id("loop"))
    assert codex.model.has("top", codex.id("loop"))


def test_a_session_shows_its_quota(codex, unstrand):
    quota = {"x-codex-primary-used-percent": "83", "x-codex-primary-window-minutes": "300"}
    codex.headless(do(shell("echo first"), headers=quota), SILENT)
    codex.model.asked("top", 2)
    with unstrand.at(codex).terminal(columns=200, rows=50) as screen:
        screen.expect("5h quota", 20)
        screen.expect("83%", 20)


def test_a_command_in_a_script_has_its_exit_code_in_the_log(codex, unstrand):
    codex.headless(do(shell("ls /nonexistent")), do(shell("true")), say("Done.")).wait(90)
    lines = unstrand.at(codex).run("logs", codex.id("top"), "--json").stdout.splitlines()
    calls = [json.loads(line) for line in lines]
    assert [(call["state"], call["exitCode"]) for call in calls] == [("error", 2), ("ok", 0)]


def test_a_rewound_session_stays_one_row_and_takes_a_message(codex, unstrand):
    later = do(codex.child("fir", done("fir", sleep=1))), do(wait()), say("Got it.")
    terminal = codex.interactive(say("First."), say("Second."), *later, options=("--no-daemon",))
    codex.turn_ended("top")
    terminal.type("Second prompt")
    codex.turn_ended("top", 2)

    def rewound():
        return "".join(file.read_text() for file in codex.state.glob("sessions/**/*_*.jsonl"))

    def rewind():
        # Keys that come while Codex still draws the end of the turn are lost.
        terminal.press("Escape", "Escape", "Enter")
        time.sleep(3)
        return rewound()

    until(rewind, 90, "the rewind")
    until(lambda: terminal.press("Enter") or '"task_started"' in rewound(), 60, "the prompt to be sent again")
    until(lambda: '"task_complete"' in rewound(), 60, "the turn to end")
    user = unstrand.at(codex)
    assert [(it["key"], it["state"]) for it in user.json("list")["sessions"]] == [(codex.id("top"), "idle")]
    assert run_of(user, codex, "fir")["inbox"]["parentHasResult"]
    user.remedy("send", codex.id("top"), "Write the summary.")
    codex.model.gets("top", "Write the summary.")


def test_a_compaction_does_not_count_as_reading_a_result(codex, unstrand):
    codex.play("never-woken-v1", until="stranded")
    until(lambda: result("juniper") in codex.rollout("top").read_text(), 30, "the notification")
    codex.terminal.type("/compact")
    codex.turn_ended("top", 2)
    assert codes(unstrand.at(codex), "--at", in_minutes(4)) == ["parent-not-run"]
