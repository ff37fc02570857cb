"""Ways to strand a run on a real gateway, and what a remedy must bring about for its parent."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from lab import Lab, Parent
from plays import Json
from processes import until
from product import Unstrand
from scenarios import END, FAIL, HANG, SCHEMA, YIELD, call, child, collector, say, spawn

TIMEOUT = 200
MINUTE = 60_000
#: Checks run side by side, and a source takes one remedy at a time.
ONE_REMEDY = threading.Lock()


def in_minutes(minutes: int) -> int:
    return int(time.time() * 1000) + minutes * MINUTE


@dataclass
class StrandInstance:
    """One instance of a strand. Its runs are labelled `prefix` + name, and `answer` appears in no other instance."""

    lab: Lab
    prefix: str
    route: str = ""
    unstrand: Unstrand | None = None
    parent: Parent = field(init=False)
    remedied_at: float = 0

    @property
    def answer(self) -> str:
        return f"The answer of {self.prefix}x."

    def answer_when_open(self) -> Json:
        """A child's step that comes a moment after `Strand.start` has opened its gate."""
        return say(self.answer, 2) | {"gate": self.prefix}

    def run(self, name: str = "run") -> Json:
        return self.lab.run(self.prefix + name)

    def delivery(self) -> Json:
        return self.run().get("delivery", {})

    def patch(self, fields: Json, name: str = "run", **task: str | None) -> None:
        """Merges `fields` into a stopped gateway's record, where None removes one, and sets columns of its task."""
        with closing(sqlite3.connect(self.lab.db)) as db, db:
            sql = "UPDATE subagent_runs SET payload_json = json_patch(payload_json, ?) WHERE run_id = ?"
            assert db.execute(sql, [json.dumps(fields), self.run(name)["runId"]]).rowcount == 1
            for column, value in task.items():
                db.execute(f"UPDATE task_runs SET {column} = ? WHERE label = ?", [value, self.prefix + name])

    def tasks(self) -> set[str]:
        sql = "SELECT status FROM task_runs WHERE runtime = 'subagent' AND label GLOB ?"
        return {status for (status,) in self.lab.query(sql, self.prefix + "*")}

    def heard(self, name: str | None = None) -> str:
        """What the parent, or the run of this name, was sent since the remedy."""
        return self.lab.heard(self.prefix + name if name else self.parent.play, self.remedied_at)

    def await_heard(self, text: str, name: str | None = None) -> None:
        until(lambda: text in self.heard(name), TIMEOUT, f"{name or 'the parent'} to be sent {text!r}")

    def collected(self) -> list[Json]:
        def answered():
            answer = self.lab.wait_answer(self.parent)
            return not answer["pending"] and answer["completed"]

        return until(answered, TIMEOUT, "agents_wait to have nothing pending")


@dataclass
class Strand:
    name: str
    steps: Callable[[StrandInstance], list[Json]]
    reached: Callable[[StrandInstance], object]
    #: The finding that the product must give, if any.
    code: str | None
    agent: str = "main"
    #: This runs once the state is reached.
    then: Callable[[StrandInstance], object] = lambda instance: None
    #: This changes its rows while the gateway is down, if the lab cannot provoke the state or wait for it.
    plant: Callable[[StrandInstance], None] | None = None
    #: A start would clear what is planted, so it is planted just before the edit.
    cleared_by_a_start: bool = False
    #: How long it takes to become a finding.
    minutes: int = 3
    #: It would not survive the restart that ages the others.
    ends_at_restart: bool = False
    #: Its parent's model fails or hangs until the remedy.
    parent_model_is_broken: bool = False
    #: The child's answer waits for this, because an earlier one would change what its parent does next.
    is_parent_ready: Callable[[StrandInstance], object] = lambda instance: True

    def start(self, instance: StrandInstance) -> None:
        """Plays the steps until the run is stranded."""
        instance.parent = instance.lab.scenario("parent", instance.prefix, self.steps(instance), self.agent)
        until(lambda: self.is_parent_ready(instance), TIMEOUT, "the parent's next step")
        instance.lab.open(instance.prefix)
        until(lambda: self.reached(instance), TIMEOUT, "the run to strand")


