"""Public bug reports of OpenClaw, played on real gateways, each beside a healthy look-alike.

The right values are model-labelled.
"""

import time

import pytest

from busy import BusyLab
from processes import until
from scenarios import END, FAIL, HANG, YIELD, call, child, collector, say, spawn

TIMEOUT = 400
READ = call("exec", command="true")


def begin(lab, name, *steps):
    lab.say(f"agent:main:{name}", f"Begin. {lab.write_play(list(steps), name=name)}")


def await_step(lab, play, step):
    """Waits until the model is asked for this step of a play, counted from 0."""
    until(lambda: lab.asked(play, step), TIMEOUT, f"{play} {step}")


def await_settled(lab, *labels):
    def is_settled(run):
        return run.get("delivery", {}).get("status") == "delivered" and not run.get("requesterSettleWake")

    until(lambda: all(is_settled(lab.run(label)) for label in labels), TIMEOUT, f"{labels} to settle")


@pytest.fixture(scope="module")
def lab(installs, tmp_path_factory):
    lab = BusyLab(tmp_path_factory.mktemp("lab"), "2026.9.6", installs)
    try:
        lab.up()
        yield lab
    finally:
        lab.down()


@pytest.fixture
def findings(unstrand, lab):
    """The findings by their run's label, as of some minutes from now."""

    def as_of(minutes):
        found = unstrand.on(lab).findings("--at", int(time.time() * 1000) + minutes * 60_000)
        return {finding["label"]: finding for finding in found}

    return as_of


def test_a_command_that_is_reworded_and_always_fails_is_a_loop(lab, findings):
    futile = [call("exec", command=f"head -c {100 + number} gone/notes.txt") for number in range(11)]
    useful = [call("exec", command=f"touch page-{number}.txt") for number in range(11)]
    begin(lab, "loops", spawn(child("rewords", *futile, HANG), child("makes-pages", *useful, HANG)), YIELD)
    await_step(lab, "rewords", 11)
    await_step(lab, "makes-pages", 11)
    found = findings(5)
    assert found["rewords"]["code"] == "looping"
    assert "11 times" in found["rewords"]["summary"]
    assert "No such file" in found["rewords"]["summary"]
    assert "makes-pages" not in found


def test_a_child_that_ends_without_a_word_is_flagged_and_one_that_was_meant_to_be_silent_is_not(lab, findings):
    children = child("wordless", READ, *[say("")] * 8), child("quiet", READ, say("NO_REPLY"))
    begin(lab, "answers", spawn(*children), YIELD)
    await_settled(lab, "wordless")
    until(lambda: lab.run("quiet").get("cleanupCompletedAt"), TIMEOUT, "the quiet child to end")
    found = findings(30)
    assert (found["wordless"]["code"], found["wordless"]["recovery"]["action"]) == ("no-answer", "retry")
    assert "quiet" not in found


def test_a_child_that_sleeps_after_a_rate_limit_is_told_from_one_whose_model_is_slow(lab, findings):
    limited = {"fail": 429, "retry_after": 36 * 3600}
    begin(lab, "limits", spawn(child("sleeper", READ, *[limited] * 20), child("ponderer", READ, HANG)), YIELD)
    await_step(lab, "ponderer", 1)
    until(lambda: "next try" in findings(30).get("sleeper", {}).get("summary", ""), TIMEOUT, "the rate limit")
    found = findings(30)
    assert "429" in found["sleeper"]["summary"]
    assert found["ponderer"]["summary"].endswith("It is waiting for the model.")


def test_a_child_that_is_spawned_again_and_again_and_always_fails_is_one_finding(lab, findings):
    rounds = [step for _ in range(3) for step in (spawn(child("doomed", *[FAIL] * 4)), YIELD)]
    begin(lab, "series", *rounds, END)
    await_step(lab, "series", 6)
    found = findings(5)["doomed"]
    assert found["code"] == "failing-again"
    assert "3 children of agent:main:series" in found["summary"]


def test_a_result_that_an_idle_parent_never_fetches_is_flagged_until_the_parent_is_told(lab, findings, unstrand):
    begin(lab, "forgets", spawn(collector("unfetched", say("Nine.", 2))), END, END)
    until(lambda: lab.run("unfetched").get("collectorCompletion"), TIMEOUT, "the collector's record")
    await_step(lab, "forgets", 1)
    until(lambda: findings(10).get("unfetched", {}).get("code") == "unaccounted", 60, "the finding")
    unstrand.on(lab).remedy("resume", "unfetched")
    assert "unfetched" not in findings(10)
