"""A group whose queue moves between a remedy's plan and its confirmation."""

from collections.abc import Iterator
from contextlib import contextmanager

from lab import Lab
from plays import Json
from processes import until
from product import Unstrand
from remedy_cases import TIMEOUT
from scenarios import END, HANG, collector, spawn

SLOTS = 2


class MovingQueue:
    """Its members hang, so the queue moves only when `move` ends one."""

    def __init__(self, lab: Lab, group: str, moves: int) -> None:
        self.lab = lab
        self.group = group
        self.moves = 0
        members = [collector(f"{group}-{number}", HANG, groupId=group) for number in range(SLOTS + moves + 1)]
        lab.scenario("parent", steps=[spawn(*members), END])

    def members(self, status: str) -> list[Json]:
        return [
            run for run in self.lab.runs() if run.get("groupId") == self.group and run["execution"]["status"] == status
        ]

    def await_full_slots(self) -> list[Json]:
        def working() -> list[Json] | bool:
            running = [run for run in self.members("running") if self.lab.heard(run["label"])]
            return len(self.members("terminal")) == self.moves and len(running) == SLOTS and running

        return until(working, TIMEOUT, "the queue to move")

    def move(self) -> None:
        first = self.await_full_slots()[0]
        self.lab.rpc("sessions.abort", {"key": first["childSessionKey"], "runId": first["runId"]})
        self.moves += 1

    def confirm_after_a_move(self, operator: Unstrand, *remedy: str) -> None:
        """The next member is still starting when the remedy begins."""
        with operator.terminal(*remedy, rows=200) as screen:
            screen.expect("[y/N]")
            self.move()
            screen.press("y\r")
            until(lambda: screen.text() and screen.process.poll() is not None, TIMEOUT, "the remedy to end")
            assert screen.process.returncode == 0, screen.text()


@contextmanager
def moving_queue(lab: Lab, group: str, moves: int = 6) -> Iterator[MovingQueue]:
    """Checks at the end that no remedy has ended or started a member."""
    queue = MovingQueue(lab, group, moves)
    yield queue
    queue.await_full_slots()
    assert (queue.moves, len(queue.members("queued"))) == (moves, 1)