def yields(instance: StrandInstance) -> list[Json]:
    return [spawn(collector("run", call("sessions_yield", instance.answer))), END]


def has_second_request(instance: StrandInstance) -> bool:
    return instance.lab.asked(instance.parent.play, 1)


def has_yielded(instance: StrandInstance) -> object:
    return instance.run().get("pauseReason")


def cancel(instance: StrandInstance) -> None:
    [(task,)] = instance.lab.query(
        "SELECT task_id FROM task_runs WHERE runtime = 'subagent' AND label = ?", instance.prefix + "run"
    )
    assert instance.lab.rpc("tasks.cancel", {"taskId": task})["cancelled"]
    assert instance.lab.wait_answer(instance.parent)["pending"], "a cancel alone is known to leave the parent waiting"


def is_running(instance: StrandInstance, name: str) -> bool:
    return bool(instance.lab.heard(instance.prefix + name))


def make_lead_answer(instance: StrandInstance) -> None:
    """Makes the lead's later turns answer. Its current turn stays hung."""
    instance.lab.write_play([say(f"The lead of {instance.prefix}x is done.")] * 9, name=instance.prefix + "lead")


def remove_transcript_locks(instance: StrandInstance) -> None:
    """At a start, 2026.6.1 resumes a session whose transcript lock is stale, and that turn takes the result."""
    for lock in instance.lab.state.glob("agents/*/sessions/*.jsonl.lock"):
        lock.unlink()


def expire(instance: StrandInstance) -> None:
    """Moves a failing delivery past its 30-minute deadline, so that the next start suspends it."""
    moments = ("windowStartedAt", "deadlineAt", "nextAttemptAt")
    instance.patch({"delivery": {moment: instance.delivery()[moment] - 31 * MINUTE for moment in moments}})


def planted(code: str, fields: Callable[[], Json], name: str = "", task: Json | None = None, **options) -> Strand:
    """A real child that finished and was delivered, whose record is then rewritten."""
    return Strand(
        name or code,
        lambda instance: [spawn(child("run", instance.answer_when_open())), END],
        lambda instance: instance.run().get("cleanupCompletedAt") and not instance.run().get("requesterSettleWake"),
        code,
        is_parent_ready=has_second_request,
        plant=lambda instance: instance.patch(fields(), **task or {}),
        **options,
    )


def undelivered(status: str, cleaned: bool = False, **delivery) -> Json:
    fields = {"status": status, "disposition": None, "deliveredAt": None, "announcedAt": None} | delivery
    return {"delivery": fields} | ({} if cleaned else {"cleanupCompletedAt": None, "cleanupHandled": False})


WAKE = {"requesterSettleWake": {"status": "pending", "attemptCount": 0}}

