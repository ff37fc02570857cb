"""Stores in the shape that OpenClaw 2026.11 and 2026.12 write, according to their source and manual.

No such gateway wrote these rows. Only the version marks of the store are changed, not its tables.
The expected verdicts are model-labelled.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from built_stores import FLAGGED, NOT_STRANDED, OK, STRANDED, BuiltStore
from field_cases import HANDED_OFF
from product import Unstrand
from scene import DAY, HOUR, MINUTE, Record

UPTIME = 4 * DAY
NOT_CLEANED_UP = {"cleanupHandled": False, "cleanupCompletedAt": None}
COLLECTOR = {
    "collect": True,
    "expectsCompletionMessage": False,
    "completion": {"required": False},
    "delivery": {"status": "not_required"},
}


@dataclass
class Release:
    name: str
    state_schema: int
    agent_schema: int


SEPTEMBER = Release("2026.9.6", 18, 23)
NOVEMBER = Release("2026.11.11", 40, 42)
DECEMBER = Release("2026.12.1-beta.1", 41, 43)


def mark_version(database: sqlite3.Connection, release: str, schema: int) -> None:
    database.execute(f"PRAGMA user_version = {schema}")
    database.execute("UPDATE schema_meta SET schema_version = ? WHERE meta_key = 'primary'", [schema])
    database.execute("UPDATE schema_meta SET app_version = replace(app_version, '2026.9.6', ?)", [release])


class NewerStore(BuiltStore):
    """`spelling` is the field that marks a hand-off: `requesterDelivery`, or `disposition` as in 2026.9.6."""

    def __init__(self, state: Path, unstrand: Unstrand, release: Release, spelling: str = "requesterDelivery") -> None:
        for path in state.glob("agents/*/agent/openclaw-agent.sqlite"):
            with closing(sqlite3.connect(path)) as database, database:
                mark_version(database, release.name, release.agent_schema)
        super().__init__(state, unstrand)
        self.spelling = spelling
        mark_version(self.db, release.name, release.state_schema)
        self.set_boot_time(self.now - UPTIME)
        # Cron still writes task rows, so a recent row does not mean that the ledger is in use.
        self.task(self.delivered("cron-history", 2 * MINUTE), "succeeded", runtime="cron", child_session_key=None)

    def waiting_delivery(self, **fields: Any) -> Record:
        if self.spelling == "disposition":
            return HANDED_OFF
        return {"status": "pending", "requesterDelivery": {"state": "waiting", **fields}}

    def waiting(self, label: str, age: int, parent: str) -> Record:
        """Returns a finished child whose result is left to the parent's wake."""
        return self.delivered(label, age, parent, delivery=self.waiting_delivery())

    def consumed(self, label: str, age: int, parent: str, status: str = "pending") -> Record:
        """Returns a finished child whose result is in the parent's transcript."""
        if self.spelling == "disposition":
            return self.delivered(label, age, parent)
        delivery = {"status": status, "requesterDelivery": {"state": "consumed", "runId": self.id()}}
        return self.delivered(label, age, parent, delivery=delivery)

    def held(self, label: str, age: int, parent: str, turn: str) -> Record:
        """Returns a finished child whose result waits for the end of the parent's turn."""
        fields = {"completionTarget": "parent", "requesterTurnRunId": turn, **NOT_CLEANED_UP}
        return self.delivered(label, age, parent, delivery=self.waiting_delivery(blockingRunId=turn), **fields)

    def suspended(self, label: str, age: int, parent: str, reason: str = "expiry", **fields: Any) -> Record:
        delivery = {"status": "suspended", "suspendedAt": self.now - age + 31 * MINUTE, "suspendedReason": reason}
        return self.delivered(label, age, parent, delivery=delivery | fields, **NOT_CLEANED_UP)

    def add_with_wake(self, runs: list[Record], **fields: Any) -> None:
        """Stores the children of a parent that yielded. They share one wake."""
        wake = {"status": "pending", "attemptCount": 0, "requesterYieldBatch": True, "rearmGeneration": 1}
        wake |= {"batchRunIds": [run["runId"] for run in runs]} | fields
        for run in runs:
            self.add(run | {"requesterSettleWake": wake}, None)


