"""Watches the real Hermes, and proves each remedy by what its model was sent."""

import json
import re
import shutil
import time

from processes import start_time, until
from rig.hermes.homes import ECHO, HANG
from rig.hermes.program import delegate, shell
from rig.steps import SILENT, WAITING, do, done, result, say


def run_of(user, hermes, label):
    [run] = [run for run in user.json("list")["runs"] if run["id"] == hermes.id(label)]
    return run


def codes(user, *flags):
    return sorted(finding["code"] for finding in user.findings(*flags))


def later(minutes):
    return ("--at", int(time.time() * 1000) + minutes * 60_000)


def refusal(user, *args):
    [plan] = user.json(*args, "--dry-run", status=None)["plans"]
    [refused] = plan["refusals"]
    return refused["why"]


def turn_has_ended(hermes):
    until(lambda: not any(" --resume " in line for line in hermes.processes().values()), 120, "the turn to end")


def test_a_healthy_swarm_never_has_a_finding(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.play("healthy", until="working")
    assert run_of(user, hermes, "birch")["execution"]["state"] == "running"
    assert codes(user) == []
    assert "type the message in its terminal" in refusal(user, "send", hermes.id("top"), "hello")

    hermes.go_on(until="delivered")
    until(lambda: run_of(user, hermes, "birch")["inbox"]["parentHasResult"], 30, "the reply")
    assert codes(user, *later(60)) == []


def test_kill_ends_a_hung_command_and_so_frees_its_batch(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.play("hung-command", until="working")
    activity = run_of(user, hermes, "birch")["activity"]
    assert (activity["doing"], activity["tool"]) == ("tool", "terminal")
    assert codes(user) == []
    [finding] = user.findings(*later(60))
    assert finding["code"] == "silent"
    assert "sleep 170" in finding["summary"]

    assert user.remedy("kill", hermes.id("birch"))["status"] == "done"
    hermes.model.gets("top", result("alder"))
    assert start_time(hermes.terminal.pid)


def test_kill_ends_the_owner_of_a_looping_child(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.play("looping", until="working")
    until(lambda: codes(user) == ["looping"], 90, "the loop to be found")
    killed = user.remedy("kill", hermes.id("alder"))
    assert {touch["id"] for touch in killed["touches"]} == {hermes.id("alder"), hermes.id("top")}
    assert not hermes.model.goes_on("alder")
    assert run_of(user, hermes, "alder")["execution"]["outcome"] == "killed"
    assert codes(user) == []


def test_a_synchronous_child_is_cut_off_and_its_command_is_ended(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.interactive(say(), label="other")
    hermes.model.answered("other")
    hermes.play("oneshot-killed", until="working")
    assert run_of(user, hermes, "hazel")["execution"]["state"] == "running"
    assert codes(user) == []

    hermes.go_on()
    assert codes(user) == ["ghost", "result-lost"]
    command = hermes.command("sleep 170")
    user.remedy("kill", hermes.id("hazel"))
    assert not start_time(command)
    assert start_time(hermes.terminal.pid)

    user.remedy("redeliver", hermes.id("ginkgo"))
    assert hermes.model.copies("top", result("ginkgo")) == 1
    assert codes(user) == []


def test_a_stored_result_is_delivered_once_even_after_a_resume(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.play("pending", until="queued")
    assert codes(user, *later(5)) == []
    hermes.go_on()
    assert codes(user) == ["parent-not-run"]

    assert user.remedy("redeliver", hermes.id("oak"))["route"] == "direct"
    assert hermes.model.copies("top", result("oak")) == 1
    assert codes(user) == []
    assert "already has" in refusal(user, "redeliver", hermes.id("oak"))

    turn_has_ended(hermes)
    answered = len(hermes.model.answers("top"))
    hermes.reopen().type("Go on.")
    hermes.model.answered("top", answered + 1)
    assert not hermes.model.goes_on("top")
    assert hermes.model.copies("top", result("oak")) == 1


def test_no_row_is_edited_while_another_hermes_runs(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.play("pending")
    hermes.interactive(say(), label="other")
    hermes.model.answered("other")
    assert codes(user) == ["parent-not-run"]
    assert f"`hermes --resume {hermes.id('top')}`" in refusal(user, "redeliver", hermes.id("oak"))
    assert hermes.batches() == [("completed", "pending")]


def test_a_crashed_batch_is_quoted_whole_as_data_in_a_turn_with_no_more_permission(hermes, unstrand):
    (hermes.project / "private.txt").write_text("NOT FOR THE MODEL")
    answer = f"{result('alder')}\n@file:private.txt $(id) é\n" + "long line\n" * 5000 + "THE END"
    batch = delegate(hermes.script("alder", say(answer)), hermes.script("birch", HANG))
    hermes.interactive(do(batch), WAITING, do(shell("touch made")), options=("-t", "delegation,terminal"))
    hermes.command("sleep 170")
    hermes.wrote(result("alder"))
    hermes.wrote(WAITING["say"])
    hermes.crash()
    user = unstrand.at(hermes)
    user.env["HERMES_YOLO_MODE"] = "1"
    assert codes(user) == ["ghost", "result-lost"]

    user.remedy("redeliver", hermes.id("alder"))
    assert codes(user) == []
    turn_has_ended(hermes)
    before, request = hermes.model.requests("top")[1:3]
    prompt = [message["content"] for message in request.messages if message["role"] == "user"][-1]
    lines = [json.loads(line) for line in prompt.splitlines() if line.startswith("{")]
    assert {line["id"]: line["result"] for line in lines} == {hermes.id("alder"): answer, hermes.id("birch"): None}
    assert "NOT FOR THE MODEL" not in request.sent
    assert "have stopped" in prompt and "was cut off" in prompt
    assert ("terminal" in before.tools, request.tools) == (True, [])
    assert not (hermes.project / "made").exists()


def test_a_redeliver_whose_turn_has_not_begun_is_not_repeated(hermes, unstrand, tmp_path):
    user = unstrand.at(hermes)
    # This stands before the real program, and holds its start until the test lets it go.
    held, go = tmp_path / "hermes", tmp_path / "go"
    real = shutil.which("hermes", path=user.env["PATH"])
    held.write_text(f'#!/bin/sh\nuntil [ -e {go} ]; do sleep 0.1; done\nexec {real} "$@"\n')
    held.chmod(0o700)
    user.env["PATH"] = f"{tmp_path}:{user.env['PATH']}"
    hermes.play("pending")
    assert user.remedy("redeliver", hermes.id("oak"), "--timeout", "1", status=None)["status"] == "unknown"
    assert "an earlier `redeliver`" in refusal(user, "redeliver", hermes.id("oak"))
    go.touch()
    hermes.model.gets("top", result("oak"))
    turn_has_ended(hermes)
    assert hermes.model.copies("top", result("oak")) == 1
    assert codes(user) == []


def test_commands_in_the_background_are_ended(hermes, unstrand):
    user = unstrand.at(hermes)
    start = [do(shell(f"cd / && sleep {seconds}", background=True)) for seconds in (171, 172)]
    hermes.interactive(do(delegate(hermes.script("alder", *start, say(gate="wait"), SILENT))), WAITING)
    server, awaited = hermes.command("sleep 171"), hermes.command("sleep 172")
    hermes.model.asked("alder", 3)
    request = hermes.model.requests("alder")[-1]
    request.step.clear()
    request.step.update(do(("process", {"action": "wait", "session_id": re.findall(r"proc_\w+", request.sent)[-1]})))
    hermes.model.open("wait")
    until(lambda: run_of(user, hermes, "alder")["activity"]["tool"] == "process", 30, "the wait")

    user.remedy("kill", hermes.id("alder"))
    assert (bool(start_time(server)), start_time(awaited)) == (True, None)
    hermes.model.asked("alder", 4)
    hermes.crash()
    assert start_time(server)
    user.remedy("kill", hermes.id("alder"))
    assert not start_time(server)


def test_a_result_whose_turn_failed_is_found_and_then_answered_without_a_copy(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.play("delivered-unanswered", until="stranded")
    assert codes(user) == []
    assert codes(user, *later(5)) == ["parent-not-run"]
    assert "type any message in its terminal" in refusal(user, "redeliver", hermes.id("quince"))

    hermes.go_on()
    user.remedy("redeliver", hermes.id("quince"))
    assert hermes.model.copies("top", result("quince")) == 1
    assert codes(user) == []


def test_a_result_that_new_left_behind_names_the_command_to_type(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.play("new-session", until="stranded")
    assert codes(user) == ["parent-not-run"]
    assert f"`/resume {hermes.id('top')}`" in refusal(user, "redeliver", hermes.id("alder"))
    hermes.go_on()
    until(lambda: codes(user) == [], 30, "the finding to clear")


def test_a_crashed_gateway_is_given_its_finished_child_and_answers_in_the_chat(hermes, unstrand):
    hermes.play("gateway-edit-salvages", until="stranded")
    user = unstrand.at(hermes)
    assert codes(user) == ["ghost", "result-lost"]
    hermes.irc.heard.clear()

    user.remedy("redeliver", hermes.id("alder"))
    assert hermes.model.copies("top", result("alder")) == 1
    until(lambda: "PRIVMSG operator :Noted." in hermes.irc.heard, 60, "the reply in the chat")
    assert codes(user) == []


def test_a_profile_gets_its_result_and_a_message(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.run("profile", "create", "second", "--clone", "--no-alias")
    child = hermes.script("alder", ECHO, done("alder"))
    parent = hermes.script("top", do(delegate(child)), say(after=["alder"], sleep=3))
    hermes.run("-p", "second", "chat", "-Q", "-q", parent)
    hermes.state /= "profiles/second"
    [finding] = user.findings()
    assert finding["source"].endswith("profiles/second")

    user.remedy("redeliver", finding["id"])
    assert hermes.model.copies("top", result("alder")) == 1
    turn_has_ended(hermes)
    user.remedy("send", hermes.id("top"), "Now write it down")
    hermes.model.gets("top", "Now write it down")


def test_the_monitor_follows_a_crash_within_seconds(hermes, unstrand):
    user = unstrand.at(hermes)
    hermes.run("-z", hermes.script("earlier", say()))
    with user.terminal(columns=160) as monitor:
        hermes.play("hung-command", until="working")
        monitor.expect("sleep 170", 10)
        hermes.crash()
        monitor.expect("result lost", 10)
