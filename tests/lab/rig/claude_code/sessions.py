"""Scenarios whose homes can be kept: sessions that are cleared, forked or in the background, teams and workflows."""

import signal
import time
from contextlib import suppress

from plays import Json
from rig.base import Moments
from rig.claude_code.homes import CUT_OFF, HANG
from rig.claude_code.program import READ, ClaudeCode, load, shell
from rig.steps import SILENT, WAITING, do, done, fail, result, say, task


def cleared(rig: ClaudeCode) -> None:
    rig.idle_parent(rig.child("review the diff", do(READ), do(READ, gate="cleared"), done("review the diff")))
    rig.model.asked("review the diff", 2)
    rig.terminal.type("/clear")
    time.sleep(1)
    rig.terminal.type(rig.script("after clear", say("Hello.")))
    rig.model.answered("after clear")
    rig.model.open("cleared")
    rig.model.gets("after clear", result("review the diff"))
    rig.leave()
    rig.expect("review the diff", "it outlived /clear, and the new session got its result")


def forked_agent(rig: ClaudeCode) -> None:
    fork = rig.quick_child("try another way", subagent_type="fork")
    cheap = rig.quick_child("find the callers", subagent_type="Explore", model="haiku")
    rig.interactive(do(READ), do(fork, cheap), WAITING)
    rig.model.gets("top", result("try another way"))
    rig.model.gets("top", result("find the callers"))
    rig.leave()


def compacted_and_forked(rig: ClaudeCode) -> None:
    rig.idle_parent(rig.quick_child("survey the code"))
    rig.model.gets("top", result("survey the code"))
    rig.leave()
    rig.resume("top", rig.script("fork", do(rig.quick_child("survey the tests"))), "--fork-session")
    rig.resume("top", "/compact")
    rig.resume("top", "Go on.")


def _move(rig: ClaudeCode, label: str, first: Json, seconds: int) -> None:
    """Chooses to move to the background and exit. The move does not always take the child along."""
    rig.idle_parent(rig.child(label, first, do(READ), done(label)))
    rig.model.asked(label)
    time.sleep(seconds)
    rig.terminal.type("/exit")
    rig.terminal.press("Down", "Enter")
    with suppress(TimeoutError):
        rig.model.gets("top", result(label), 30)
    time.sleep(2)
    rig.run("daemon", "stop", "--any")
    if rig.model.has("top", result(label)):
        rig.expect(label, "it went on in a new background session, which got its result")
    else:
        rig.strands(label, "the move to the background dropped it", debatable=["execution", "stranded"])


def moved_while_thinking(rig: ClaudeCode) -> None:
    _move(rig, "plan the release", SILENT, 2)


def moved_in_a_command(rig: ClaudeCode) -> None:
    _move(rig, "pack the release", HANG, 8)


def background_session(rig: ClaudeCode) -> Moments:
    rig.background(do(rig.quick_child("tidy the readme")), WAITING)
    rig.model.gets("top", result("tidy the readme"))
    rig.background(do(rig.child("bump the version", do(shell("touch version")))), WAITING, label="other")
    rig.model.answered("bump the version")
    rig.waits_for("permission prompt", "other")
    yield "asking"
    rig.run("stop", rig.id("other")[:8])
    time.sleep(2)
    rig.run("daemon", "stop", "--any")
    rig.expect("bump the version", "the user ran claude stop", stopped=True, debatable=["execution"])


def background_restarted(rig: ClaudeCode) -> Moments:
    working = rig.child("sync the mirror", HANG, done("sync the mirror"))
    rig.background(do(working, rig.child("sum the sizes", done("sum the sizes", sleep=1))), do(shell("sleep 601")))
    rig.queued(result("sum the sizes"))
    time.sleep(2)
    rig.kill(rig.entry()["pid"])
    rig.model.gets("top", result("sync the mirror"))
    time.sleep(2)
    yield "stranded"
    rig.run("daemon", "stop", "--any")
    rig.expect("sync the mirror", "the supervisor restarted the session, and this run with it")
    rig.strands("sum the sizes", "the restarted parent was told that it had finished, without its result")


def team(rig: ClaudeCode) -> Moments:
    rig.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    report = ("SendMessage", {"to": "team-lead", "summary": "done", "message": result("review security")})
    sends = rig.child("review security", load("SendMessage"), do(report), say("Sent."), name="security")
    ends = rig.child("review style", do(READ), done("review style"), name="style")
    rig.interactive(do(sends, ends), WAITING, options=("--teammate-mode", "in-process"))
    for text in (result("review security"), result("review style"), "Sent."):
        rig.model.gets("top", text)
    time.sleep(2)
    yield "delivered"
    rig.terminal.kill()


def team_in_panes(rig: ClaudeCode) -> Moments:
    rig.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    # Claude Code starts a tmux server of its own, whose socket must stay in this sandbox.
    rig.env["TMUX_TMPDIR"] = rig.env["TMPDIR"]
    mate = rig.child("review the tests", do(READ), done("review the tests"), name="tests")
    rig.interactive(do(mate), WAITING, options=("--teammate-mode", "tmux"))
    rig.model.gets("top", result("review the tests"))
    time.sleep(2)
    yield "delivered"
    rig.terminal.kill(signal.SIGTERM)


def _workflow(*labels: str) -> Json:
    agents = ", ".join(f"() => agent('{task(label)}', {{label: '{label}'}})" for label in labels)
    head = "export const meta = {name: 'survey', description: 'A survey', phases: [{title: 'Look'}]}"
    return do(("Workflow", {"script": f"{head}\nphase('Look')\nreturn await parallel([{agents}])"}))


def workflow(rig: ClaudeCode) -> None:
    rig.script("look at the api", do(READ), done("look at the api"))
    rig.script("look at the cli", fail(400))
    rig.headless(_workflow("look at the api", "look at the cli"), WAITING).wait(120)


def workflow_killed(rig: ClaudeCode) -> Moments:
    rig.script("rate the schema", do(READ), done("rate the schema"))
    rig.script("rate the queries", HANG)
    process = rig.headless(_workflow("rate the schema", "rate the queries"), WAITING)
    rig.model.finished("rate the schema")
    rig.command("sleep 600")
    time.sleep(2)
    yield "working"
    rig.kill(process.pid)
    why = "it finished, and its workflow died before it reported"
    rig.strands("rate the schema", why, debatable=["parentHasResult"])
    rig.strands("rate the queries", CUT_OFF, sigkill=True)