YIELDED = Strand("collector-yielded", yields, has_yielded, "collector-yielded", agent="cli")
CANCELLED = Strand("collector-unrecorded", yields, has_yielded, "collector-unrecorded", agent="cli", then=cancel)
MISLABELLED = Strand(
    "schema-not-offered",
    lambda instance: [spawn(collector("run", say(json.dumps({"word": instance.answer})), outputSchema=SCHEMA)), END],
    lambda instance: instance.run().get("collectorCompletion"),
    "schema-not-offered",
    agent="cli",
)
HANDOFF_LOST = Strand(
    "handoff-lost",
    lambda instance: [
        spawn(
            child(
                "lead",
                spawn(child("run", instance.answer_when_open())),
                YIELD,
                say(f"The lead of {instance.prefix}x is done."),
            )
        ),
        YIELD,
    ],
    lambda instance: instance.run().get("cleanupCompletedAt") and not instance.run().get("requesterSettleWake"),
    "handoff-lost",
    is_parent_ready=lambda instance: instance.run("lead").get("pauseReason"),
)
UNANSWERED = Strand(
    "yield-unanswered",
    lambda instance: [
        spawn(child("run", call("sessions_yield", instance.answer), say(f"Resumed {instance.prefix}x."))),
        YIELD,
    ],
    has_yielded,
    "yield-unanswered",
)
SUSPENDED = Strand(
    "delivery-suspended",
    lambda instance: [spawn(child("run", instance.answer_when_open())), END, *[FAIL] * 60],
    lambda instance: instance.delivery().get("nextAttemptAt"),
    "delivery-suspended",
    is_parent_ready=has_second_request,
    plant=expire,
    parent_model_is_broken=True,
)
HANDOFF_PENDING = Strand(
    "handoff-pending",
    lambda instance: [spawn(child("run", instance.answer_when_open())), HANG],
    lambda instance: instance.delivery().get("status") == "suspended",
    "handoff-pending",
    is_parent_ready=has_second_request,
    plant=remove_transcript_locks,
    parent_model_is_broken=True,
)
WORKING = Strand(
    "running",
    lambda instance: [spawn(child("run", spawn(child("leaf", HANG)), HANG)), END],
    lambda instance: is_running(instance, "leaf"),
    None,
    ends_at_restart=True,
)
QUEUED = Strand(
    "queued",
    lambda instance: [spawn(*(collector(name, HANG, groupId="batch") for name in ("a", "b", "run"))), END],
    lambda instance: (
        is_running(instance, "a") and is_running(instance, "b") and instance.run()["execution"]["status"] == "queued"
    ),
    None,
    ends_at_restart=True,
)
BUSY = Strand(
    "parent-busy",
    lambda instance: [spawn(child("lead", spawn(child("run", instance.answer_when_open())), HANG)), END],
    lambda instance: instance.run().get("execution", {}).get("endedAt"),
    "parent-busy",
    is_parent_ready=lambda instance: instance.lab.asked(instance.prefix + "lead", 1),
    then=make_lead_answer,
    ends_at_restart=True,
    minutes=5,
)
GHOST = Strand(
    "ghost",
    lambda instance: [spawn(child("run", HANG)), END],
    lambda instance: is_running(instance, "run"),
    "ghost",
    plant=lambda instance: instance.patch(WAKE),
)
# With no wake to wait behind, 2026.9.2 is asked for another round of attempts.
SUSPENDED_WITHOUT_WAKE = planted(
    "delivery-suspended",
    lambda: undelivered("suspended", suspendedAt=in_minutes(0), suspendedReason="expiry"),
    name="delivery-suspended-no-wake",
    task={"delivery_status": "failed", "terminal_outcome": "blocked"},
)
FAILED = planted("delivery-failed", lambda: undelivered("failed", cleaned=True), task={"delivery_status": "failed"})
DANGLING = planted("claim-dangling", lambda: undelivered("in_progress", disposition="session_queued", queueId="gone"))
STOPPED = planted("retries-stopped", lambda: undelivered("pending"), cleared_by_a_start=True, minutes=5)
REPEATED = planted(
    "result-repeated",
    lambda: undelivered("pending", deliveredAt=in_minutes(0), lastAttemptAt=in_minutes(3), attemptCount=9),
    cleared_by_a_start=True,
)
WAKE_STUCK = planted("wake-stuck", lambda: WAKE, cleared_by_a_start=True, minutes=40)
KILL_STUCK = planted(
    "kill-stuck", lambda: {"killIntent": {"requestedAt": in_minutes(-9), "reason": "killed"}}, cleared_by_a_start=True
)
OUT_OF_STEP = planted("task-out-of-step", dict, task={"status": "running", "ended_at": None}, cleared_by_a_start=True)
UNLOADABLE = planted("row-unloadable", lambda: {"delivery": {"status": "novel"}}, cleared_by_a_start=True)


