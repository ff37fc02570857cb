"""Sessions of the real gateway that begin with a copy of another, begin anew, or are ended by a person."""

import uuid

import pytest

from busy import with_usage
from processes import until
from remedy_cases import in_minutes
from scenarios import END, YIELD, child, say, spawn


@pytest.fixture(scope="module")
def gateway(start_gateway):
    return start_gateway("2026.9.2")


@pytest.fixture(scope="module")
def newest_gateway(start_gateway):
    return start_gateway("2026.9.6")


def test_a_forked_child_counts_only_its_own_calls(gateway, unstrand):
    # A fork has its parent's play, so its label tells the model what to say.
    label = "fork-[[say:Done.]]"
    forked = child(label, context="fork")
    steps = with_usage(9000, 50, say("Hello."), spawn(forked), END)
    gateway.say("agent:main:fork-parent", gateway.write_play(steps))
    gateway.say("agent:main:fork-parent", "Go on.")
    until(lambda: gateway.run(label).get("cleanupCompletedAt"), 240, "the fork to end")
    [run] = [run for run in unstrand.on(gateway).json("list", "--usage")["runs"] if run["label"] == label]
    assert 0 < run["usage"]["inputTokens"] < 9000


def test_a_chat_that_was_reset_is_idle(gateway, unstrand):
    key = gateway.scenario("reset", "reset-", [spawn(child("one", say("Done."))), END]).session
    user = unstrand.on(gateway)
    until(lambda: gateway.run("reset-one").get("cleanupCompletedAt"), 240, "the result to arrive")
    gateway.rpc("sessions.reset", {"key": key})

    def is_idle():
        return any(it["key"] == key and it["state"] == "idle" for it in user.json("list")["sessions"])

    until(is_idle, 60, "the chat to be idle")


@pytest.mark.parametrize("ending", ["stop", "archive", "delete"])
def test_a_result_is_not_sent_to_a_chat_that_a_person_has_ended(newest_gateway, unstrand, ending):
    gateway = newest_gateway
    children = [child(label, say("Done.") | {"gate": f"{ending}-{label}"}) for label in ("quick", "slow")]
    key = gateway.scenario(ending, f"{ending}-", [spawn(*children), YIELD]).session
    until(lambda: gateway.run(f"{ending}-slow").get("requesterSettleWake"), 240, "the parent to yield")
    gateway.open(f"{ending}-quick")
    until(lambda: gateway.run(f"{ending}-quick").get("cleanupCompletedAt"), 240, "the quick child to end")
    if ending == "stop":
        gateway.rpc("chat.send", {"sessionKey": key, "message": "/stop", "idempotencyKey": str(uuid.uuid4())})
    elif ending == "archive":
        session_id = gateway.rpc("chat.history", {"sessionKey": key})["sessionId"]
        gateway.rpc("sessions.patch", {"key": key, "archived": True, "expectedSessionId": session_id})
        gateway.open("archive-slow")
    else:
        gateway.rpc("sessions.delete", {"key": key})
    until(lambda: gateway.run(f"{ending}-slow")["execution"].get("endedAt"), 60, "the slow child to end")
    if ending != "archive":
        until(lambda: not gateway.run(f"{ending}-quick").get("requesterSettleWake"), 120, "the wake to be dropped")
    user = unstrand.on(gateway)

    def own_findings():
        findings = user.findings("--at", in_minutes(60))
        return [it for it in findings if it["code"] in ("handoff-lost", "wake-stuck") and key in it["summary"]]

    [finding] = until(own_findings, 60, "the finding")
    assert finding["recovery"]["action"] == "dismiss"
