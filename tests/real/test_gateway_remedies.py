"""Every remedy by every route, judged by what the parent got from a real gateway.

A start costs many seconds, so all the cells of one release share one gateway and one sequence: strand the runs,
remedy some by RPC and stage others, crash, apply, edit the rest, and start again. A cell is one remedy by one route
on one release. Each test reports the outcome of its own cell.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import Lab
from processes import until
from product import Unstrand
from remedy_cases import CASES, SUSPENDED, TIMEOUT, Case, StrandInstance, in_minutes
from scenarios import END


@dataclass
class Cell:
    release: str
    case: Case
    route: str
    instance: StrandInstance | None = None
    failure: Exception | None = None
    used_recommended_command: bool = False
    proven: bool = False

    @property
    def name(self) -> str:
        return f"{self.release}-{self.case.strand.name}-{self.case.remedy}-{self.route}"

    @property
    def label(self) -> str:
        return self.instance.prefix + self.case.target


CELLS = [Cell(release, case, route) for case in CASES for release, routes in case.routes.items() for route in routes]


def for_each_cell(cells: list[Cell], step, at_once: int = 1) -> None:
    """Takes a step in every cell that has not failed. A failure is kept for that cell's own test."""

    def attempt(cell: Cell) -> None:
        try:
            if not cell.failure:
                step(cell)
        except Exception as failure:
            cell.failure = failure

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(attempt, cells))


class ShortAnnounceLab(Lab):
    short_announce_timeout = True


class RemedySequence:
    def __init__(self, lab: Lab, unstrand: Unstrand):
        self.lab = lab
        self.unstrand = unstrand.on(lab)

    def strand(self, cell: Cell) -> None:
        strand = cell.case.strand
        instance = cell.instance = StrandInstance(self.lab, cell.name.replace(".", "") + "-", cell.route, self.unstrand)
        strand.start(instance)
        strand.then(instance)

    def plant(self, cell: Cell) -> None:
        if plant := cell.case.strand.plant:
            plant(cell.instance)

    def diagnose(self, cell: Cell) -> None:
        strand = cell.case.strand
        if strand is SUSPENDED:
            until(lambda: cell.instance.delivery()["status"] == "suspended", TIMEOUT, "the delivery to be suspended")
        expected = strand.code
        if cell.release == "upgraded" and expected == "handoff-lost":
            expected = "delivery-suspended"  # The upgrade suspends every older delivery.
        codes = self.codes(cell, strand.minutes)
        assert expected in codes if expected else not codes, codes

    def codes(self, cell: Cell, minutes: int) -> list[str]:
        runs = self.unstrand.json("list", "--at", in_minutes(minutes))["runs"]
        own = [run for run in runs if (run["label"] or "").startswith(cell.instance.prefix)]
        # These scripted parents end their turns without fetching their collectors' results.
        return [code for run in own for code in run["findings"] if code != "unaccounted" or run["role"] != "collector"]

    def remedy(self, cell: Cell) -> None:
        """If the finding recommends this remedy, runs the finding's own command."""
        instance = cell.instance
        stage = ["--stage"] if cell.route == "staged" else []
        at = ["--at", in_minutes(cell.case.strand.minutes)]
        recoveries = [found["recovery"] for found in self.unstrand.findings(*at) if found["label"] == cell.label]
        argv = next((recovery["argv"] for recovery in recoveries if recovery["action"] == cell.case.remedy), None)
        cell.used_recommended_command = bool(argv)
        if cell.route == "rpc":
            if cell.case.strand is SUSPENDED:
                self.await_pause_of_wake(instance)
            self.fix_parent_model(cell)
        instance.remedied_at = time.time()
        result = self.unstrand.remedy(*(argv[1:] if argv else [cell.case.remedy, cell.label]), *at, *stage)
        assert (result["route"], result["status"]) == (cell.route, "staged" if stage else "done"), result

    def await_pause_of_wake(self, instance: StrandInstance) -> None:
        """Once the parent's model works again, the gateway's own wake could deliver the result before the remedy."""

        def is_paused() -> bool:
            wake = instance.run().get("requesterSettleWake")
            return not wake or (wake["status"] == "pending" and wake.get("nextAttemptAt", 0) / 1000 > time.time() + 15)

        # A wake that never pauses is stuck, and delivers nothing either.
        with suppress(TimeoutError):
            until(is_paused, 60, "the wake to back off")

    def fix_parent_model(self, cell: Cell) -> None:
        if cell.case.strand.parent_model_is_broken:
            self.lab.write_play([END], name=cell.instance.parent.play)
        cell.instance.remedied_at = time.time()

    def check(self, cell: Cell) -> None:
        cell.case.check(cell.instance)

    def await_only(self, cell: Cell, allowed: list[str]) -> None:
        """A wake that is backing off takes two minutes to clear itself."""
        try:
            until(lambda: set(self.codes(cell, minutes=10)) <= set(allowed), TIMEOUT, "its findings to clear")
        except TimeoutError:
            raise AssertionError(f"ten minutes after the remedy: {self.codes(cell, minutes=10)}") from None

    def settle_before_a_start(self, cell: Cell) -> None:
        self.await_only(cell, cell.case.leaves.get(cell.release, []))

    def settle(self, cell: Cell) -> None:
        self.await_only(cell, [])
        cell.proven = True

    def run(self, cells: list[Cell]) -> None:
        """Starts with the runs already stranded and the gateway down."""
        by_route = {route: [cell for cell in cells if cell.route == route] for route in ("rpc", "staged", "edit")}
        offline = by_route["staged"] + by_route["edit"]
        late = [cell for cell in cells if cell.case.strand.cleared_by_a_start]
        early = [cell for cell in cells if not cell.case.strand.cleared_by_a_start]
        for_each_cell(early, self.plant)
        self.lab.up()
        for_each_cell([cell for cell in cells if not cell.instance], self.strand, at_once=6)
        for_each_cell(early, self.diagnose)
        for_each_cell(by_route["rpc"] + by_route["staged"], self.remedy)
        for_each_cell(by_route["rpc"], self.check, at_once=8)
        for_each_cell(by_route["rpc"], self.settle_before_a_start, at_once=2)
        self.lab.crash()
        for_each_cell(offline, self.fix_parent_model)
        for_each_cell(late, self.plant)
        for_each_cell(late, self.diagnose)
        applied = self.unstrand.run("apply", "--yes", status=None)
        for_each_cell(by_route["edit"], self.remedy)
        self.lab.up()
        for_each_cell(offline, self.check, at_once=8)
        for_each_cell(cells, self.settle, at_once=2)
        self.lab.down()
        release = self.unstrand.json("list")["sources"][0]["release"]
        assert release == self.lab.version or self.lab.version < "2026.8"
        assert applied.returncode == 0, applied.stdout + applied.stderr