def tell_parent_after_an_edit(instance: StrandInstance) -> None:
    """The parent's turn has ended, so it reads no record. A live admit has sent it the answer already."""
    if instance.route != "rpc":
        with ONE_REMEDY:
            instance.unstrand.remedy("resume", instance.prefix + "run")
    until(lambda: instance.answer in instance.lab.heard(None, instance.remedied_at), TIMEOUT, "the parent to be told")


def wait_gives_the_answer(instance: StrandInstance) -> None:
    [done] = instance.collected()
    assert (done["status"], done["result"]) == ("done", instance.answer)
    tell_parent_after_an_edit(instance)


def wait_gives_the_value(instance: StrandInstance) -> None:
    [done] = instance.collected()
    assert (done["status"], done["structured"], done.get("schemaError")) == ("done", {"word": instance.answer}, None)
    tell_parent_after_an_edit(instance)


def wait_says_killed(instance: StrandInstance) -> None:
    instance.parent.runs = [instance.run().get("swarmRunId", instance.run()["runId"])]
    assert [done["status"] for done in instance.collected()] == ["killed"]


def wait_still_says_failed(instance: StrandInstance) -> None:
    assert [done["status"] for done in instance.collected()] == ["failed"]


def parent_gets_the_answer(instance: StrandInstance) -> None:
    instance.await_heard(instance.answer)


def parent_gets_the_resumed_answer(instance: StrandInstance) -> None:
    instance.await_heard(f"Resumed {instance.prefix}x.")


def the_chain_is_delivered(instance: StrandInstance) -> None:
    instance.await_heard(instance.answer, "lead")
    if instance.prefix.startswith("upgraded"):
        until(lambda: instance.run("lead")["delivery"]["status"] == "suspended", TIMEOUT, "what the plan warns of")
        instance.unstrand.remedy("redeliver", instance.prefix + "lead")
    instance.await_heard(f"The lead of {instance.prefix}x is done.")


def nothing_is_owed(instance: StrandInstance) -> None:
    assert instance.delivery().get("status") in ("discarded", None)
    # No call stops a wake that is backing off, as the plan warns.
    assert instance.route == "rpc" or instance.answer not in instance.heard()


def the_lead_gets_the_answer(instance: StrandInstance) -> None:
    instance.await_heard(instance.answer, "lead")
    instance.await_heard(f"The lead of {instance.prefix}x is done.")


def no_turn_starts(instance: StrandInstance) -> None:
    assert instance.heard() == "" and instance.tasks() == {"succeeded"}


def the_tree_has_ended(instance: StrandInstance) -> None:
    """2026.6.1 records most runs that a call kills as ended well."""
    assert all(run.get("endedAt") for run in map(instance.run, ("run", "leaf")))
    until(lambda: "running" not in instance.tasks(), 30, "every task to end")
    assert "cancelled" in instance.tasks()


def the_tree_stays_killed(instance: StrandInstance) -> None:
    if instance.lab.version < "2026.8" and instance.route == "rpc":
        return the_tree_has_ended(instance)
    for run in filter(None, map(instance.run, ("run", "leaf"))):
        assert (run.get("endedReason"), run.get("generation", 1)) == ("subagent-killed", 1)
    until(lambda: instance.tasks() == {"cancelled"}, 30, "every task to be cancelled")


@dataclass
class Case:
    strand: Strand
    remedy: str
    check: Callable[[StrandInstance], None]
    #: The routes on which it works, by release. "upgraded" is a run stranded on 2026.9.2, then met on 2026.9.6.
    routes: dict[str, tuple[str, ...]]
    target: str = "run"
    #: The findings that the plan warns will stay until the gateway's next start, by release.
    leaves: dict[str, list[str]] = field(default_factory=dict)


