"""A parent that is blocked in agents_wait on a real 2026.9.2 gateway, and an operator who frees it."""

import json
import re
import sqlite3
import time
from contextlib import closing

import pytest

from processes import until
from remedy_cases import TIMEOUT
from scenarios import END, HANG, YIELD, call, child, collector, say, spawn
from waiting_parent import block_parent, wait_result


def findings(unstrand, prefix: str, *args) -> list[str]:
    return [finding["code"] for finding in unstrand.findings(*args) if finding["label"].startswith(prefix)]


@pytest.mark.parametrize(("key", "status"), [("a", "done"), ("x", "killed")])
def test_two_keys_release_the_parent(gateway, unstrand, key, status):
    label = f"keys-{status}"
    parent = block_parent(gateway, label, call("sessions_yield", "Two leaks found."))
    with unstrand.on(gateway).terminal() as screen:
        screen.expect(label)
        screen.press(f"/{label}\r")
        until(lambda: findings(unstrand.on(gateway), label), 30, "the finding")
        screen.expect("stranded")
        screen.press("n")
        screen.expect("nothing resumes")
        screen.press(key)
        screen.expect("[y]")
        screen.press("y")
        done = wait_result(gateway, parent)
        assert (done["status"], done["result"]) == (status, "Two leaks found." if key == "a" else "")
        until(lambda: '"done"' in unstrand.on(gateway).run("journal", "--json").stdout, 60, "the journal to say done")
    assert findings(unstrand.on(gateway), label) == []


def test_an_answer_that_is_only_in_the_yield_of_the_real_claude_cli(claude_gateway, unstrand):
    answer = 'Only in the "message",\nover two lines: é 🎉'
    parent = block_parent(claude_gateway, "claude-admit", call("sessions_yield", message=answer), say("Waiting now."))
    with claude_gateway.disobeying("rewords"):
        result = unstrand.on(claude_gateway).remedy("admit", "claude-admit")
    done = wait_result(claude_gateway, parent)
    assert (done["status"], done["result"], result["warnings"]) == ("done", answer, [])
    assert "sent the answer" not in result["seen"], "the audit rows show that the parent's wait has returned"


def test_a_kill_on_the_real_claude_cli(claude_gateway, unstrand):
    parent = block_parent(claude_gateway, "claude-kill", call("sessions_yield", message="unwanted"))
    unstrand.on(claude_gateway).run("kill", "claude-kill", "--yes")
    assert wait_result(claude_gateway, parent)["status"] == "killed"


def test_one_command_frees_many_runs_and_the_queue_behind_them(gateway, unstrand):
    holders = [collector(name, call("sessions_yield", f"Answer {name}."), groupId="g") for name in "ab"]
    steps = [spawn(*holders, collector("c", say("Answer c."), groupId="g")), END]
    parent = gateway.scenario("parent", "many-", steps, "cli")
    until(lambda: all(gateway.run(f"many-{name}").get("pauseReason") for name in "ab"), TIMEOUT, "both to yield")
    assert gateway.run("many-c")["execution"]["status"] == "queued"
    unstrand.on(gateway).run("admit", "many-a", "many-b", "--yes")
    until(lambda: not gateway.wait_answer(parent)["pending"], TIMEOUT, "the queue to drain")
    results = sorted(done["result"] for done in gateway.wait_answer(parent)["completed"])
    assert results == ["Answer a.", "Answer b.", "Answer c."]


def test_a_turn_that_another_device_started_can_be_killed(gateway, unstrand):
    parent = block_parent(gateway, "resumed", YIELD)
    message = gateway.write_play([HANG], name="resumed-again")
    gateway.rpc("sessions.send", {"key": gateway.run("resumed")["childSessionKey"], "message": message})
    until(lambda: gateway.heard("resumed-again"), TIMEOUT, "the follow-up to start")
    unstrand.on(gateway).run("kill", "resumed", "--yes")
    assert wait_result(gateway, parent)["status"] == "killed"