def add_runs_from_before_the_upgrade(store: NewerStore) -> dict[str, list[str]]:
    """Nothing updates or prunes their task rows any more."""
    store.add(store.delivered("old-delivered", 6 * DAY), "succeeded")
    store.add(store.delivered("old-task-frozen", 5 * DAY), "running")
    store.task(store.running("old-run-pruned", 6 * DAY), "running")
    store.add(store.suspended("old-suspended", 5 * DAY, "agent:main:old"), "succeeded", delivery_status="failed")
    return {"old-delivered": OK, "old-task-frozen": OK, "old-suspended": STRANDED, "old-run-pruned": ["not listed"]}


def add_hand_offs(store: NewerStore) -> dict[str, list[str]]:
    # A quick child's result waits until its slow sibling ends. With no wake, it would wait forever.
    lead = store.add(store.yielded("sleeping-lead", 50 * MINUTE), None)["childSessionKey"]
    slow = store.running("slow-sibling", 49 * MINUTE, lead)
    store.add_with_wake([store.waiting("waits-for-sibling", 49 * MINUTE, lead), slow])
    lead = store.add(store.yielded("forgotten-lead", 5 * HOUR), None)["childSessionKey"]
    store.add(store.waiting("waits-for-nothing", 5 * HOUR - MINUTE, lead), None)

    # A wake is healthy when it has just become due, and stuck two days later.
    store.add_with_wake([store.waiting("wake-just-due", MINUTE + 2000, "agent:main:awake")], afterRequesterYield=True)
    store.add_with_wake([store.waiting("wake-never-fires", 2 * DAY, "agent:main:asleep")], afterRequesterYield=True)

    # A result may be held while the parent's turn runs, but not after that turn is over.
    busy = store.add(store.running("busy-lead", 45 * MINUTE), None)
    store.add(store.held("held-for-turn", 44 * MINUTE, busy["childSessionKey"], busy["runId"]), None)
    store.add(store.held("held-for-dead-turn", 3 * HOUR, "agent:main:idle", store.id()), None)

    # These results have arrived, so sending them again would repeat them.
    in_turn = store.consumed("consumed-in-turn", 40 * MINUTE, "agent:main:reader")
    store.add_with_wake([in_turn], status="dispatching", attemptCount=1)
    store.add(store.consumed("consumed-unsettled", 3 * HOUR, "agent:main:untidy"), None)
    store.add(store.consumed("consumed-and-delivered", 3 * HOUR, "agent:main:tidy", status="delivered"), None)

    healthy = (
        "sleeping-lead slow-sibling waits-for-sibling wake-just-due busy-lead held-for-turn consumed-and-delivered"
    )
    return (
        dict.fromkeys(healthy.split(), OK)
        | dict.fromkeys(["consumed-in-turn", "consumed-unsettled"], NOT_STRANDED)
        | dict.fromkeys(["forgotten-lead", "wake-never-fires", "held-for-dead-turn"], FLAGGED)
        | {"waits-for-nothing": STRANDED}
    )


def add_deliveries(store: NewerStore) -> dict[str, list[str]]:
    store.add(store.delivered("new-delivered", HOUR), None)
    store.add(store.suspended("new-suspended", 6 * HOUR, "agent:main:deaf"), None)
    conflict = {"status": "failed", "lastError": "requester_transcript_conflict"}
    store.add(store.delivered("conflict", 2 * HOUR, "agent:main:torn", delivery=conflict, **NOT_CLEANED_UP), None)
    replaced = {"lastError": "store replaced", "disposition": "intentional_non_delivery"}
    store.add(store.suspended("store-replaced", DAY, "agent:main:moved", "permanent_failure", **replaced), None)

    # OpenClaw discards a suspended result after seven days, and then owes nothing.
    store.add(store.delivered("expired", 8 * DAY, "agent:main:gone", delivery={"status": "discarded"}), None)
    # A cron run reads its child's row itself, so nothing is delivered to it.
    cron = f"agent:main:cron:{store.id()}:run:{store.id()}"
    store.add(store.delivered("read-by-cron", 2 * HOUR, cron, delivery={"status": "not_required"}), None)

    lost = dict.fromkeys(["new-suspended", "conflict", "store-replaced"], STRANDED)
    return lost | {"new-delivered": OK, "read-by-cron": OK, "expired": NOT_STRANDED}


