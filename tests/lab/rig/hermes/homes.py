"""Scenarios that end with no process left, so that their homes can be kept."""

import time

from rig.base import Moments
from rig.hermes.program import Hermes, delegate, shell
from rig.steps import SILENT, WAITING, do, done, fail, result, say

ECHO = do(shell("echo checked"))
HANG = do(shell("sleep 170"))
NOTICE = "[ASYNC DELEGATION BATCH"


def healthy(rig: Hermes) -> Moments:
    alder = rig.script("alder", ECHO, done("alder"))
    birch = rig.script("birch", ECHO, ECHO, done("birch", gate="go"))
    rig.interactive(do(delegate(alder, birch)), do(delegate(rig.script("cedar", done("cedar", sleep=1)))), WAITING)
    rig.model.gets("top", result("cedar"))
    rig.model.asked("birch", 3)
    yield "working"
    rig.model.open("go")
    rig.model.gets("top", result("birch"))
    yield "delivered"
    rig.leave()


def oneshot_nested(rig: Hermes) -> None:
    rig.configure(delegation={"max_spawn_depth": 2})
    leaves = delegate(rig.script("elder", ECHO, done("elder")), rig.script("fir", done("fir")))
    lead = rig.script("dogwood", do(leaves), done("dogwood"))
    rig.headless(do(delegate(lead, role="orchestrator"))).wait(180)
    rig.expect("dogwood", "it is synchronous, so it has no row; the parent read its result")


def oneshot_killed(rig: Hermes) -> Moments:
    process = rig.headless(do(delegate(rig.script("ginkgo", done("ginkgo")), rig.script("hazel", HANG))))
    rig.model.finished("ginkgo")
    rig.wrote(result("ginkgo"))
    rig.command("sleep 170")
    yield "working"
    rig.crash(process.pid)
    rig.strands("ginkgo", "it is synchronous, with no row, and the process died before its sibling ended")
    rig.strands("hazel", "it has no row, and the process died while it was in a tool", sigkill=True)


def query_exits(rig: Hermes) -> None:
    rig.query(do(delegate(rig.script("ironwood", ECHO, SILENT))), say(sleep=4)).wait(180)
    rig.strands("ironwood", "hermes chat -q ended with the parent's turn")


def query_drops_result(rig: Hermes) -> None:
    rig.query(do(delegate(rig.script("juniper", ECHO, done("juniper")))), say(after=["juniper"], sleep=3)).wait(180)
    rig.strands("juniper", "it finished in time, and hermes chat -q ended without delivering")


def _half_done(rig: Hermes, finished: str, looping: str) -> None:
    loop = rig.script(looping, *[do(shell("echo same"))] * 12, SILENT)
    rig.interactive(do(delegate(rig.script(finished, ECHO, done(finished)), loop)), WAITING)
    rig.model.asked(looping, 13)


def crashed(rig: Hermes) -> Moments:
    _half_done(rig, "kapok", "larch")
    yield "working"
    rig.crash()
    rig.strands("kapok", "its batch never ended; the row says running and its owner is dead")
    rig.strands("larch", "it made one call 12 times, and the process died while it waited for the model")


def told_unknown(rig: Hermes) -> Moments:
    _half_done(rig, "maple", "nutmeg")
    rig.crash()
    rig.reopen()
    rig.model.gets("top", "outcome unknown")
    yield "stranded"
    rig.leave()
    rig.strands("maple", "the row says delivered, but the parent was told only that the outcome is unknown")
    rig.expect("nutmeg", "it was cut off, and the parent was told that its outcome is unknown")


def _waiting_result(rig: Hermes, label: str) -> None:
    rig.interactive(do(delegate(rig.script(label, ECHO, done(label, sleep=1)))), SILENT)
    rig.model.finished(label)
    rig.stored()


def pending(rig: Hermes) -> Moments:
    _waiting_result(rig, "oak")
    yield "queued"
    rig.crash()
    rig.strands("oak", "it was stored while the parent was in a turn, and then the process died")


def resumed(rig: Hermes) -> Moments:
    _waiting_result(rig, "pine")
    rig.crash()
    yield "stranded"
    rig.reopen()
    rig.model.gets("top", result("pine"))
    rig.leave()
    rig.expect("pine", "it was delivered when the session was resumed")


def delivered_unanswered(rig: Hermes) -> Moments:
    rig.interactive(do(delegate(rig.script("quince", done("quince", sleep=2)))), WAITING, fail(400))
    rig.model.asked("top", 3)
    time.sleep(6)
    rig.model.skip("top")
    yield "stranded"
    rig.leave()
    rig.strands("quince", "the row says delivered, and the parent's model refused that turn")


def failures(rig: Hermes) -> None:
    rowan = rig.script("rowan", ECHO, fail(429))
    spruce = rig.script("spruce", fail(500, again=False), done("spruce"))
    rig.interactive(do(delegate(rowan, spruce, rig.script("teak", fail(400)))), WAITING)
    rig.model.gets("top", result("spruce"), 300)
    rig.leave()


def stopped(rig: Hermes) -> Moments:
    rig.interactive(do(delegate(rig.script("upas", ECHO, HANG))), WAITING)
    rig.command("sleep 170")
    yield "working"
    rig.terminal.type("/stop")
    rig.model.gets("top", NOTICE)
    rig.leave()
    rig.expect("upas", "the user typed /stop, and the parent was told", stopped=True)


def gateway_healthy(rig: Hermes) -> Moments:
    process = rig.gateway(do(delegate(rig.script("vine", ECHO, done("vine", sleep=2)))), WAITING)
    rig.model.gets("top", result("vine"))
    time.sleep(2)
    yield "delivered"
    process.terminate()
    process.wait(60)