def test_after_a_crash_an_answer_outlives_its_row_and_relaunched_runs_can_be_killed(start_gateway, unstrand):
    lab = start_gateway()
    unstrand = unstrand.on(lab)
    answers = {label: f"The answer of {label}." for label in ("kept", "deleted")}
    parents = {label: block_parent(lab, label, call("sessions_yield", answer)) for label, answer in answers.items()}
    relaunched = ["relaunched-child", "relaunched-collector"]
    lab.scenario("parent", steps=[spawn(child(relaunched[0], HANG), collector(relaunched[1], HANG)), END])
    until(lambda: all(map(lab.heard, relaunched)), TIMEOUT, "both to start")
    lab.crash()
    for label in answers:
        result = unstrand.remedy("admit", label)
        assert result["route"] == "edit" and result["tellParentBy"] > time.time() * 1000
    # OpenClaw deletes a collector's row an hour after its record.
    with closing(sqlite3.connect(lab.db)) as db, db:
        db.execute("DELETE FROM subagent_runs WHERE run_id = ?", [lab.run("deleted")["runId"]])
    lab.up()

    assert [done["result"] for done in lab.wait_answer(parents["kept"])["completed"]] == [answers["kept"]]
    for label, answer in answers.items():
        assert findings(unstrand, label) == ["parent-not-told"]
        assert unstrand.run("show", label, "--result").stdout == answer
        unstrand.run("resume", label, "--yes")
        until(lambda text=answer: text in lab.relayed_results(None), TIMEOUT, "the nudge")
        assert findings(unstrand, label) == []

    for label in relaunched:
        until(lambda name=label: lab.run(name)["execution"].get("transcriptTarget"), TIMEOUT, "the relaunch")
        unstrand.remedy("kill", label)
        assert lab.run(label)["endedReason"] == "subagent-killed"
    lab.down()


@pytest.mark.parametrize("release", ["2026.6.1", "2026.9.2", "2026.9.6"])
def test_a_healthy_gateway_gives_no_finding_and_is_left_alone(start_gateway, unstrand, release):
    lab = start_gateway(release)
    unstrand = unstrand.on(lab)
    names = ["announce", "running", "failed", "timeout"]
    if release == "2026.6.1":
        names = names[:2]
    else:
        names += ["arm-a", "structured", "queued"]
    if release != "2026.9.2":
        names.append("nested-done")
    parents = []

    def failed_spawns() -> set[str]:
        """Under load, 2026.9.6 can fail a collector's spawn and leave it queued for good. That is a true strand."""
        replies = "".join(lab.heard(parent.play) for parent in parents)
        return set(re.findall(r'"status": "error",[^}]*"runId": "([^"]+)"', replies))

    def false_findings(findings: list) -> list:
        return [
            found for found in findings if found["code"] != "queue-starved" or found["runId"] not in failed_spawns()
        ]

    for name in names:
        parents.append(lab.scenario(name))
        assert false_findings(unstrand.findings()) == []
    lab.scenario("waiting", steps=[spawn(child("patient", spawn(child("slow", HANG)), YIELD)), YIELD])

    def settled() -> bool:
        done = unstrand.run("audit", "--json", status=None)
        audit = json.loads(done.stdout)
        assert done.returncode in ((0, 1) if audit["findings"] else (0,))
        assert (false_findings(audit["findings"]), audit["sources"][0]["gateway"]) == ([], "up")
        long_runs = ("running", "patient", "slow", "batch")
        short_runs = [
            run for run in lab.runs() if not run["label"].startswith(long_runs) or run["label"].startswith("slow-")
        ]
        uncleaned = {run["runId"] for run in short_runs if not run.get("cleanupCompletedAt")}
        return lab.heard("slow") and uncleaned <= failed_spawns()

    until(settled, TIMEOUT, "the short runs to settle")

    def later_findings() -> list:
        return false_findings(unstrand.findings("--at", int(time.time() * 1000) + 600_000))

    # A wake that is just being served would look stuck ten minutes later.
    try:
        until(lambda: not later_findings(), 60, "an audit of ten minutes later without a finding")
    except TimeoutError as error:
        pytest.fail(f"{error}: {later_findings()}")
    assert not list(unstrand.home.rglob("device.json")), "watching must not log in"
    lab.down()
