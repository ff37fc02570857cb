"""Remedies on a real 2026.9.2 whose model does not comply, and whose queue moves during a remedy."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from lab import Lab, Parent
from moving_queue import moving_queue
from plays import DISOBEDIENCE
from processes import until
from product import Unstrand
from remedy_cases import TIMEOUT
from scenarios import END, FAIL, HANG, SCHEMA, YIELD, call, child, collector, say, spawn, wait
from waiting_parent import block_parent, wait_result

ANSWER = "The migration is NOT safe to run."
#: OpenClaw masks this in a transcript.
CODE = "It is NOT safe: token = lexer.next()"
REPORT = "\n".join(f"Line {number} of the report." for number in range(450))

each_way = pytest.mark.parametrize("way", DISOBEDIENCE)


@pytest.fixture(scope="module")
def lab(start_gateway) -> Lab:
    return start_gateway("2026.9.2")


@pytest.fixture
def operator(lab, unstrand) -> Unstrand:
    return unstrand.on(lab)


def codes(operator: Unstrand, label: str) -> list[str]:
    return [finding["code"] for finding in operator.findings() if finding["label"] == label]


def await_relayed(lab: Lab, play: str | None, since: float) -> list[str]:
    return until(lambda: lab.relayed_results(play, since), TIMEOUT, "the parent to be sent a result")


@pytest.mark.parametrize("way", [way for way in DISOBEDIENCE if way != "stays-silent"])
def test_an_admit_gives_the_exact_answer(lab, operator, way):
    label = f"exact-{way}"
    parent = block_parent(lab, label, call("sessions_yield", ANSWER))
    with lab.disobeying(way):
        result = operator.remedy("admit", label)
    done = wait_result(lab, parent)
    assert (done["status"], done["result"], result["warnings"]) == ("done", ANSWER, [])
    assert codes(operator, label) == []


def test_an_admit_whose_side_question_gets_no_reply_fails_and_corrects_a_busy_parent(lab, operator):
    """OpenClaw adds a notice to the transcript for such a reply, and takes that as the result."""
    steps = [spawn(collector("silent", call("sessions_yield", ANSWER))), wait(600), say("Busy.", sleep=4)]
    lab.scenario("parent", steps=steps, agent="cli")
    until(lambda: lab.run("silent").get("pauseReason"), TIMEOUT, "the collector to yield")
    started = time.time()
    with lab.disobeying("stays-silent"):
        assert "sent the true answer" in operator.remedy("admit", "silent", status=1)["seen"]
    assert await_relayed(lab, None, started) == [ANSWER]


@each_way
def test_a_waiting_parent_never_reads_a_models_version_of_an_answer_that_openclaw_masks(lab, operator, way):
    label = f"masked-{way}"
    parent = block_parent(lab, label, YIELD)
    started = time.time()
    with lab.disobeying(way):
        operator.remedy("admit", label, "--result", CODE)
    done = wait_result(lab, parent)
    assert done["status"] == "killed" and done["result"] == ""
    assert await_relayed(lab, None, started) == [CODE]
    assert operator.run("show", label, "--result").stdout == CODE
    assert codes(operator, label) == []


@each_way
def test_a_kill_or_a_dismissal_never_asks_the_model(lab, operator, way):
    labels = {remedy: f"{remedy}-{way}" for remedy in ("kill", "dismiss")}
    stranded = [collector(label, YIELD) for label in labels.values()]
    parent = lab.scenario("parent", steps=[spawn(*stranded), END], agent="cli")
    until(lambda: codes(operator, labels["dismiss"]) and codes(operator, labels["kill"]), TIMEOUT, "both findings")
    started = time.time()
    with lab.disobeying(way):
        for remedy, label in labels.items():
            operator.remedy(remedy, label)
    assert [(done["status"], done["result"]) for done in lab.wait_answer(parent)["completed"]] == [("killed", "")] * 2
    assert "cancelled" not in lab.heard(None, started)


@each_way
def test_the_remedies_for_announce_children_give_the_exact_result(lab, operator, way):
    def label(name: str) -> str:
        return f"{way}-{name}"

    lead = child("lead", spawn(child("leaf", say(ANSWER, 2) | {"gate": label("leaf")})), YIELD)
    children = [child("admitted", call("sessions_yield", ANSWER)), child("resumed", YIELD), child("failed", FAIL), lead]
    parent = lab.scenario("parent", f"{way}-", [spawn(*children), END])
    for name in ("admitted", "resumed", "lead"):
        until(lambda name=name: lab.run(label(name)).get("pauseReason"), TIMEOUT, f"{name} to yield")
    lab.open(label("leaf"))
    for name in ("failed", "leaf"):
        until(lambda name=name: lab.run(label(name)).get("cleanupCompletedAt"), TIMEOUT, f"{name} to end")
    started = time.time()
    with lab.disobeying(way):
        operator.remedy("admit", label("admitted"))
        # OpenClaw asks a silent model again with the same message.
        assert set(await_relayed(lab, parent.play, started)) == {ANSWER}
        operator.remedy("redeliver", label("leaf"))
        assert set(await_relayed(lab, label("lead"), started)) == {ANSWER}
        for remedy, name in (("resume", "resumed"), ("retry", "failed")):
            operator.remedy(remedy, label(name))
            until(lambda name=name: "Operator notice" in lab.heard(label(name)), TIMEOUT, f"the turn of {name}")
    if way == "yields-again":
        # The gateway fails such a run and tells its parent, so nothing is stranded again.
        until(lambda: lab.run(label("resumed"))["delivery"]["status"] == "delivered", TIMEOUT, "its delivery")
        assert lab.run(label("resumed"))["execution"]["outcome"]["status"] == "error"


def refusal(operator: Unstrand, label: str) -> str:
    printed = operator.run("admit", label, "--yes", status=1).stderr
    assert "--result" in printed
    return printed


def test_a_masked_answer_is_refused(lab, operator):
    parent = block_parent(lab, "masked", call("sessions_yield", CODE))
    assert "masked" in refusal(operator, "masked")
    assert lab.wait_answer(parent)["pending"] == parent.runs


def test_a_remark_never_takes_the_place_of_an_answer_that_is_too_long(lab, operator):
    remark = call("subagents", "I will start by reading the files.", action="list")
    parent = block_parent(lab, "oversize", remark, call("sessions_yield", REPORT * 13))
    assert "over the limit" in refusal(operator, "oversize")
    assert lab.wait_answer(parent)["pending"] == parent.runs


def test_an_answer_whose_event_is_damaged_is_refused(lab, operator):
    parent = block_parent(lab, "damaged", call("sessions_yield", "The answer that gets damaged."))
    with closing(sqlite3.connect(lab.state / "agents/cli/agent/openclaw-agent.sqlite", timeout=30)) as db, db:
        sql = """UPDATE transcript_events SET event_json = substr(event_json, 1, 40)
            WHERE event_json ->> '$.message.role' = 'assistant' AND event_json LIKE '%that gets damaged%'"""
        assert db.execute(sql).rowcount == 1
    refusal(operator, "damaged")
    assert lab.wait_answer(parent)["pending"] == parent.runs


def test_a_long_answer_is_admitted_whole(lab, operator):
    parent = block_parent(lab, "long", call("sessions_yield", REPORT))
    operator.remedy("admit", "long")
    assert wait_result(lab, parent)["result"] == REPORT


def test_a_structured_answer_reaches_the_wait_as_text_and_the_parent_in_a_message(lab, operator):
    answer = json.dumps({"word": "noon"})
    parent = block_parent(lab, "schema", YIELD, outputSchema=SCHEMA)
    started = time.time()
    operator.remedy("admit", "schema", "--result", answer)
    done = wait_result(lab, parent)
    assert (done["status"], done["result"]) == ("failed", answer)
    assert await_relayed(lab, None, started) == [answer]
    assert codes(operator, "schema") == []


def test_a_waiting_lead_is_never_told_that_an_admitted_run_was_killed(lab, operator):
    inner = collector("inner", YIELD)
    lab.scenario("parent", steps=[spawn(collector("outer", spawn(inner), wait(600), say("Done."))), END], agent="cli")
    until(lambda: lab.run("inner").get("pauseReason"), TIMEOUT, "the collector to yield")
    assert "--stage" in operator.run("admit", "inner", "--result", CODE, "--yes", status=1).stdout
    assert not lab.run("inner").get("collectorCompletion")
    operator.remedy("admit", "inner", "--result", ANSWER)
    until(lambda: lab.run("outer").get("collectorCompletion"), TIMEOUT, "the lead to finish")
    assert lab.run("inner")["completion"]["resultText"] == ANSWER


@pytest.mark.parametrize(
    ("name", "answer"),
    [("long-and-masked", f"{REPORT}\n{CODE}"), ("markup", "Use <think> tags.\n\nSame.\n\nSame.")],
    ids=["long-and-masked", "markup"],
)
def test_an_answer_that_no_record_would_keep_reaches_the_parent_in_a_message(lab, operator, name, answer):
    parent = block_parent(lab, name, YIELD)
    started = time.time()
    operator.remedy("admit", name, "--result", answer)
    done = wait_result(lab, parent)
    assert (done["status"], done["result"]) == ("killed", "")
    assert await_relayed(lab, None, started) == [answer]


def test_a_result_that_openclaw_cut_is_shown_and_passed_on_whole_or_not_at_all(lab, operator):
    masked = f"{REPORT}\n{CODE}"
    parent = lab.scenario("parent", steps=[spawn(child("cut", say(REPORT)), child("cut-masked", say(masked))), END])
    for label in ("cut", "cut-masked"):
        until(lambda label=label: lab.run(label).get("cleanupCompletedAt"), TIMEOUT, "the delivery")
    assert len(lab.run("cut")["completion"]["resultText"]) <= 4096
    assert operator.run("show", "cut", "--result").stdout == REPORT
    assert "masked" in operator.run("show", "cut-masked", "--result", status=1).stderr
    assert "admit --result" in operator.run("resume", "cut-masked", "--yes", status=1).stderr
    operator.remedy("resume", "cut")
    operator.remedy("admit", "cut-masked", "--result", masked)
    until(lambda: lab.relayed_results(parent.play) == [REPORT, masked], TIMEOUT, "both results")


def test_a_parent_that_no_longer_waits_gets_all_its_answers_in_one_message(lab, operator):
    stranded = [collector(name, call("sessions_yield", f"Answer {name}.")) for name in "ab"]
    parent = lab.scenario("parent", "late-", [spawn(*stranded), wait(1), END], "cli")
    until(lambda: codes(operator, "late-a") and codes(operator, "late-b"), TIMEOUT, "both findings")
    until(lambda: '"pending"' in lab.heard(parent.play), TIMEOUT, "the parent's wait to end")
    started = time.time()
    operator.run("admit", "late-a", "late-b", "--yes")
    assert sorted(await_relayed(lab, None, started)) == ["Answer a.", "Answer b."]
    assert lab.heard(None, started).count("Operator notice") == 1
    assert codes(operator, "late-a") == []


def started_members(lab: Lab, group: str) -> set[str]:
    return {run["label"] for run in lab.runs() if run.get("groupId") == group and run["execution"].get("startedAt")}


def statuses(lab: Lab, parent: Parent) -> list[str]:
    parent.runs = [run["swarmRunId"] for run in lab.runs() if run["requesterSessionKey"] == parent.session]
    answer = lab.wait_answer(parent)
    assert answer["pending"] == []
    return [done["status"] for done in answer["completed"]]


def test_a_queue_that_moves_between_the_plan_and_the_yes_starts_nothing(lab, operator):
    members = [collector(f"moved-{number}", HANG, groupId="moved") for number in range(6)]
    late = collector("moved-late", HANG, groupId="moved")
    parent = lab.scenario("parent", steps=[spawn(*members), END, spawn(late), END])
    until(lambda: len(started_members(lab, "moved")) == 2, TIMEOUT, "two members to start")
    with operator.terminal("kill", "--group", "moved", rows=200) as screen:
        screen.expect("[y/N]")
        first = lab.run(min(started_members(lab, "moved")))
        until(lambda: lab.heard(first["label"]), TIMEOUT, "its model call")
        lab.rpc("sessions.abort", {"key": first["childSessionKey"], "runId": first["runId"]})
        lab.say(parent.session, "One more.")
        until(lambda: lab.run("moved-late") and len(started_members(lab, "moved")) == 3, TIMEOUT, "the queue to move")
        started = started_members(lab, "moved")
        screen.press("y\r")
        until(lambda: screen.text() and screen.process.poll() is not None, TIMEOUT, "the kill to end")
        assert screen.process.returncode == 0, screen.text()
    assert statuses(lab, parent) == ["killed"] * 7
    assert started_members(lab, "moved") == started


def test_a_queue_that_moves_during_the_kill_starts_a_run_only_when_another_ends_by_itself(lab, operator):
    # The last members hang, so that a slow machine leaves something to kill.
    steps = [say("Done.", 1)] * 22 + [HANG] * 2
    members = [collector(f"moving-{number}", step, groupId="moving") for number, step in enumerate(steps)]
    parent = lab.scenario("parent", steps=[spawn(*members), END])
    operator.run("kill", "--group", "moving", "--yes")
    ended = statuses(lab, parent)
    assert "killed" in ended
    assert len(started_members(lab, "moving")) <= ended.count("done") + 2


def test_the_other_remedies_do_their_work_while_a_queue_moves_and_disturb_no_run_of_it(lab, operator):
    """The stranded collectors hold both slots of their group, so the first remedy sets that queue moving too."""
    lead = child("lead", spawn(child("leaf", say(ANSWER, 2) | {"gate": "flow-leaf"})), YIELD)
    announcers = [
        child("admitted", call("sessions_yield", ANSWER)),
        child("resumed", YIELD),
        child("failed", FAIL),
        lead,
    ]
    parent = lab.scenario("parent", "flow-", [spawn(*announcers), END])
    stranded = [collector(name, call("sessions_yield", ANSWER), groupId="flow") for name in ("answered", "dismissed")]
    members = [collector(f"member-{number}", say("Done.", 1), groupId="flow") for number in range(4)]
    collecting = lab.scenario("parent", "flow-", [spawn(*stranded, *members), END], "cli")
    for name in ("admitted", "resumed", "lead", "answered", "dismissed"):
        until(lambda name=name: lab.run(f"flow-{name}").get("pauseReason"), TIMEOUT, f"{name} to yield")
    lab.open("flow-leaf")
    for name in ("failed", "leaf"):
        until(lambda name=name: lab.run(f"flow-{name}").get("cleanupCompletedAt"), TIMEOUT, f"{name} to end")
    until(lambda: codes(operator, "flow-dismissed"), TIMEOUT, "the finding that allows a dismissal")
    assert len(started_members(lab, "flow")) == 2

    lab.write_play([say("Second time lucky.")] * 9, name="flow-failed")
    started = time.time()
    with moving_queue(lab, "stream") as queue:
        for remedy, name in [
            ("admit", "answered"),
            ("dismiss", "dismissed"),
            ("admit", "admitted"),
            ("redeliver", "leaf"),
            ("resume", "resumed"),
            ("retry", "failed"),
        ]:
            queue.confirm_after_a_move(operator, remedy, f"flow-{name}")

    assert await_relayed(lab, parent.play, started) == [ANSWER]
    assert await_relayed(lab, "flow-lead", started) == [ANSWER]
    for name in ("resumed", "failed"):
        until(lambda name=name: "Operator notice" in lab.heard(f"flow-{name}"), TIMEOUT, f"the turn of {name}")
    until(lambda: not lab.wait_answer(collecting)["pending"], TIMEOUT, "the group to finish")
    ended = sorted((done["status"], done["result"]) for done in lab.wait_answer(collecting)["completed"])
    assert ended == [("done", "Done.")] * 4 + [("done", ANSWER), ("killed", "")]
