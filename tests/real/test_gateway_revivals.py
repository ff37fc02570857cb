"""A killed lead stays stopped, and a lead whose turn a remedy aborted does not."""

import signal
import subprocess
import time

import pytest

from lab import Lab
from processes import until
from remedy_cases import TIMEOUT, in_minutes
from scenarios import END, HANG, YIELD, call, child, say, spawn


@pytest.fixture(scope="module")
def old_gateway(start_gateway) -> Lab:
    return start_gateway("2026.6.1")


def kill_as_told(operator, lab, label):
    """Kills a run. Returns whether the gateway first wanted an approval, which is then given as the error says."""
    result = operator.remedy("kill", label, status=None)
    if result["status"] == "done":
        return False
    assert "`openclaw devices approve " in result["seen"], result
    lab.cli(*result["seen"].split("`")[1].split()[1:])
    operator.remedy("kill", label)
    return True


@pytest.mark.parametrize(("name", "step"), [("working", HANG), ("yielded", YIELD)], ids=["working", "yielded"])
def test_a_kill_leaves_nothing_that_could_wake_the_lead(old_gateway, unstrand, name, step):
    """2026.6.1 announces a killed child to its lead. Any turn that this starts would hang."""
    lab, operator = old_gateway, unstrand.on(old_gateway)
    lead, leaf = f"{name}-lead", f"{name}-leaf"
    # The gateway waits up to a minute for the text of a run that has written none. A leaf has only this tool, and
    # the bad argument keeps its turn going.
    look = call("sessions_yield", "Let me look.", message={"not": "text"})
    delegate = spawn(child(leaf, look, HANG)) | {"say": "Let me ask."}
    lab.scenario("parent", steps=[spawn(child(lead, delegate, step, *[HANG] * 9)), END])
    until(lambda: "Validation failed" in lab.heard(leaf), TIMEOUT, "the leaf's second model call")
    if step is YIELD:
        until(lambda: lab.run(lead).get("wakeOnDescendantSettle"), TIMEOUT, "the lead to yield")
    # In a rare order of events the gateway wakes the lead in the name of the device that spawned it.
    kill_as_told(operator, lab, lead)

    killed_at = time.time()
    assert lab.run(lead)["endedAt"] and not lab.run(lead).get("wakeOnDescendantSettle")
    for label in (lead, leaf):
        until(lambda label=label: lab.run(label).get("cleanupCompletedAt"), TIMEOUT, f"the gateway to close {label}")
    assert lab.heard(lead, killed_at) == ""
    assert lab.rpc("sessions.abort", {"key": lab.run(lead)["childSessionKey"]})["abortedRunId"] is None
    assert [found for found in operator.findings("--at", in_minutes(10)) if found["label"] in (lead, leaf)] == []


def test_a_lead_that_the_gateway_has_woken_can_be_killed(old_gateway, unstrand):
    """Its new run has no task to cancel, and a gateway that has just started relaunches it after an abort."""
    lab = old_gateway
    leaf = child("woken-leaf", say("The tide.") | {"gate": "woken"})
    lead = child("woken-lead", spawn(leaf) | {"say": "Let me ask."}, YIELD, *[HANG] * 9)
    lab.scenario("parent", steps=[spawn(lead), END])
    until(lambda: lab.run("woken-lead").get("wakeOnDescendantSettle"), TIMEOUT, "the lead to yield")
    lab.open("woken")
    until(lambda: "The tide." in lab.heard("woken-lead"), TIMEOUT, "the lead to be woken")
    kill_as_told(unstrand.on(lab), lab, "woken-lead")
    assert lab.run("woken-lead")["endedAt"]
    assert lab.rpc("sessions.abort", {"key": lab.run("woken-lead")["childSessionKey"]})["abortedRunId"] is None


def test_a_turn_of_another_device_is_killed_once_the_wider_scope_is_approved(old_gateway, unstrand):
    lab = old_gateway
    lab.scenario("parent", steps=[spawn(child("messaged", say("The tide."), *[HANG] * 9)), END])
    until(lambda: lab.run("messaged").get("cleanupCompletedAt"), TIMEOUT, "the child to be closed")
    session = lab.run("messaged")["childSessionKey"]
    lab.say(session, "Go on.")
    until(lambda: "Go on." in lab.heard("messaged"), TIMEOUT, "the second turn")
    assert kill_as_told(unstrand.on(lab), lab, "messaged")
    assert lab.run("messaged")["endedAt"]
    assert lab.rpc("sessions.abort", {"key": session})["abortedRunId"] is None


def test_a_lead_that_a_cut_off_resume_left_killed_has_a_finding_whose_remedy_revives_it(start_gateway, unstrand):
    lab = start_gateway("2026.9.6")
    operator = unstrand.on(lab)
    leaf = child("leaf", say("The tide.") | {"gate": "leaf"})
    parent = lab.scenario("parent", steps=[spawn(child("lead", spawn(leaf), HANG)), END])
    until(lambda: lab.asked("lead", 1), TIMEOUT, "the lead to hang")
    lab.open("leaf")
    until(lambda: lab.run("leaf").get("execution", {}).get("endedAt"), TIMEOUT, "the leaf to end")
    lab.write_play([say("The lead is done.")] * 9, name="lead")
    later = ["--at", in_minutes(6)]

    resume = operator.command("resume", "leaf", "--yes", *later)
    with subprocess.Popen(resume, env=operator.env, stdout=subprocess.DEVNULL) as process:
        until(lambda: lab.run("lead").get("endedReason") or process.poll() is not None, TIMEOUT, "the abort")
        process.send_signal(signal.SIGKILL)
    until(lambda: lab.run("leaf")["delivery"]["status"] == "delivered", TIMEOUT, "the delivery")
    assert lab.run("lead")["endedReason"] == "subagent-killed"

    [finding] = [finding for finding in operator.findings(*later) if finding["label"] == "leaf"]
    assert (finding["code"], finding["verdict"]) == ("parent-not-run", "stranded")
    operator.remedy(*finding["recovery"]["argv"][1:])
    until(lambda: "The lead is done." in lab.heard(parent.play), TIMEOUT, "the lead to report")
    assert "parent-not-run" not in [finding["code"] for finding in operator.findings(*later)]