@pytest.fixture(scope="module")
def run_sequence(request, start_gateway, binary, tmp_path_factory):
    """Runs the sequence for a release's selected cells, the first time that a test asks for that release."""
    selected = [item.callspec.params["cell"] for item in request.session.items if item.originalname == "test_remedy"]
    releases: set[str] = set()

    def run_once(release: str) -> None:
        if release in releases:
            return
        releases.add(release)
        cells = [cell for cell in selected if cell.release == release]
        lab = start_gateway("2026.9.2" if release == "upgraded" else release, ShortAnnounceLab)
        sequence = RemedySequence(lab, Unstrand(binary, tmp_path_factory.mktemp("home")))
        for_each_cell([cell for cell in cells if not cell.case.strand.ends_at_restart], sequence.strand, at_once=6)
        lab.crash()
        lab.short_announce_timeout = False
        lab.version = "2026.9.6" if release == "upgraded" else release
        sequence.run(cells)

    return run_once


@pytest.mark.parametrize(
    "cell", [pytest.param(cell, id=cell.name, marks=pytest.mark.xdist_group(cell.release)) for cell in CELLS]
)
def test_remedy(run_sequence, cell):
    run_sequence(cell.release)
    if cell.failure:
        raise cell.failure
    assert cell.proven, "the sequence stopped before this cell was checked"
    first_choice = next(case for case in CASES if case.strand is cell.case.strand) is cell.case
    if first_choice and cell.case.strand.code and cell.route == next(iter(cell.case.routes.values()))[0]:
        assert cell.used_recommended_command, "the first case of a kind is the one that its finding recommends"


def test_the_manual_lists_exactly_these_cells():
    rows = [
        f"| `{case.strand.name}` | `{case.remedy}` | "
        + " | ".join(
            ", ".join(release.removeprefix("2026.") for release, routes in case.routes.items() if route in routes)
            or "-"
            for route in ("rpc", "edit", "staged")
        )
        for case in CASES
    ]
    manual = (Path(__file__).parents[2] / "docs/proven.md").read_text().split("\n## Remedies\n")[1].split("\n## ")[0]
    assert [" | ".join(line.split(" | ")[:5]) for line in manual.splitlines() if line.startswith("| `")] == rows
