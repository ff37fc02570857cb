"""Situations from public OpenClaw bug reports, each beside a healthy run that looks like it.

The numbers are those of the reports. The tests write the rows, and the expected verdicts are model-labelled.
"""

import json
import os
import socket
import sqlite3
import time
from contextlib import closing

import pytest

from built_stores import FLAGGED, NOT_STRANDED, OK, STRANDED, BuiltStore
from field_cases import HANDED_OFF
from scene import HOUR, MINUTE, Record

CHAT = "agent:main:mock-chat:direct:reader"
NO_VISIBLE_REPLY = "the parent's turn gave no visible reply"


@pytest.fixture
def store(state_copy, unstrand):
    with closing(BuiltStore(state_copy("2026.9.6-mix"), unstrand)) as built:
        yield built


@pytest.fixture
def busy_store(state_copy, unstrand):
    with closing(BuiltStore(state_copy("2026.9.6-busy"), unstrand, empty=False)) as built:
        built.pretend_gateway_is_up()
        yield built


def add_failed_delivery(store: BuiltStore, run: Record, error: str) -> None:
    """Stores a finished run as 2026.9.6 leaves it when it stops trying to wake the parent."""
    delivery = {"status": "failed", "disposition": "intentional_non_delivery", "lastError": error}
    run = run | {"delivery": delivery, "cleanupHandled": False, "suppressCompletionDelivery": True}
    store.add(run, "succeeded", delivery_status="failed", terminal_outcome="blocked", error=error)


def add_cron_run(store: BuiltStore, age: int, duration: int, sent: str | None = None) -> str:
    """Stores the task of a cron run that succeeded and sent `sent` to a chat. Returns the run's session."""
    job = store.id()
    session_id = store.id()
    start = store.now - age
    session = f"agent:main:cron:{job}:run:{session_id}"
    detail = {"kind": "cron-run", "status": "ok", "sessionId": session_id, "runAtMs": start, "durationMs": duration}
    detail |= {"summary": sent, "delivered": bool(sent), "deliveryStatus": "delivered" if sent else "not-requested"}
    run = store.delivered("scheduled-job", age, "", taskRunId=f"cron:{job}:{start}", childSessionKey=session)
    run["execution"]["endedAt"] = start + duration
    columns = {"runtime": "cron", "source_id": job, "delivery_status": "not_applicable", "progress_summary": None}
    store.task(run, "succeeded", terminal_summary=sent, detail_json=json.dumps(detail), **columns)
    return session


def test_121187_a_parent_that_read_the_result_and_stayed_silent_was_told(store):
    run = store.captured["announce"] | {"label": "met-with-silence"}
    add_failed_delivery(store, run, NO_VISIBLE_REPLY)
    with closing(sqlite3.connect(store.agent_db)) as database, database:
        sql = """UPDATE transcript_events SET event_json = replace(event_json, 'Noted.', 'NO_REPLY'),
            event_utf8_bytes = event_utf8_bytes + 2 WHERE session_id = ? AND event_json LIKE '%"Noted."%'"""
        assert database.execute(sql, [run["completionRequesterSessionId"]]).rowcount == 1
    # This run has the same error and the same parent, but no turn of that parent had its result.
    add_failed_delivery(store, store.delivered("never-read", MINUTE, run["requesterSessionKey"]), NO_VISIBLE_REPLY)
    store.now += HOUR

    store.assert_verdicts({"met-with-silence": NOT_STRANDED, "never-read": STRANDED})
    finding = store.finding("met-with-silence")
    assert finding is None or "never told" not in finding["summary"]


def test_116507_a_child_that_outlives_its_cron_run_reaches_nobody(store):
    parents = {
        "outlived": add_cron_run(store, age=6 * HOUR, duration=15_000),
        "awaited": add_cron_run(store, age=6 * HOUR, duration=2 * MINUTE, sent="The digest is ready."),
    }
    for label, parent in parents.items():
        run = store.delivered(label, 6 * HOUR - 5000, parent, delivery=HANDED_OFF)
        store.add(run, "succeeded", delivery_status="pending")
    store.assert_verdicts({"outlived": FLAGGED, "awaited": OK})


def test_119838_a_task_of_another_harness_that_says_running_for_hours_is_flagged(store):
    columns = {"task_kind": "codex-native", "child_session_key": None, "detail_json": None, "progress_summary": None}
    cron = add_cron_run(store, age=3 * HOUR + 5000, duration=7000)
    for label, age, parent in ("dead", 3 * HOUR, cron), ("fresh", MINUTE, CHAT):
        store.task(store.running(label, age, parent, taskRunId=f"codex-thread:{store.id()}"), "running", **columns)
    finished = store.delivered("finished", 3 * HOUR, CHAT, taskRunId=f"codex-thread:{store.id()}")
    store.task(finished, "succeeded", **columns)
    store.add(store.delivered("ordinary", 10 * MINUTE), "succeeded")
    not_flagged = [*OK, "not listed"]
    store.assert_verdicts({"dead": FLAGGED, "fresh": not_flagged, "finished": not_flagged, "ordinary": OK})


