"""What a person types into the real Hermes in a long session."""

import pytest

from processes import until
from remedy_cases import in_minutes
from rig.hermes.program import delegate, shell
from rig.steps import SILENT, WAITING, do, done, fail, say


def codes(user):
    return sorted(finding["code"] for finding in user.findings("--at", in_minutes(20)))


def session_of(user, key):
    return next(session for session in user.json("list", "--usage")["sessions"] if session["key"] == key)


def test_the_copies_of_a_compression_are_no_answer_and_no_calls(hermes, unstrand):
    work = [do(shell(f"echo {number}; seq 800")) for number in range(12)]
    child = hermes.script("alder", done("alder", gate="go"))
    terminal = hermes.interactive(*work, say("Worked."), do(delegate(child)), WAITING, fail(400))
    hermes.wrote("Worked.")
    terminal.type("Go on.")
    hermes.wrote(WAITING["say"])
    hermes.model.open("go")
    user = unstrand.at(hermes)
    until(lambda: codes(user) == ["parent-not-run"] and hermes.model.requests("top")[15:], 90, "the failed turn")

    def compress():
        terminal.type("/compress")
        return hermes.sql("SELECT 1 FROM messages WHERE instr(content, '[CONTEXT COMPACTION')")

    until(compress, 90, "the compression")
    assert codes(user) == ["parent-not-run"]
    assert user.run("logs", hermes.id("top")).stdout.count("echo 11;") == 1


@pytest.mark.parametrize("command", ["/branch", "/new"])
def test_the_next_session_of_a_terminal_has_its_folder_and_none_of_the_old_calls(hermes, unstrand, command):
    hermes.configure(approvals={"destructive_slash_confirm": False})
    terminal = hermes.interactive(do(delegate(hermes.script("alder", done("alder", sleep=2)))), WAITING, say("Got it."))
    hermes.wrote("Got it.")
    terminal.type(command)
    query = "SELECT id FROM sessions WHERE source = 'cli' AND id != ?"
    top = hermes.sql("SELECT id FROM sessions ORDER BY started_at")[0]["id"]
    [[key]] = until(lambda: hermes.sql(query, top), 60, "the next session")
    user = unstrand.at(hermes)
    assert session_of(user, key)["project"] == str(hermes.project)
    assert codes(user) == []


def test_a_terminal_keeps_its_session_when_another_terminal_dies(hermes, unstrand):
    first = hermes.interactive(say("First."), say("Again."))
    hermes.wrote("First.")
    second = hermes.open_terminal()
    first.type("Once more.")
    hermes.wrote("Again.")
    second.type(hermes.script("two", SILENT))
    hermes.model.asked("two")
    key = until(lambda: hermes.id("two"), 30, "the prompt to be stored")
    hermes.crash(first.pid)
    user = unstrand.at(hermes)
    assert [session_of(user, it)["state"] for it in (hermes.id("top"), key)] == ["ended", "running"]


def test_each_model_of_a_session_has_its_own_tokens(hermes, unstrand):
    terminal = hermes.interactive(say("First."), say("Second."))
    hermes.wrote("First.")
    terminal.type("/model other-model")
    until(lambda: "other-model" in terminal.screen().rpartition("/model other-model")[2], 60, "the switch")
    terminal.type("Go on.")
    hermes.wrote("Second.")
    first, second = (answer.usage["outputTokens"] for answer in hermes.model.answers("top"))
    models = unstrand.at(hermes).json("report")["models"]
    assert {it["model"]: it["usage"]["outputTokens"] for it in models} == {"scripted": first, "other-model": second}


def test_a_result_whose_turn_ctrl_c_has_ended_is_not_read(hermes, unstrand):
    terminal = hermes.interactive(do(delegate(hermes.script("alder", done("alder", sleep=2)))), WAITING, SILENT)
    hermes.model.asked("top", 3)
    user = unstrand.at(hermes)
    until(lambda: session_of(user, hermes.id("top"))["state"] == "running", 30, "the turn")
    terminal.press("C-c")
    until(lambda: session_of(user, hermes.id("top"))["state"] == "idle", 30, "the session to be idle")
    assert codes(user) == ["parent-not-run"]


def test_a_kill_never_ends_a_terminal_that_has_left_the_session(hermes, unstrand):
    for label in ("first", "second"):
        hermes.query(say("Hello."), SILENT, label=label).wait(60)
    for terminal, label in ((lambda: hermes.reopen("first"), "second"), (hermes.open_terminal, "first")):
        opened = terminal()
        opened.type(f"/resume {hermes.id(label)}")
        opened.shows("Resumed")
        opened.type("Go on.")
        hermes.model.asked(label, 2)
    user = unstrand.at(hermes)
    assert [session["state"] for session in user.json("list")["sessions"]] == ["running"] * 2
    user.run("kill", hermes.id("first"), "--yes", status=1)
    assert all(terminal.pid in hermes.processes() for terminal in hermes.terminals)


def test_a_session_that_was_continued_without_its_id_is_live_and_is_sent_nothing(hermes, unstrand):
    hermes.query(say("Hello."), do(shell("sleep 300"))).wait(60)
    hermes.start("chat", "-c", "-q", "Go on.")
    hermes.command("sleep 300")
    user = unstrand.at(hermes)
    assert session_of(user, hermes.id("top"))["state"] == "running"
    user.run("send", hermes.id("top"), "Hello.", "--yes", status=1)


def test_a_background_session_leaves_its_terminal_to_the_main_one(hermes, unstrand):
    terminal = hermes.interactive(say("Hello."), SILENT)
    hermes.wrote("Hello.")
    child = hermes.script("alder", SILENT)
    terminal.type("/background " + hermes.script("aside", do(delegate(child)), WAITING))
    hermes.model.asked("alder")
    terminal.type("Go on.")
    hermes.model.asked("top", 2)
    assert session_of(unstrand.at(hermes), hermes.id("top"))["state"] == "running"


def test_the_report_counts_a_run_that_we_killed_as_killed(hermes, unstrand):
    hermes.interactive(do(delegate(hermes.script("alder", SILENT))), WAITING)
    hermes.model.asked("alder")
    hermes.wrote(WAITING["say"])
    user = unstrand.at(hermes)
    user.remedy("kill", hermes.id("alder"))
    assert user.json("report")["runs"] == {"done": 0, "failed": 0, "killed": 1, "cutOff": 0}