RPC, EDIT, OFFLINE = ("rpc",), ("edit",), ("edit", "staged")
ANY = RPC + OFFLINE

CASES = [
    Case(YIELDED, "admit", wait_gives_the_answer, {"2026.9.2": ANY, "upgraded": ANY}),
    Case(YIELDED, "kill", wait_says_killed, {"2026.9.2": ANY, "upgraded": ANY}),
    Case(CANCELLED, "kill", wait_says_killed, {"2026.9.2": ANY}),
    Case(CANCELLED, "admit", wait_gives_the_answer, {"2026.9.2": ANY}),
    Case(MISLABELLED, "admit", wait_gives_the_value, {"2026.9.2": OFFLINE, "upgraded": OFFLINE}),
    Case(MISLABELLED, "dismiss", wait_still_says_failed, {"2026.9.2": OFFLINE}),
    Case(HANDOFF_LOST, "redeliver", the_chain_is_delivered, {"2026.9.2": ANY, "upgraded": RPC}),
    Case(HANDOFF_LOST, "resume", the_chain_is_delivered, {"2026.9.2": ANY, "upgraded": RPC}, target="lead"),
    Case(UNANSWERED, "resume", parent_gets_the_resumed_answer, {"2026.9.2": RPC}),
    Case(UNANSWERED, "admit", parent_gets_the_answer, {"2026.9.2": ANY}),
    Case(SUSPENDED, "redeliver", parent_gets_the_answer, {"2026.9.2": ANY, "2026.9.6": ANY, "upgraded": RPC}),
    Case(SUSPENDED, "dismiss", nothing_is_owed, {"2026.9.2": ANY, "2026.9.6": ANY}),
    Case(HANDOFF_PENDING, "redeliver", parent_gets_the_answer, {"2026.6.1": ANY}),
    Case(HANDOFF_PENDING, "admit", parent_gets_the_answer, {"2026.6.1": RPC}),
    Case(HANDOFF_PENDING, "dismiss", nothing_is_owed, {"2026.6.1": OFFLINE}),
    Case(WORKING, "kill", the_tree_stays_killed, {"2026.6.1": ANY, "2026.9.2": ANY, "2026.9.6": ANY}),
    Case(QUEUED, "kill", wait_says_killed, {"2026.9.2": ANY, "2026.9.6": ANY}),
    Case(
        BUSY,
        "resume",
        the_lead_gets_the_answer,
        {"2026.9.2": RPC, "2026.9.6": RPC},
        leaves={"2026.9.6": ["wake-stuck"]},
    ),
    Case(GHOST, "kill", the_tree_stays_killed, {"2026.9.2": ANY}),
    Case(SUSPENDED_WITHOUT_WAKE, "redeliver", parent_gets_the_answer, {"2026.9.2": RPC}),
    Case(FAILED, "redeliver", parent_gets_the_answer, {"2026.9.2": RPC + EDIT, "2026.9.6": RPC + EDIT}),
    Case(FAILED, "dismiss", nothing_is_owed, {"2026.9.2": EDIT}),
    Case(DANGLING, "redeliver", parent_gets_the_answer, {"2026.9.2": RPC + EDIT, "2026.9.6": RPC + EDIT}),
    Case(STOPPED, "redeliver", parent_gets_the_answer, {"2026.9.2": EDIT}),
    Case(REPEATED, "dismiss", no_turn_starts, {"2026.9.2": EDIT}),
    Case(WAKE_STUCK, "dismiss", no_turn_starts, {"2026.9.2": EDIT, "2026.9.6": EDIT}),
    Case(KILL_STUCK, "kill", no_turn_starts, {"2026.9.2": EDIT}),
    Case(OUT_OF_STEP, "dismiss", no_turn_starts, {"2026.9.2": EDIT}),
    Case(UNLOADABLE, "dismiss", no_turn_starts, {"2026.9.2": EDIT}),
]
