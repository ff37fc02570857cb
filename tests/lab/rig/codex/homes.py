"""Scenarios that end with no process left, so that their homes can be kept."""

import os
import time

from processes import until
from rig.base import Moments
from rig.codex.program import V1, Codex, encrypted, shell, v1, v2, wait
from rig.steps import SILENT, WAITING, do, done, fail, result, say

ECHO = do(shell("echo checked"))


def healthy(rig: Codex) -> None:
    """The tasks are in clear text here, as with a provider that does not encrypt them."""
    alder = rig.child("alder", ECHO, done("alder", sleep=1), clear=True)
    birch = rig.child("birch", ECHO, ECHO, done("birch", after=["alder"], sleep=2), fork="all", clear=True)
    rig.headless(ECHO, do(alder, birch), do(wait()), do(wait())).wait(120)
    rig.expect("birch", "it was read; its file begins with the parent's calls and an aborted turn")


def healthy_v1(rig: Codex) -> None:
    rig.configure(V1)
    rig.headless(
        ECHO,
        do(rig.v1_child("cedar", ECHO, done("cedar", sleep=1))),
        do(rig.v1_child("dogwood", ECHO, done("dogwood", sleep=1), fork_context=True)),
        do(rig.v1_child("elder", ECHO, SILENT)),
        do(v1("wait_agent", targets=["$id:cedar"]), after=["cedar", "dogwood"], sleep=1),
        do(v1("close_agent", target="$id:cedar")),
        do(v1("close_agent", target="$id:elder")),
        say(sleep=1),
    ).wait(120)
    rig.expect("dogwood", "it was never waited for or closed, but its notification was read")
    rig.expect("elder", "the parent closed it while it worked", stopped=True)


def never_woken(rig: Codex) -> Moments:
    fir = rig.child("fir", done("fir", sleep=1))
    ginkgo = rig.child("ginkgo", ECHO, done("ginkgo", gate="go"))
    rig.interactive(do(fir, ginkgo), do(wait()), WAITING)
    rig.model.answered("top", 3)
    rig.model.asked("ginkgo", 2)
    rig.turn_ended("top")
    yield "working"
    rig.model.open("go")
    rig.turn_ended("ginkgo")
    yield "stranded"
    rig.leave()
    rig.strands("ginkgo", "it finished after the parent's turn, and nothing woke the parent")


def _typed_later(rig: Codex, label: str, messages: int) -> None:
    rig.interactive(do(rig.child(label, ECHO, done(label, gate="go"))), WAITING)
    rig.model.answered("top", 2)
    rig.turn_ended("top")
    rig.model.open("go")
    rig.model.finished(label)
    rig.turn_ended(label)
    for count in range(messages):
        rig.terminal.type("Any news?")
        rig.turn_ended("top", 2 + count)


def recorded_unread(rig: Codex) -> Moments:
    _typed_later(rig, "hazel", 1)
    yield "stranded"
    rig.leave()
    rig.strands("hazel", "the result was written after the parent's last answer, and never sent")


def read_later(rig: Codex) -> None:
    _typed_later(rig, "ironwood", 2)
    rig.leave()
    rig.expect("ironwood", "the parent's second later turn carried the result")


def never_woken_v1(rig: Codex) -> Moments:
    rig.configure(V1)
    rig.interactive(do(rig.v1_child("juniper", done("juniper", gate="go"))), WAITING)
    rig.model.answered("top", 2)
    rig.turn_ended("top")
    rig.model.asked("juniper")
    yield "working"
    rig.model.open("go")
    rig.turn_ended("juniper")
    yield "stranded"
    rig.leave()
    rig.strands("juniper", "the parent was idle, and no turn followed")


def exec_exits(rig: Codex) -> None:
    rig.headless(do(rig.child("kapok", ECHO, SILENT)), say(sleep=3)).wait(120)
    rig.strands("kapok", "codex exec ended with the parent's turn, and took the child with it")


def crashed(rig: Codex) -> Moments:
    larch = rig.child("larch", ECHO, done("larch", sleep=2))
    maple = rig.child("maple", ECHO, do(shell("sleep 600", yield_time_ms=30000)))
    nutmeg = rig.child("nutmeg", *[do(shell("echo same"))] * 12, SILENT)
    rig.headless(do(larch, maple, nutmeg), do(shell("sleep 25", yield_time_ms=30000)))
    rig.model.finished("larch")
    rig.model.asked("nutmeg", 13)
    yield "working"
    rig.crash()
    rig.strands("larch", "it finished while the parent was in a tool, and then the process died")
    rig.strands("maple", "the process died while it was in a tool", sigkill=True)
    rig.strands("nutmeg", "it made one call 12 times, and the process died while it waited for the model")


def redelivered(rig: Codex) -> Moments:
    rig.headless(do(*(rig.child(label, ECHO, done(label, sleep=2)) for label in ("oak", "pine"))), SILENT)
    rig.model.finished("oak")
    rig.model.finished("pine")
    rig.crash()
    yield "stranded"
    rig.resume("top", f"From /root/oak: {result('oak')}")
    rig.expect("oak", "it was lost in a crash, and then quoted in a message to the parent")
    rig.strands("pine", "it was lost in a crash; the parent was resumed and still never had it")


def failures(rig: Codex) -> None:
    quince = rig.child("quince", ECHO, fail(429))
    rowan = rig.child("rowan", *[fail(500, again=False)] * 2, done("rowan"))
    spruce = rig.child("spruce", fail(400, sleep=1))
    process = rig.headless(do(quince, rowan, spruce), do(wait(20000), again=True))
    for label in ("quince", "rowan", "spruce"):
        rig.model.gets("top", f"Sender: /root/{label}\n")
    rig.model.skip("top")
    process.wait(120)


def stopped_and_followed_up(rig: Codex) -> None:
    teak = rig.child("teak", ECHO, SILENT)
    upas = rig.child("upas", say("A first answer.", sleep=2), ECHO, done("upas", sleep=3))
    stop = do(v2("interrupt_agent", target="teak"), sleep=1)
    follow_up = do(v2("followup_task", target="upas", message=encrypted("Once more.")))
    rig.interactive(do(teak, upas), do(wait()), stop, follow_up, options=("--no-daemon",))
    rig.model.finished("upas")
    rig.crash()
    rig.expect("teak", "the parent interrupted it", stopped=True)
    rig.strands("upas", "its first result was read; that of its follow-up was not")


def nested(rig: Codex) -> None:
    willow = rig.child("willow", ECHO, done("willow", sleep=1))
    yew = rig.child("yew", ECHO, done("yew", after=["vine"], sleep=2))
    vine = rig.child("vine", do(willow, yew), do(wait()), done("vine"))
    rig.headless(do(vine), do(wait()), say(after=["yew"], sleep=2)).wait(120)
    rig.strands("yew", "its lead had already answered")


def compressed(rig: Codex) -> None:
    """The rollouts are given an age of nine days, and a later start with the feature on compresses them."""
    rig.headless(do(rig.child("zelkova", ECHO, done("zelkova", sleep=1))), do(wait())).wait(120)
    for file in rig.state.glob("sessions/**/*.jsonl"):
        os.utime(file, (time.time() - 9 * 86400,) * 2)
    rig.configure(features="local_thread_store_compression = true")
    process = rig.headless(say(gate="compressed"), label="later")
    until(lambda: len(list(rig.state.glob("sessions/**/*.zst"))) == 2, 60, "both files to be compressed")
    rig.model.open("compressed")
    process.wait(120)
