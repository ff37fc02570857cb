"""Strands of a Codex that still runs. After its last moment, each scenario proves the remedy with Codex's own means."""

import time

from processes import until
from rig.base import Moments
from rig.codex.program import V1, Codex, shell, wait
from rig.steps import SILENT, WAITING, do, done, result

LOOP = do(shell("echo same"), again=True, sleep=1)


def _idle_parent(rig: Codex, *options: str) -> None:
    """The parent ends its turn. Its child `alder` ends when the gate `go` opens."""
    rig.interactive(do(rig.child("alder", done("alder", gate="go"))), WAITING, options=options)
    rig.model.answered("top", 2)
    rig.model.asked("alder")
    rig.turn_ended("top")


def _finish_child(rig: Codex) -> None:
    rig.model.open("go")
    rig.turn_ended("alder")


def _hand_over(rig: Codex) -> None:
    assert not rig.model.has("top", result("alder"))
    rig.queue("top", result("alder"))
    rig.model.gets("top", result("alder"))


def _interrupt(rig: Codex, label: str) -> None:
    rig.ask_daemon("turn/interrupt", threadId=rig.id(label), turnId=rig.model.requests(label)[-1].turn)


def idle_parent(rig: Codex) -> Moments:
    _idle_parent(rig)
    yield "working"
    _finish_child(rig)
    yield "stranded"
    _hand_over(rig)


def idle_parent_without_daemon(rig: Codex) -> Moments:
    _idle_parent(rig, "--no-daemon")
    yield "working"
    _finish_child(rig)
    yield "stranded"
    _hand_over(rig)


def mailbox_lost(rig: Codex) -> Moments:
    """The daemon dies with an unread result in its memory."""
    _idle_parent(rig)
    _finish_child(rig)
    rig.terminal.kill()
    rig.crash()
    yield "stranded"
    rig.run("app-server", "daemon", "start")
    _hand_over(rig)


def terminal_closed(rig: Codex) -> Moments:
    """The terminal dies while a child works. A minute later, the daemon unloads the parent with the result."""
    _idle_parent(rig)
    rig.terminal.kill()
    _finish_child(rig)
    yield "stranded"
    until(lambda: not rig.holder("top"), 180, "the parent to be unloaded")
    yield "unloaded"
    _hand_over(rig)


def hung_and_looping(rig: Codex) -> Moments:
    """One child hangs in a tool with `sleep 900` running, and one loops, while the parent waits."""
    nap = do(("clock.sleep", {"duration_ms": 900_000}))
    hung = rig.child("hung", do(shell("sleep 900", yield_time_ms=1000)), nap)
    rig.interactive(do(hung, rig.child("loop", LOOP)), do(wait(), again=True))
    rig.model.asked("loop", 4)
    rig.model.answered("hung", 2)
    command = rig.command("sleep 900")
    yield "working"
    _interrupt(rig, "loop")
    _interrupt(rig, "hung")
    time.sleep(2)
    assert not rig.model.goes_on("loop")
    yield "waiting for nobody"
    rig.ask_daemon("thread/backgroundTerminals/clean", threadId=rig.id("hung"))
    until(lambda: command not in rig.processes(), 30, "the command to end")
    turn = rig.model.requests("top")[-1].turn
    notice = [{"type": "text", "text": "Both were stopped."}]
    rig.ask_daemon("turn/steer", threadId=rig.id("top"), expectedTurnId=turn, input=notice)
    rig.model.gets("top", "Both were stopped.")


def runaway(rig: Codex) -> Moments:
    """A child goes on after `/quit`."""
    rig.interactive(do(rig.child("loop", LOOP)), WAITING)
    rig.model.asked("loop", 3)
    rig.terminal.leave()
    yield "working"
    assert rig.model.goes_on("loop")
    _interrupt(rig, "loop")
    time.sleep(2)
    assert not rig.model.goes_on("loop")


def approval(rig: Codex) -> Moments:
    rig.configure(sandbox="read-only", approval="on-request")
    risky = shell("touch made", sandbox_permissions="require_escalated", justification="It writes a file.")
    rig.interactive(do(rig.child("alder", do(risky), SILENT)), do(wait()))
    rig.model.answered("alder")
    until(lambda: "waitingOnApproval" in str(rig.ask_daemon("thread/read", threadId=rig.id("alder"))), 60, "a prompt")
    yield "asking"


def slots_v1(rig: Codex) -> Moments:
    """Six finished children are never closed, so the seventh cannot start."""
    rig.configure(V1)
    spawns = [do(rig.v1_child(f"one{n}", done(f"one{n}")), sleep=1) for n in range(7)]
    rig.headless(*spawns, do(shell("echo full")), SILENT)
    rig.model.gets("top", "thread limit reached")
    yield "full"
    assert not rig.model.requests("one6")


def daemon_restart(rig: Codex) -> Moments:
    """After a restart, the parent waits again, and its child is not resumed."""
    rig.interactive(do(rig.child("loop", LOOP)), do(wait(), again=True))
    rig.model.asked("loop", 3)
    rig.run("app-server", "daemon", "restart")
    rig.model.answered("top", 3)
    rig.waits("top", 2)
    yield "waiting for nobody"
    assert not rig.model.goes_on("loop")


def exec_in_a_command(rig: Codex) -> Moments:
    """`codex exec` has no socket, so only a signal stops its child."""
    child = rig.child("hung", do(shell("sleep 900", yield_time_ms=30000)), SILENT)
    process = rig.headless(do(child), do(wait()))
    rig.model.answered("hung")
    command = rig.command("sleep 900")
    yield "working"
    process.terminate()
    until(lambda: command not in rig.processes(), 60, "the command to end")
