"""Sessions of the real gateway that begin with a copy of another, or begin anew."""

import pytest

from busy import with_usage
from processes import until
from scenarios import END, child, say, spawn


@pytest.fixture(scope="module")
def gateway(start_gateway):
    return start_gateway("2026.9.2")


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
