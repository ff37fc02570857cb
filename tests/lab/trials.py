"""One trial of each remedy by each route, with the effect that the gateway or the parent's model must show."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from lab import Lab, Parent
from plays import Json
from scenarios import END, FAIL, HANG, SCHEMA, YIELD, call, child, collector, say, spawn

ANSWER = "The tide turns at noon."
MESSAGE = "Use the other table."


@dataclass
class Subject:
    """The runs of one trial. The remedy is aimed at the one that `label` names."""

    lab: Lab
    parent: Parent
    prefix: str
    remedy_started_at: float = 0

    @property
    def label(self) -> str:
        return self.prefix + "run"

    def record(self, name: str = "run") -> Json:
        return self.lab.run(self.prefix + name)

    def is_in_model_call(self, name: str = "run") -> bool:
        return bool(self.lab.heard(self.prefix + name))

    def is_delivered(self) -> bool:
        return bool(self.record().get("cleanupCompletedAt")) and not self.record().get("requesterSettleWake")

    def parent_got(self, text: str) -> bool:
        return text in self.lab.heard(self.parent.play, self.remedy_started_at)

    def wait_result(self) -> Json:
        run_id = self.record().get("swarmRunId")
        completed = self.lab.wait_answer(self.parent).get("completed", [])
        return next((result for result in completed if result["runId"] == run_id), {})

    def mark_delivery_failed(self) -> None:
        """A real delivery takes 30 minutes to fail, so the record is changed while the gateway is down."""
        delivery = {"status": "failed", "disposition": None, "deliveredAt": None, "announcedAt": None}
        patch = {"delivery": delivery | {"requesterDelivery": None}}
        sql = "UPDATE subagent_runs SET payload_json = json_patch(payload_json, ?) WHERE run_id = ?"
        with closing(sqlite3.connect(self.lab.db)) as database, database:
            database.execute(sql, [json.dumps(patch), self.record()["runId"]])


@dataclass
class Trial:
    remedy: str
    route: str
    child: list
    is_ready: Callable[[Subject], object]
    has_effect: Callable[[Subject], object]
    effect: str
    arguments: tuple[str, ...] = ()
    needs_failed_delivery: bool = False
    #: These replace the run's play just before the remedy.
    new_steps: list[Json] | None = None

    @property
    def name(self) -> str:
        return f"{self.remedy}-{self.route}"

    @property
    def needs_collectors(self) -> bool:
        return "collect" in self.child[1]

    @property
    def steps(self) -> list[Json]:
        return [spawn(self.child), END]


def redeliver(route: str) -> Trial:
    return Trial(
        "redeliver",
        route,
        child("run", say(ANSWER, sleep=5)),
        is_ready=Subject.is_delivered,
        has_effect=lambda subject: subject.parent_got(ANSWER),
        effect="the parent's model is sent the result",
        needs_failed_delivery=True,
    )


TRIALS = [
    Trial(
        "kill",
        "rpc",
        child("run", spawn(child("leaf", HANG)), YIELD),
        is_ready=lambda subject: subject.is_in_model_call("leaf") and subject.record().get("pauseReason"),
        has_effect=lambda subject: all(subject.record(name).get("endedReason") for name in ("run", "leaf")),
        effect="a yielded run and its child end",
    ),
    Trial(
        "retry",
        "rpc",
        child("run", *[FAIL] * 9),
        is_ready=Subject.is_delivered,
        has_effect=lambda subject: subject.parent_got(ANSWER),
        effect="the parent's model is sent the new result",
        new_steps=[say(ANSWER)] * 9,
    ),
    Trial(
        "send",
        "rpc",
        child("run", *[call("subagents", action="list") | {"sleep": 10}] * 200),
        is_ready=Subject.is_in_model_call,
        has_effect=lambda subject: MESSAGE in subject.lab.heard(subject.label),
        effect="the running child's model is sent the text",
        arguments=(MESSAGE,),
    ),
    Trial(
        "resume",
        "rpc",
        collector("run", say(ANSWER)),
        is_ready=lambda subject: subject.record().get("collectorCompletion"),
        has_effect=lambda subject: subject.lab.heard(subject.parent.play, subject.remedy_started_at),
        effect="the parent takes a turn",
    ),
    redeliver("rpc"),
    redeliver("edit"),
    Trial(
        "dismiss",
        "edit",
        child("run", say(ANSWER, sleep=5)),
        is_ready=Subject.is_delivered,
        has_effect=lambda subject: subject.record()["delivery"]["status"] == "discarded",
        effect="the delivery stays discarded after a start",
        needs_failed_delivery=True,
    ),
    Trial(
        "admit",
        "edit",
        collector("run", say(ANSWER), say(ANSWER), outputSchema=SCHEMA),
        is_ready=lambda subject: subject.record().get("collectorCompletion"),
        has_effect=lambda subject: subject.wait_result().get("structured") == {"word": "noon"},
        effect="agents_wait gives the admitted value in place of a schema error",
        arguments=("--result", '{"word": "noon"}'),
    ),
    Trial(
        "kill",
        "edit",
        collector("run", HANG),
        is_ready=Subject.is_in_model_call,
        has_effect=lambda subject: subject.wait_result().get("status") == "killed",
        effect="agents_wait says killed",
    ),
]
