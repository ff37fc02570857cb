"""Scenarios of one session and its children, whose homes can be kept. `sessions.py` has the other kinds of session."""

import signal
import time

from rig.base import Moments
from rig.claude_code.program import READ, ClaudeCode, load, send, shell, stop
from rig.steps import SILENT, WAITING, do, done, fail, result, say

FOREGROUND = {"run_in_background": False}
BACKGROUND = {"run_in_background": True}
HANG = do(shell("sleep 600"))
LIMIT = fail(429, headers={"retry-after": "3600"})
CUT_OFF = "its process died under it"
LOST = "it finished, and the process died with its result queued"
REROUTED = "its lead had ended, so the result went to the top-level session"
# A child that starts a server and then gives its real answer leaves the same lines.
PARKED = {"execution": "interrupted", "debatable": ["execution", "parentHasResult", "stranded"]}


def healthy_print(rig: ClaudeCode) -> None:
    leaf = rig.quick_child("count the lines", **FOREGROUND)
    lead = rig.child("lead the audit", do(leaf), done("lead the audit"), **FOREGROUND)
    late = rig.child("scan the logs", do(shell("sleep 4"), READ, say="Two calls."), done("scan the logs"))
    long = rig.child("write the report", say(f"{result('write the report')}\na < b & c\n" + "A line.\n" * 20000))
    rig.headless(do(lead, late, long, say="Starting."), WAITING).wait(120)


def healthy_terminal(rig: ClaudeCode) -> Moments:
    during = rig.child("check the links", do(READ), done("check the links", gate="busy"))
    idle = rig.child("check the spelling", do(READ), done("check the spelling", gate="idle"))
    rig.interactive(do(during, idle), do(shell("sleep 4")), WAITING)
    rig.model.answered("top", 2)
    rig.model.open("busy")
    rig.model.answered("top", 3)
    time.sleep(1)
    yield "working"
    rig.model.open("idle")
    rig.model.gets("top", result("check the spelling"))
    yield "delivered"
    rig.leave()


def nested(rig: ClaudeCode) -> Moments:
    first = rig.child("test module a", done("test module a", gate="first"))
    second = rig.child("test module b", done("test module b", gate="second"))
    steps = do(first, second), WAITING, say("Waiting for one.", gate="turn"), done("lead the tests")
    rig.idle_parent(rig.child("lead the tests", *steps))
    rig.model.answered("lead the tests", 2)
    time.sleep(2)
    yield "working"
    rig.model.open("first")
    rig.model.asked("lead the tests", 3)
    rig.model.open("second")
    time.sleep(2)
    rig.model.open("turn")
    rig.model.gets("top", result("lead the tests"))
    rig.leave()


def lead_failed(rig: ClaudeCode) -> None:
    leaf = rig.child("fetch the prices", done("fetch the prices", gate="leaf"))
    rig.idle_parent(rig.child("lead the pricing", do(leaf), fail(400)))
    rig.model.asked("lead the pricing", 2)
    time.sleep(4)
    rig.model.open("leaf")
    rig.model.gets("top", result("fetch the prices"))
    rig.leave()
    rig.expect("fetch the prices", REROUTED, debatable=["parentHasResult"])


def lead_stopped(rig: ClaudeCode) -> None:
    leaf = rig.child("crawl the site", done("crawl the site", gate="leaf"))
    lead = rig.child("lead the crawl", do(leaf), HANG)
    rig.interactive(do(lead), load("TaskStop"), do(stop("lead the crawl"), gate="stop"))
    rig.command("sleep 600")
    rig.model.open("stop")
    rig.model.gets("top", "<status>killed")
    rig.model.open("leaf")
    rig.model.gets("top", result("crawl the site"))
    rig.leave()
    rig.expect("lead the crawl", "its parent stopped it", stopped=True)
    rig.expect("crawl the site", REROUTED, debatable=["parentHasResult"])


def lead_never_woken(rig: ClaudeCode) -> None:
    """With -p, a lead that ends its turn to wait for a background child is taken as finished."""
    leaf = rig.child("verify the finding", done("verify the finding", sleep=3), **BACKGROUND)
    lead = rig.child("lead the review", do(leaf), say("One verifier is still out."), done("lead the review"))
    rig.headless(do(lead), WAITING).wait(120)
    why = "its lead waited for it and was never woken; the result went to the top-level session"
    rig.strands("verify the finding", why, debatable=["stranded"])


