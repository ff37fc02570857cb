"""Every remedy by every route, judged by what the parent got from a real gateway.

A start costs many seconds, so all the cells of one release share one story: strand the runs, remedy some by RPC
and stage others, crash, apply, edit the rest, start again. Each test then reports what became of its own cell.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import Lab
from processes import until
from product import Unstrand
from remedy_cases import CASES, PATIENCE, SUSPENDED, Case, Scene, in_minutes
from scenarios import END


@dataclass
class Cell:
    release: str
    case: Case
    route: str
    scene: Scene | None = None
    failure: Exception | None = None
    by_pointer: bool = False
    proven: bool = False

    @property
    def name(self) -> str:
        return f"{self.release}-{self.case.strand.name}-{self.case.remedy}-{self.route}"

    @property
    def label(self) -> str:
        return self.scene.prefix + self.case.target


CELLS = [Cell(release, case, route) for case in CASES for release, routes in case.routes.items() for route in routes]


def each(cells: list[Cell], step, at_once: int = 1) -> None:
    """Takes a step in every cell that has not failed. A failure is kept for that cell's own test."""

    def attempt(cell: Cell) -> None:
        try:
            if not cell.failure:
                step(cell)
        except Exception as failure:
            cell.failure = failure

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(attempt, cells))


class HastyLab(Lab):
    hasty_announce = True


class Story:
    def __init__(self, lab: Lab, unstrand: Unstrand):
        self.lab, self.unstrand = lab, unstrand.on(lab)

    def strand(self, cell: Cell) -> None:
        strand = cell.case.strand
        scene = cell.scene = Scene(self.lab, cell.name.replace(".", "") + "-", cell.route, self.unstrand)
        scene.parent = self.lab.scenario("parent", scene.prefix, strand.steps(scene), strand.agent)
        until(lambda: strand.reached(scene), PATIENCE, "the run to strand")
        strand.then(scene)

    def plant(self, cell: Cell) -> None:
        if plant := cell.case.strand.plant:
            plant(cell.scene)

    def diagnose(self, cell: Cell) -> None:
        strand = cell.case.strand
        if strand is SUSPENDED:
            until(lambda: cell.scene.delivery()["status"] == "suspended", PATIENCE, "the delivery to be suspended")
        expected = strand.code
        if cell.release == "upgraded" and expected == "handoff-lost":
            expected = "delivery-suspended"  # the upgrade suspends every delivery that it inherits
        codes = self.codes(cell, strand.minutes)
        assert expected in codes if expected else not codes, codes

    def codes(self, cell: Cell, minutes: int) -> list[str]:
        runs = self.unstrand.json("list", "--at", in_minutes(minutes))["runs"]
        return [code for run in runs if run["label"].startswith(cell.scene.prefix) for code in run["findings"]]

    def remedy(self, cell: Cell) -> None:
        """Where the finding recommends this very remedy, it is the finding's own command that is run."""
        scene, stage = cell.scene, ["--stage"] * (cell.route == "staged")
        at = ["--at", in_minutes(cell.case.strand.minutes)]
        pointers = [found["recovery"] for found in self.unstrand.findings(*at) if found["label"] == cell.label]
        argv = next((pointer["argv"] for pointer in pointers if pointer["action"] == cell.case.remedy), None)
        cell.by_pointer = bool(argv)
        if cell.route == "rpc":
            self.heal(cell)
        scene.remedied_at = time.time()
        result = self.unstrand.remedy(*(argv[1:] if argv else [cell.case.remedy, cell.label]), *at, *stage)
        assert (result["route"], result["status"]) == (cell.route, "staged" if stage else "done"), result

    def heal(self, cell: Cell) -> None:
        if cell.case.strand.deaf_parent:
            self.lab.write_play([END], name=cell.scene.parent.play)
        cell.scene.remedied_at = time.time()

    def check(self, cell: Cell) -> None:
        cell.case.check(cell.scene)

    def await_only(self, cell: Cell, allowed: list[str]) -> None:
        """A wake that is backing off takes two minutes to clear itself."""
        try:
            until(lambda: set(self.codes(cell, minutes=10)) <= set(allowed), PATIENCE, "its findings to clear")
        except TimeoutError:
            raise AssertionError(f"ten minutes after the repair: {self.codes(cell, minutes=10)}") from None

    def settle_before_a_start(self, cell: Cell) -> None:
        self.await_only(cell, cell.case.leaves.get(cell.release, []))

    def settle(self, cell: Cell) -> None:
        self.await_only(cell, [])
        cell.proven = True

    def tell(self, cells: list[Cell]) -> None:
        """From runs that are stranded already, and with the gateway down."""
        by_route = {route: [cell for cell in cells if cell.route == route] for route in ("rpc", "staged", "edit")}
        offline = by_route["staged"] + by_route["edit"]
        late = [cell for cell in cells if cell.case.strand.healed_by_a_start]
        early = [cell for cell in cells if not cell.case.strand.healed_by_a_start]
        each(early, self.plant)
        self.lab.up()
        each([cell for cell in cells if not cell.scene], self.strand, at_once=6)
        each(early, self.diagnose)
        each(by_route["rpc"] + by_route["staged"], self.remedy)
        each(by_route["rpc"], self.check, at_once=8)
        each(by_route["rpc"], self.settle_before_a_start, at_once=2)
        self.lab.crash()
        each(offline, self.heal)
        each(late, self.plant)
        each(late, self.diagnose)
        applied = self.unstrand.run("apply", "--yes", status=None)
        each(by_route["edit"], self.remedy)
        self.lab.up()
        each(offline, self.check, at_once=8)
        each(cells, self.settle, at_once=2)
        self.lab.down()
        release = self.unstrand.json("list")["sources"][0]["release"]
        assert release == self.lab.version or self.lab.version < "2026.8"
        assert applied.returncode == 0, applied.stdout + applied.stderr


@pytest.fixture(scope="module")
def told(request, start_gateway, binary, tmp_path_factory):
    """Tells a release's story for its selected cells, the first time that one of them is asked for."""
    selected = [item.callspec.params["cell"] for item in request.session.items if item.originalname == "test_remedy"]
    releases: set[str] = set()

    def tell(release: str) -> None:
        if release in releases:
            return
        releases.add(release)
        cells = [cell for cell in selected if cell.release == release]
        lab = start_gateway("2026.9.2" if release == "upgraded" else release, HastyLab)
        story = Story(lab, Unstrand(binary, tmp_path_factory.mktemp("home")))
        each([cell for cell in cells if not cell.case.strand.fragile], story.strand, at_once=6)
        lab.crash()
        lab.hasty_announce = False
        lab.version = "2026.9.6" if release == "upgraded" else release
        story.tell(cells)

    return tell


@pytest.mark.parametrize(
    "cell", [pytest.param(cell, id=cell.name, marks=pytest.mark.xdist_group(cell.release)) for cell in CELLS]
)
def test_remedy(told, cell):
    told(cell.release)
    if cell.failure:
        raise cell.failure
    assert cell.proven, "its story was cut short"
    first_choice = next(case for case in CASES if case.strand is cell.case.strand) is cell.case
    if first_choice and cell.case.strand.code and cell.route == next(iter(cell.case.routes.values()))[0]:
        assert cell.by_pointer, "the first case of a kind is the one that its finding recommends"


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
    manual = (Path(__file__).parents[2] / "docs/proven.md").read_text().split("\n## ")[0]
    assert [" | ".join(line.split(" | ")[:5]) for line in manual.splitlines() if line.startswith("| `")] == rows