def test_138632_a_wake_that_was_dropped_after_ten_delays_is_stranded(store):
    add_failed_delivery(store, store.delivered("dropped", 2 * HOUR, CHAT), "the wake was deferred too often")
    store.add(store.delivered("woken", 2 * HOUR, CHAT), "succeeded")
    store.assert_verdicts({"dropped": STRANDED, "woken": OK})
    assert store.ask("audit", status=1)["findings"][0]["recovery"]["action"] == "redeliver"


@pytest.mark.parametrize(("siblings", "verdicts"), [("running", OK), ("yielded", STRANDED)])
def test_123169_a_queued_collector_is_stranded_only_if_its_siblings_are(store, siblings, verdicts):
    store.pretend_gateway_is_up()
    group = {"collect": True, "groupId": "survey", "expectsCompletionMessage": False, "swarmRequesterSessionKey": CHAT}
    group |= {"completion": {"required": False}, "delivery": {"status": "not_required"}}
    for n in range(8):
        store.add(getattr(store, siblings)(f"sibling-{n}", 10 * MINUTE, CHAT, **group), "running")
    queued = {"execution": {"status": "queued"}, "sessionStartedAt": None, "swarmLaunchPending": True}
    queued["queuedLaunch"] = store.captured["batch-2"]["queuedLaunch"]
    store.add(store.running("waiting", 10 * MINUTE, CHAT, **group | queued), "queued", started_at=None)
    # OpenClaw took this one for dead and failed it. Its parent can read the failure, so nobody waits.
    failed = store.delivered("failed", 10 * MINUTE, CHAT, endedReason="subagent-error", **group)
    failed["execution"]["outcome"] = {"status": "error", "error": "lost active execution context"}
    store.add(failed | {"collectorCompletion": {"status": "failed"}}, "failed")
    store.assert_verdicts({"sibling-0": verdicts, "waiting": verdicts, "failed": NOT_STRANDED})


def test_155644_the_lease_of_a_recreated_container_blocks_edits_only_until_it_expires(store):
    add_failed_delivery(store, store.delivered("left-behind", HOUR, CHAT), "the parent's session is unavailable")
    store.write_owner_file(pid=os.getpid(), process_start_time=1)
    now = int(time.time() * 1000)
    owner = {"pid": os.getpid(), "host": f"{socket.gethostname()}-old", "startedAt": 1}
    lease = {"scope": "gateway-owner", "lease_key": "global", "owner": store.id(), "expires_at": now + 4 * MINUTE}
    lease |= dict.fromkeys(["heartbeat_at", "created_at", "updated_at"], now - MINUTE)
    store.insert("state_leases", lease | {"payload_json": json.dumps({"owner": owner})})
    assert store.gateway() == "unknown"
    store.assert_verdicts({"left-behind": STRANDED})
    before = store.rows()
    store.run("dismiss", "left-behind", "--yes", status=None)
    assert store.rows() == before

    store.db.execute("UPDATE state_leases SET expires_at = ?, heartbeat_at = ?", [now - MINUTE, now - 6 * MINUTE])
    assert store.gateway() == "down"
    store.run("dismiss", "left-behind", "--yes")
    assert store.finding("left-behind") is None


def test_a_lost_result_is_flagged_although_its_session_was_used_again(store):
    suspended = {"status": "suspended", "suspendedAt": store.now - 4 * HOUR, "suspendedReason": "expiry"}
    lost = store.delivered("lost", 5 * HOUR, delivery=suspended, cleanupHandled=False, cleanupCompletedAt=None)
    store.add(lost, "succeeded", delivery_status="failed")
    delivered = store.add(store.delivered("delivered", 5 * HOUR), "succeeded")
    for first in (lost, delivered):
        label = f"after-{first['label']}"
        store.add(store.delivered(label, HOUR, childSessionKey=first["childSessionKey"], generation=2), "succeeded")
    store.assert_verdicts({"lost": FLAGGED, "delivered": OK, "after-lost": OK, "after-delivered": OK})


def test_a_running_child_is_judged_by_its_progress_and_not_by_its_age(busy_store):
    start = busy_store.now - 9 * HOUR
    aged = """UPDATE subagent_runs SET created_at = :start, payload_json = json_set(payload_json,
        '$.createdAt', :start, '$.sessionStartedAt', :start, '$.execution.startedAt', :start)
        WHERE payload_json ->> 'label' = 'read-manual'"""
    assert busy_store.db.execute(aged, {"start": start}).rowcount == 1
    findings = {label: run["findings"] for label, run in busy_store.runs().items() if run["findings"]}
    assert findings == {"poll-status": ["looping"]}

    busy_store.now += 16 * MINUTE
    runs = busy_store.runs()
    assert [runs[label]["findings"] for label in ("build", "think", "summary")] == [["silent"], ["silent"], []]
