"""What a person types into the real Codex, and what our remedies keep of that."""

import json
import signal
import time

from processes import until
from remedy_cases import in_minutes
from rig.codex.program import V1, shell, wait
from rig.steps import SILENT, WAITING, do, done, say
from watching import Watch


def turn_settings(codex, label):
    lines = map(json.loads, codex.rollout(label).read_text().splitlines())
    turns = [line["payload"] for line in lines if line["type"] == "turn_context"]
    return [(turn["model"], turn.get("effort"), turn["cwd"]) for turn in turns]


def test_a_message_to_a_closed_session_keeps_its_model_and_its_last_folder(codex, unstrand):
    options = ("exec", "--skip-git-repo-check", "-m", "gpt-6.2-sol", "-c", "model_reasoning_effort=high")
    codex.start(*options, codex.script("top", say("One."), say("Two."), say("Three."))).wait(60)
    codex.project = codex.project.rename(codex.home / "renamed")
    codex.start(*options, "-C", str(codex.project), "resume", codex.id("top"), "Go on.").wait(60)

    unstrand.at(codex).remedy("send", codex.id("top"), "Once more.")
    codex.turn_ended("top", 3)
    assert turn_settings(codex, "top")[1:] == [("gpt-6.2-sol", "high", str(codex.project))] * 2


def test_a_review_is_killed_through_its_session(codex, unstrand):
    terminal = codex.interactive(say("One."))
    codex.turn_ended("top")
    terminal.type(f"/review {codex.script('review', SILENT)}")
    user = unstrand.at(codex)
    [review] = until(
        lambda: [run for run in user.json("list")["runs"] if run["execution"]["state"] == "running"], 60, "the review"
    )
    send = ("send", codex.id("top"), "Hello.", "--dry-run")
    until(lambda: "in a review" in user.run(*send, status=None).stderr, 20, "the session's file to show the review")

    user.remedy("kill", review["id"])
    terminal.shows("interrupted")


def test_what_a_child_answers_to_a_person_is_not_owed_to_its_parent(codex, unstrand):
    codex.configure(V1)
    child = codex.v1_child("cedar", done("cedar"), say("Because of the tests."))
    codex.interactive(do(child), say("Soon.", calls=[shell("true")], after=["cedar"]), say("All done."))
    codex.turn_ended("top")
    user = unstrand.at(codex)
    until(lambda: user.json("list")["runs"][0]["inbox"]["parentHasResult"], 60, "the result to be read")
    codex.queue("cedar", "Why?")
    codex.turn_ended("cedar", 2)
    assert user.findings("--at", in_minutes(40)) == []


def test_an_archived_session_has_no_finding_and_is_sent_nothing(codex, unstrand):
    codex.start("exec", "--skip-git-repo-check", codex.script("top", do(codex.child("alder", SILENT)), WAITING)).wait(
        60
    )
    user = unstrand.at(codex)
    assert user.findings("--at", in_minutes(40))
    codex.run("archive", codex.id("top"))
    assert user.findings("--at", in_minutes(40)) == []
    assert "codex unarchive" in user.run("send", codex.id("top"), "Hello.", "--yes", status=1).stderr


def test_a_renamed_session_has_its_name_and_archiving_it_raises_no_alert(codex, unstrand):
    terminal = codex.interactive(do(codex.child("alder", SILENT)), WAITING)
    codex.model.answered("top", 2)
    codex.model.asked("alder")
    user = unstrand.at(codex)
    terminal.type("/rename Login bug")
    until(lambda: user.json("list")["sessions"][0]["label"] == "Login bug", 30, "the new name")
    with Watch(user) as watch:
        watch.expect("summary")
        terminal.kill()
        codex.run("archive", codex.id("top"))
        until(lambda: user.json("list")["runs"][0]["execution"]["state"] == "ended", 30, "the child to end")
        unarchived_at = time.time()
        codex.run("unarchive", codex.id("top"))
        assert watch.expect("opened")["arrived"] > unarchived_at


def test_a_suspended_session_can_be_killed(codex, unstrand):
    process = codex.headless(do(codex.child("elm", SILENT)), do(wait()))
    codex.model.asked("elm")
    codex.waits("top")
    process.send_signal(signal.SIGSTOP)
    unstrand.at(codex).remedy("kill", codex.id("top"))
    process.wait(30)


def test_the_monitor_finds_the_runs_that_codex_spawns_in_another_state_folder(codex, unstrand):
    user = unstrand.at(codex)
    user.env["XDG_STATE_HOME"] = codex.env["XDG_STATE_HOME"] = str(codex.home / "elsewhere")
    server = {
        "command": str(user.binary),
        "args": ["mcp", "--", "true"],
        "required": True,
        "env_vars": ["XDG_STATE_HOME"],
    }
    with (codex.state / "config.toml").open("a") as config:
        config.write(
            "[mcp_servers.unstrand]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in server.items())
        )
    codex.headless(do(("mcp__unstrand.sessions_spawn", {"task": "job"})), say("Over.")).wait(60)
    assert [run["runtime"] for run in user.json("list")["runs"]] == ["engine"]
