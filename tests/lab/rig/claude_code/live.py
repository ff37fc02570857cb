"""Sessions that still run. After its last moment, each scenario proves the remedy with Claude Code's own means."""

import json
import os
import signal
import time
from typing import Any

from processes import until
from rig.base import Moments
from rig.claude_code.homes import HANG, terminal_closed
from rig.claude_code.program import ClaudeCode, shell
from rig.steps import WAITING, do, done, fail, result, say

#: Prints the answer that the scenario left for this event and agent, once.
HOOK = """
import json, pathlib, sys
event = json.load(sys.stdin)
answer = pathlib.Path.home() / f"answer-{event['hook_event_name']}-{event.get('agent_id', event['session_id'])}"
if answer.exists():
    print(answer.read_text())
    answer.unlink()
"""


def _answer_hook(rig: ClaudeCode, event: str, label: str, answer: dict[str, Any]) -> None:
    (rig.home / "hook.py").write_text(HOOK)
    (rig.home / f"answer-{event}-{rig.id(label)}").write_text(json.dumps(answer))
    rig.configure(hooks={event: [{"hooks": [{"type": "command", "command": f"python3 {rig.home}/hook.py"}]}]})


def _add_context(rig: ClaudeCode, event: str, label: str, text: str) -> None:
    _answer_hook(rig, event, label, {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})


def idle(rig: ClaudeCode) -> Moments:
    rig.interactive(say("Idle."))
    rig.model.answered("top")
    until(lambda: rig.entry().get("status") == "idle", 60, "the session to be idle")
    yield "idle"
    rig.post("top", "A line.\n" * 12000 + "The end.")
    rig.model.gets("top", "The end.")


def skips_permissions(rig: ClaudeCode) -> Moments:
    """A session that skips permissions holds a posted message for its user."""
    # Claude Code refuses this mode to root outside a sandbox.
    rig.env["IS_SANDBOX"] = "1"
    rig.configure(skipDangerousModePermissionPrompt=True)
    rig.interactive(say("Idle."), options=("--dangerously-skip-permissions",))
    rig.model.answered("top")
    time.sleep(1)
    yield "idle"
    rig.post("top", "Any news?")
    assert not rig.model.goes_on("top")


def failed_turn(rig: ClaudeCode) -> Moments:
    """The turn that held a result failed. The API works again, and nothing tries again."""
    rig.interactive(do(rig.child("measure", done("measure", gate="idle"))), WAITING, fail(429))
    rig.model.answered("top", 2)
    rig.model.open("idle")
    rig.model.asked("top", 5)
    time.sleep(1)
    rig.model.skip("top")
    yield "stranded"
    rig.post("top", "Any news?")
    rig.model.gets("top", result("measure"))


def hung_command(rig: ClaudeCode) -> Moments:
    hung = rig.child("hung", do(shell("sleep 601")), done("hung"))
    rig.idle_parent(hung, rig.child("hung too", do(shell("sleep 602")), done("hung too")))
    command = rig.command("sleep 601")
    rig.command("sleep 602")
    yield "working"
    os.killpg(os.getpgid(command), signal.SIGTERM)
    rig.model.gets("top", result("hung"))
    assert not rig.model.has("top", result("hung too"))


def two_loops(rig: ClaudeCode) -> Moments:
    """Hooks that are added to a running session steer one child, and stop the other."""
    rig.idle_parent(*(rig.child(label, do(shell("sleep 1"), again=True)) for label in ("steer", "stop")))
    rig.model.asked("steer", 2)
    rig.model.asked("stop", 2)
    yield "working"
    _add_context(rig, "PostToolUse", "steer", "Try another way.")
    rig.model.gets("steer", "Try another way.")
    _answer_hook(rig, "PreToolUse", "stop", {"continue": False, "stopReason": "Stopped by the operator."})
    rig.model.gets("top", 'Agent "stop"')


def hook_on_resume(rig: ClaudeCode) -> Moments:
    """A hook hands over a lost result when the user resumes. No turn runs before that."""
    yield from terminal_closed(rig)
    yield "stranded"
    _add_context(rig, "SessionStart", "top", result("list the owners"))
    rig.open_terminal("--resume", rig.id("top")).shows("❯")
    assert not rig.model.goes_on("top")
    rig.terminal.type("Go on.")
    rig.model.gets("top", result("list the owners"))


def background_working(rig: ClaudeCode) -> Moments:
    rig.background(do(rig.child("work on", HANG, done("work on"))), WAITING)
    rig.command("sleep 600")
    time.sleep(2)
    yield "working"
    job = rig.entry()["jobId"]
    rig.run("stop", job)
    yield "stopped"
    rig.run("respawn", job)
    rig.model.gets("top", result("work on"))
