#!/usr/bin/env python3
"""Writes the rows that public OpenClaw bug reports describe, by report number. No gateway wrote these rows.

usage: field_cases.py STATE_DIR     (a copy of 2026.9.6-mix, whose runs are replaced)
Prints the verdicts allowed for each label at the capture time, with the gateway down. They are model-labelled.
"""

import json
import sys
from pathlib import Path

from scene import DAY, HOUR, MINUTE, Scene

OK = ["ok"]
STRANDED = ["stranded"]
FLAGGED = ["suspect", "stranded"]
NOT_STRANDED = ["ok", "suspect"]
HANDED_OFF = {"status": "pending", "disposition": "intentional_non_delivery", "lastError": "completion_handoff_pending"}


def cases(store: Scene) -> dict[str, list[str]]:
    cron = f"agent:main:cron:{store.id()}:run:{store.id()}"

    # 133058: the cron run that asked has finished, and nobody gets the result.
    store.add(
        store.delivered("outlived-cron", 3 * HOUR, cron, delivery={"status": "failed", "lastError": "expiry"}),
        "succeeded",
        delivery_status="failed",
    )

    # 140405: both workers succeeded a day and a half ago, and their lead was never resumed.
    lead = store.add(store.yielded("nightly-lead", 36 * HOUR, cron), "running")
    for label in ("nightly-a", "nightly-b"):
        store.add(
            store.delivered(label, 36 * HOUR, lead["childSessionKey"], delivery=HANDED_OFF),
            "succeeded",
            delivery_status="pending",
        )

    # 155707: still running, hours past its own one-hour timeout.
    store.add(store.running("past-its-timeout", 5 * HOUR, cron, runTimeoutSeconds=3600), "running")

    # 154250: a killed run whose wake has been retried for ten days. Its task row was pruned.
    run = store.delivered("killed-wake-loop", 10 * DAY, endedReason="subagent-killed", delivery={"status": "pending"})
    run["execution"]["outcome"] = {"status": "error", "error": "killed"}
    store.add(run | {"requesterSettleWake": {"status": "pending", "attemptCount": 0}}, None)

    # 135692: delivered long ago, yet woken again every minute. Nothing was lost.
    store.add(
        store.delivered("delivered-wake-loop", 16 * DAY, requesterSettleWake={"status": "pending", "attemptCount": 0}),
        None,
    )

    # 90444: a killed run with two task rows that still say running, one ending before it started.
    run = store.delivered("two-live-tasks", 2 * DAY, endedReason="subagent-killed", delivery={"status": "pending"})
    run["execution"]["outcome"] = {"status": "error", "error": "killed"}
    store.task(store.add(run, "running"), "running", runtime="cli", ended_at=run["createdAt"] - 5)

    # 9.6 stores a private completion inside a wrapper.
    suspended = {"status": "suspended", "suspendedAt": store.now - HOUR, "suspendedReason": "expiry"}
    store.add(
        store.delivered(
            "wrapped-suspended",
            2 * HOUR,
            completionTarget="parent",
            delivery=suspended,
            cleanupHandled=False,
            cleanupCompletedAt=None,
        ),
        "succeeded",
        wrapped=True,
        delivery_status="failed",
        terminal_outcome="blocked",
    )

    # 92401: a long run inside its own timeout. 143119: a lead that yielded to a live child.
    store.add(store.running("long-but-allowed", 70 * MINUTE, runTimeoutSeconds=4800), "running")
    lead = store.add(store.yielded("patient-lead", 4 * MINUTE), "running")
    store.add(store.running("busy-leaf", 4 * MINUTE, lead["childSessionKey"]), "running")

    # 140354: a resumed run has a new run id, and its task keeps the old one.
    store.add(store.delivered("resumed", HOUR, taskRunId=store.id(), generation=2), "succeeded")

    # 89069: a task of another kind, with no child session and no run.
    store.task(
        store.running("native-thread", 2 * MINUTE),
        "running",
        task_kind="codex-native",
        run_id="codex-thread:1",
        child_session_key=None,
    )

    # Releases after 9.6 write no task row. JavaScript writes half a surrogate pair when it cuts text inside an emoji.
    store.add(store.delivered("no-task-row", 10 * MINUTE), None)
    run = store.delivered("cut-emoji", 20 * MINUTE)
    run["completion"]["resultText"] = "All done \ud83c"
    store.add(run, "succeeded")

    return {
        "outlived-cron": STRANDED,
        "nightly-lead": STRANDED,
        "past-its-timeout": FLAGGED,
        "killed-wake-loop": FLAGGED,
        "delivered-wake-loop": FLAGGED,
        "two-live-tasks": FLAGGED,
        "wrapped-suspended": STRANDED,
        "long-but-allowed": NOT_STRANDED,
        "patient-lead": NOT_STRANDED,
        "busy-leaf": NOT_STRANDED,
        "resumed": OK,
        "no-task-row": OK,
        "cut-emoji": OK,
    }


if __name__ == "__main__":
    scene = Scene(Path(sys.argv[1]))
    print(json.dumps(cases(scene), indent=1))
    scene.close()
