"""A parent that is blocked in agents_wait on a real 2026.9.2 gateway, and an operator who frees it."""

import json
import re
import time

import pytest

from lab import Lab, Parent
from processes import until
from remedy_cases import TIMEOUT
from scenarios import END, HANG, YIELD, call, child, collector, say, spawn, wait


def block_parent(lab: Lab, label: str, *steps) -> Parent:
    """Returns once the collector has yielded and its parent is waiting."""
    parent = lab.scenario(label, steps=[spawn(collector(label, *steps)), wait(600), END], agent="cli")
    until(lambda: lab.run(label).get("pauseReason"), TIMEOUT, "the collector to yield")
    assert lab.wait_answer(parent)["pending"] == parent.runs
    assert '"completed"' not in lab.heard(parent.play)
    return parent


def wait_result(lab: Lab, parent: Parent) -> dict:
    """What the parent's own call to agents_wait returned, as its model was told."""
    until(lambda: '"completed"' in lab.heard(parent.play), TIMEOUT, "the parent's wait to return")
    heard = lab.heard(parent.play)
    answer, _ = json.JSONDecoder().raw_decode(heard, heard.rindex("{", 0, heard.index('"completed"')))
    [done] = answer["completed"]
    assert done["runId"] == parent.runs[0]
    return done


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
    result = unstrand.on(claude_gateway).remedy("admit", "claude-admit")
    done = wait_result(claude_gateway, parent)
    assert (done["status"], done["result"], result["warnings"]) == ("done", answer, [])


def test_a_kill_on_the_real_claude_cli(claude_gateway, unstrand):
    parent = block_parent(claude_gateway, "claude-kill", call("sessions_yield", message="unwanted"))
    unstrand.on(claude_gateway).run("kill", "claude-kill", "--yes")
    assert wait_result(claude_gateway, parent)["status"] == "killed"


def test_a_reworded_answer_is_a_success_with_a_warning(gateway, unstrand):
    parent = block_parent(gateway, "reworded", YIELD)
    unstrand = unstrand.on(gateway)
    assert "--result" in unstrand.run("admit", "reworded", "--yes", status=1).stderr
    result = unstrand.remedy("admit", "reworded", "--result", "[[say:In my own words.]]")
    assert wait_result(gateway, parent)["result"] == "In my own words."
    assert result["status"] == "done" and "In my own words." in "".join(result["warnings"])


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


def test_an_offline_admit_is_told_to_the_parent_by_a_nudge(start_gateway, unstrand):
    lab = start_gateway()
    unstrand = unstrand.on(lab)
    answer = "The child's own answer."
    parent = block_parent(lab, "offline", call("sessions_yield", answer))
    lab.crash()
    result = unstrand.remedy("admit", "offline")
    assert result["route"] == "edit" and result["tellParentBy"] > time.time() * 1000
    lab.up()
    started = time.time()
    assert [done["result"] for done in lab.wait_answer(parent)["completed"]] == [answer]
    unstrand.run("resume", "offline", "--yes")
    until(lambda: answer in lab.heard(None, started) + lab.heard(parent.play, started), TIMEOUT, "the nudge")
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
    assert false_findings(unstrand.findings("--at", int(time.time() * 1000) + 600_000)) == []
    assert not list(unstrand.home.rglob("device.json")), "watching must not log in"
    lab.down()