def add_executions(store: NewerStore) -> dict[str, list[str]]:
    store.add(store.running("new-running", 2 * MINUTE), None)
    store.add(store.running("ghost", UPTIME + HOUR), None)
    store.add(store.yielded("yielded-for-nothing", 9 * HOUR), None)

    # The gateway ended this run after a restart, and told its parent.
    ended = store.delivered("cut-by-restart", UPTIME + MINUTE, endedReason="subagent-error")
    ended["execution"]["interruptionReason"] = "gateway-restart"
    ended["execution"]["outcome"] = {"status": "error", "error": "Gateway stopped"}
    store.add(ended, None)
    return {"new-running": OK, "cut-by-restart": OK, "ghost": FLAGGED, "yielded-for-nothing": FLAGGED}


@pytest.fixture
def newer_store(state_copy, unstrand):
    return lambda *args: NewerStore(state_copy("2026.9.6-mix"), unstrand, *args)


@pytest.mark.parametrize("spelling", ["requesterDelivery", "disposition"])
def test_verdicts_on_2026_11(newer_store, spelling):
    store = newer_store(NOVEMBER, spelling)
    builders = (add_runs_from_before_the_upgrade, add_hand_offs, add_deliveries, add_executions)
    store.assert_verdicts({label: verdicts for add in builders for label, verdicts in add(store).items()})
    assert {run["surfaces"]["task"] for run in store.runs().values()} == {None}


@pytest.mark.parametrize("gateway", ["up", "down"])
@pytest.mark.parametrize("spelling", ["requesterDelivery", "disposition"])
@pytest.mark.parametrize("release", [SEPTEMBER, DECEMBER], ids=lambda release: release.name)
def test_hand_offs_are_read_in_both_spellings_on_any_schema(newer_store, release, spelling, gateway):
    store = newer_store(release, spelling)
    allowed = add_hand_offs(store)
    if gateway == "up":
        store.pretend_gateway_is_up()
    store.assert_verdicts(allowed)


def test_a_consumed_result_is_never_sent_again(newer_store):
    store = newer_store(NOVEMBER)
    add_hand_offs(store)
    before = store.rows()
    for label in ("consumed-in-turn", "consumed-unsettled"):
        finding = store.finding(label) or {}
        assert (finding.get("recovery") or {}).get("action") != "redeliver"
        store.run("redeliver", label, "--yes", "--allow-untested", status=1)
    assert store.rows() == before


def test_the_gateway_gets_time_to_end_a_yielded_collector_itself(newer_store):
    store = newer_store(NOVEMBER)
    store.pretend_gateway_is_up()
    store.add(store.yielded("just-yielded", 30_000, **COLLECTOR), None)
    store.add(store.yielded("never-ended", HOUR, **COLLECTOR), None)
    store.assert_verdicts({"just-yielded": OK, "never-ended": STRANDED})


def test_the_gateway_gets_time_to_end_a_run_that_a_restart_cut_off(newer_store):
    store = newer_store(NOVEMBER)
    store.set_boot_time(store.now - 20_000)
    store.pretend_gateway_is_up()
    store.add(store.running("cut-off", 10 * MINUTE), None)
    store.assert_verdicts({"cut-off": OK})
    store.now += HOUR
    store.assert_verdicts({"cut-off": FLAGGED})


def test_an_unknown_status_is_shown_as_unknown(newer_store):
    store = newer_store(DECEMBER)
    store.add(store.running("novel", MINUTE, execution={"status": "hibernating"}), None)
    store.add(store.running("known", MINUTE), None)
    assert {label: run["execution"]["state"] for label, run in store.runs().items()} == {
        "novel": "unknown",
        "known": "running",
    }


def test_a_dismiss_needs_the_flag_keeps_unknown_fields_and_is_undone_byte_for_byte(newer_store):
    store = newer_store(NOVEMBER)
    run = store.suspended("old-suspended", 5 * DAY, "agent:main:old") | {"operatorRecoverySource": {"kind": "new"}}
    store.add(run, "succeeded", delivery_status="failed")
    before = store.rows()
    refused = store.run("dismiss", "old-suspended", "--yes", status=1)
    assert "--allow-untested" in refused.stdout + refused.stderr
    assert store.rows() == before

    store.run("dismiss", "old-suspended", "--yes", "--allow-untested")
    assert store.finding("old-suspended") is None
    [changed] = set(store.rows()) - set(before)
    assert changed.startswith('INSERT INTO "subagent_runs"') and '"operatorRecoverySource":{"kind":"new"}' in changed

    store.run("undo", "--yes", "--allow-untested")
    assert store.rows() == before
    assert not list(store.state.glob("tmp/*/*.lock"))