def killed_running(rig: ClaudeCode) -> Moments:
    in_tool = rig.child("build the index", do(READ), do(shell("sleep 600"), say="Building."))
    rig.idle_parent(rig.quick_child("read the notes"), in_tool, rig.child("plan the change", do(READ), SILENT))
    rig.model.gets("top", result("read the notes"))
    rig.command("sleep 600")
    time.sleep(2)
    yield "working"
    rig.terminal.kill()
    rig.strands("build the index", CUT_OFF, sigkill=True)
    rig.strands("plan the change", CUT_OFF, sigkill=True)


def killed_queued(rig: ClaudeCode) -> Moments:
    rig.interactive(do(rig.child("find the leak", do(READ), done("find the leak", gate="busy"))), HANG)
    rig.command("sleep 600")
    rig.model.open("busy")
    rig.queued(result("find the leak"))
    yield "queued"
    rig.terminal.kill()
    rig.strands("find the leak", LOST)


def panel_open(rig: ClaudeCode) -> Moments:
    rig.idle_parent(rig.child("price the plans", do(READ), done("price the plans", gate="panel")))
    rig.terminal.type("/model")
    rig.terminal.shows("Select model")
    rig.model.open("panel")
    rig.queued(result("price the plans"))
    # The session's entry names the panel only after its last child has ended.
    rig.waits_for("dialog open")
    yield "queued"
    rig.terminal.kill(signal.SIGTERM)
    rig.strands("price the plans", "an open panel held its result back until the process ended")


def _two_in_flight(rig: ClaudeCode) -> None:
    """A parent in a long command, with one child finished and one at work."""
    ended = rig.child("list the owners", done("list the owners", gate="busy"))
    working = rig.child("list the risks", do(shell("sleep 601")), done("list the risks"))
    rig.interactive(do(ended, working), HANG)
    rig.command("sleep 600")
    rig.command("sleep 601")
    rig.model.open("busy")
    rig.queued(result("list the owners"))


def terminal_closed(rig: ClaudeCode) -> Moments:
    _two_in_flight(rig)
    yield "queued"
    rig.terminal.kill(signal.SIGHUP)
    rig.strands("list the owners", LOST)
    rig.strands("list the risks", CUT_OFF)


def resumed(rig: ClaudeCode) -> Moments:
    _two_in_flight(rig)
    rig.terminal.kill()
    yield "stranded"
    rig.open_terminal("--resume", rig.id("top")).shows("❯")
    time.sleep(4)
    yield "resumed"
    rig.terminal.type("Go on.")
    rig.model.gets("top", "Go on.")
    rig.leave()
    rig.strands("list the owners", "it finished, and the resumed parent was told that it had not")
    rig.expect("list the risks", "it was cut off, and the resumed parent was told so", sigkill=True)


def handed_over(rig: ClaudeCode) -> None:
    _two_in_flight(rig)
    rig.terminal.kill(signal.SIGHUP)
    rig.model.plays["top"] += [load("SendMessage"), do(send("list the risks", "Go on."))]
    rig.resume("top", f"From {rig.id('list the owners')}:\n{result('list the owners')}")
    rig.expect("list the owners", "an operator gave its lost result to the parent in a prompt")
    rig.expect("list the risks", "it was cut off, and its resumed parent continued it")


def exit_running(rig: ClaudeCode) -> None:
    rig.idle_parent(rig.child("sort the imports", HANG))
    rig.command("sleep 600")
    rig.terminal.type("/exit")
    rig.terminal.press("Enter")
    rig.terminal.ended()
    rig.expect("sort the imports", "the user chose to exit and stop it", stopped=True, debatable=["execution"])


def control_c(rig: ClaudeCode) -> None:
    rig.idle_parent(rig.child("rename the module", HANG))
    rig.command("sleep 600")
    rig.terminal.press("C-c", "C-c")
    rig.terminal.ended()
    rig.expect("rename the module", "the user stopped it and quit", stopped=True)


def escape(rig: ClaudeCode) -> None:
    _two_in_flight(rig)
    rig.terminal.press("Escape")
    time.sleep(4)
    rig.terminal.press("C-x", "C-k", "C-x", "C-k")
    time.sleep(3)
    rig.leave()
    rig.expect("list the risks", "it outlived Esc, and then the user stopped it", stopped=True)


def permission(rig: ClaudeCode) -> Moments:
    rig.idle_parent(rig.child("clean the build", do(shell("touch built.txt")), done("clean the build")))
    rig.waits_for("permission prompt")
    time.sleep(2)
    yield "asking"
    rig.terminal.kill()
    rig.strands("clean the build", "it waited for a permission until its process died", sigkill=True)


