"""Strands with a remedy. After its last moment, each scenario proves the remedy with Hermes's own means or an edit."""

import json
import signal
import time

from plays import Json
from rig.base import Moments
from rig.hermes.homes import HANG, NOTICE, delivered_unanswered, pending
from rig.hermes.program import Hermes, delegate, shell
from rig.steps import SILENT, WAITING, do, done, result

LOOP = do(shell("echo same"), again=True, sleep=1)


def _half_done(rig: Hermes, sibling: Json = SILENT) -> tuple[Json, Json]:
    """The parent's steps for a batch in which `alder` finishes, and `birch` does not."""
    return do(delegate(rig.script("alder", done("alder")), rig.script("birch", sibling, done("birch")))), WAITING


def _crash_half_done(rig: Hermes, pid: int) -> None:
    rig.model.finished("alder")
    rig.wrote(result("alder"))
    rig.model.asked("birch")
    rig.crash(pid)


def _salvage(rig: Hermes) -> None:
    """Writes the finished child's answer into the row, with no Hermes running."""
    [row], now = rig.sql("SELECT * FROM async_delegations"), time.time()
    results = [
        {"task_index": 0, "status": "completed", "summary": result("alder")},
        {"task_index": 1, "status": "interrupted", "summary": None, "error": "cut off by a crash"},
    ]
    event = json.loads(row["task_json"]) | {
        "type": "async_delegation",
        "delegation_id": row["delegation_id"],
        "session_key": row["origin_session"],
        "parent_session_id": row["parent_session_id"],
        "status": "completed",
        "results": results,
        "completed_at": now,
    }
    edit = """UPDATE async_delegations SET state = 'completed', completed_at = ?, updated_at = ?, event_json = ?,
        result_json = ? WHERE delegation_id = ? AND state IN ('running', 'unknown') AND delivery_state = 'pending'"""
    rig.sql(edit, now, now, json.dumps(event), json.dumps({"results": results}), row["delegation_id"])


def edit_salvages(rig: Hermes) -> Moments:
    _crash_half_done(rig, rig.interactive(*_half_done(rig)).pid)
    yield "stranded"
    _salvage(rig)
    rig.reopen()
    rig.model.gets("top", result("alder"))


def gateway_edit_salvages(rig: Hermes) -> Moments:
    _crash_half_done(rig, rig.gateway(*_half_done(rig)).pid)
    yield "stranded"
    _salvage(rig)
    rig.gateway()
    rig.model.gets("top", result("alder"))


def edit_redelivers(rig: Hermes) -> Moments:
    yield from delivered_unanswered(rig)
    yield "closed"
    rig.sql("""UPDATE async_delegations SET delivery_state = 'pending', delivered_at = NULL, delivery_claim = NULL,
        delivery_claimed_at = NULL""")
    rig.reopen()
    rig.model.gets("top", result("quince"))


def headless_resume(rig: Hermes) -> Moments:
    """A quoted result reaches the parent, and its row stays pending."""
    yield from pending(rig)
    yield "stranded"
    rig.resume("top", result("oak"))
    assert rig.model.has("top", result("oak"))
    assert rig.batches() == [("completed", "pending")]


def new_session(rig: Hermes) -> Moments:
    rig.interactive(do(delegate(rig.script("alder", done("alder", gate="go")))), WAITING)
    rig.model.answered("top", 2)
    time.sleep(2)
    rig.terminal.type("/new now")
    time.sleep(4)
    rig.model.open("go")
    rig.stored()
    yield "stranded"
    rig.terminal.type(f"/resume {rig.id('top')}")
    rig.model.gets("top", result("alder"))


def hung_command(rig: Hermes) -> Moments:
    """One child hangs in `sleep 170`, which holds up its batch."""
    rig.interactive(*_half_done(rig, HANG))
    rig.model.finished("alder")
    rig.wrote(result("alder"))
    rig.wrote(WAITING["say"])
    command = rig.command("sleep 170")
    yield "working"
    rig.kill(command, signal.SIGTERM)
    rig.model.gets("top", result("alder"))


def looping(rig: Hermes) -> Moments:
    rig.interactive(do(delegate(rig.script("alder", LOOP))), WAITING)
    rig.model.asked("alder", 3)
    yield "working"
    rig.terminal.kill(signal.SIGTERM)
    assert not rig.model.goes_on("alder")


def gateway_looping(rig: Hermes) -> Moments:
    """SIGTERM stops the child, and the gateway's next start tells the parent."""
    process = rig.gateway(do(delegate(rig.script("alder", LOOP))), WAITING)
    rig.model.asked("alder", 3)
    yield "working"
    rig.kill(process.pid, signal.SIGTERM)
    yield "stopped"
    rig.gateway()
    rig.model.gets("top", NOTICE)


def loop_limit(rig: Hermes) -> None:
    """A child repeats one call until its budget of 50 is spent, and Hermes calls that completed."""
    child = rig.script("alder", *[do(shell("echo same"))] * 50, done("alder"))
    rig.headless(do(delegate(child))).wait(300)
    assert rig.model.has("top", "max_iterations")


def profile(rig: Hermes) -> None:
    rig.run("profile", "create", "second", "--clone", "--no-alias")
    rig.run("-p", "second", "-z", rig.script("top", do(delegate(rig.script("alder", done("alder"))))))
    assert rig.model.has("top", result("alder"))
    assert (rig.state / "profiles/second/state.db").exists()