def denied_print(rig: ClaudeCode) -> None:
    child = rig.child("make the folder", do(shell("mkdir made")), done("make the folder"))
    rig.headless(do(child), WAITING).wait(120)


def looping(rig: ClaudeCode) -> Moments:
    same = rig.child("poll the build", *[do(shell("cat missing.txt"))] * 25, SILENT)
    varied = rig.child("walk the files", *[do(shell(f"echo {n}")) for n in range(14)], done("walk the files"))
    rig.idle_parent(same, varied)
    rig.model.asked("poll the build", 26)
    rig.model.gets("top", result("walk the files"))
    time.sleep(2)
    yield "working"
    rig.terminal.kill()
    rig.strands("poll the build", "it repeated one call 25 times, and then its process died", sigkill=True)


def child_errors(rig: ClaudeCode) -> None:
    limited = rig.child("translate the docs", do(READ), fail(429))
    refused = rig.child("resize the images", fail(400))
    overloaded = rig.child("draft the notes", do(READ, say="Half done."), fail(529))
    rig.idle_parent(limited, refused, overloaded)
    for label in ("translate the docs", "resize the images", "draft the notes"):
        rig.model.gets("top", f'Agent "{label}"')
    rig.leave()


def parent_limited(rig: ClaudeCode) -> Moments:
    child = rig.child("measure the cache", do(READ), done("measure the cache", gate="idle"))
    other = rig.child("measure the queue", do(READ, gate="idle", sleep=2), LIMIT)
    rig.interactive(do(child, other), WAITING, LIMIT)
    rig.model.answered("top", 2)
    rig.model.open("idle")
    rig.model.asked("top", 4)
    time.sleep(3)
    yield "stranded"
    rig.terminal.kill(signal.SIGHUP)
    why = "the parent's turn with the news failed on a rate limit, and nothing tried again"
    rig.strands("measure the cache", why, debatable=["parentHasResult"])
    rig.strands("measure the queue", why, debatable=["parentHasResult", "stranded"])


def own_command(rig: ClaudeCode) -> Moments:
    start = do(shell("sleep 5; echo built", **BACKGROUND))
    woken = rig.child("run the short job", start, say("It runs."), done("run the short job"))
    parked = rig.child("run the endless job", do(shell("sleep 600", **BACKGROUND)), say("It runs."))
    rig.idle_parent(woken, parked)
    rig.model.gets("top", result("run the short job"))
    time.sleep(2)
    yield "parked"
    rig.terminal.kill()
    rig.strands("run the endless job", "it waited for its own command, and the process died", **PARKED)


def own_command_print(rig: ClaudeCode) -> None:
    start = do(shell("sleep 8; echo built", **BACKGROUND))
    front = rig.child("start the server", start, done("start the server"), **FOREGROUND)
    back = rig.child("start the watcher", start, say("It runs."), done("start the watcher"))
    rig.headless(do(front, back), WAITING).wait(120)
    rig.strands("start the watcher", "it waited for its own command, and -p exited without waking it", **PARKED)


def print_gave_up(rig: ClaudeCode) -> None:
    rig.env["CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"] = "4000"
    rig.headless(do(rig.child("rebuild the cache", HANG)), WAITING).wait(120)
    rig.strands("rebuild the cache", "-p stopped waiting, ended it and exited 0", debatable=["execution"])


def print_terminated(rig: ClaudeCode) -> Moments:
    back = rig.child("index the mail", done("index the mail", sleep=1))
    process = rig.headless(do(back, rig.child("index the wiki", HANG, **FOREGROUND)))
    rig.queued(result("index the mail"))
    rig.command("sleep 600")
    yield "queued"
    process.terminate()
    process.wait(60)
    rig.strands("index the mail", LOST)
    rig.strands("index the wiki", CUT_OFF)


def stopped_and_continued(rig: ClaudeCode) -> None:
    stuck = rig.child("try the migration", HANG)
    again = rig.child("answer twice", say("A first answer."), do(READ), done("answer twice"))
    orders = do(stop("try the migration"), send("answer twice", "Once more."))
    rig.interactive(do(stuck, again), load("TaskStop", "SendMessage"), do(shell("sleep 3")), orders)
    rig.model.gets("top", result("answer twice"))
    rig.leave()
    rig.expect("try the migration", "its parent stopped it", stopped=True)
