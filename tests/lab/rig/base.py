"""What the rigs of all programs share: a sandbox, a scripted model, and a scenario that pauses at named moments."""

import importlib
import inspect
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from plays import Json
from rig.model import Handler, Model, Request
from rig.sandbox import Sandbox
from rig.scrubber import Layout
from rig.steps import marker, task

#: A scenario yields the name of each moment at which a test may look or act.
Moments = Iterator[str]


class Rig(Sandbox):
    #: The program's name in install.sh and in tests/homes.
    name: str
    #: The pattern of its executable, in the folder that install.sh filled.
    executable: str
    api: type[Handler]
    layout: Layout
    #: The modules beside the program's that hold scenarios.
    scenario_modules = ("homes", "live")

    def __init__(self, installs: Path, folder: Path) -> None:
        release = os.environ.get("LAB_RELEASE")
        self.install = installs / (f"{self.name}@{release}" if release else self.name)
        program = next(self.install.glob(self.executable), None)
        if not program:
            raise FileNotFoundError(f"{self.install} has no {self.name}; run tests/lab/install.sh")
        super().__init__(folder, program)
        self.model = Model(self.api)
        self.claims: dict[str, Json] = {}
        self.moments: Moments = iter(())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_processes()
        self.model.close()
        (self.folder / "model.jsonl").write_text("".join(json.dumps(asdict(each)) + "\n" for each in self.model.log))

    @classmethod
    def scenarios(cls) -> dict[str, Callable[..., Moments | None]]:
        """The public functions of the scenario modules, with dashes in their names."""
        found = {}
        for each in cls.scenario_modules:
            module = importlib.import_module(f"{cls.__module__.rpartition('.')[0]}.{each}")
            for name, function in inspect.getmembers(module, inspect.isfunction):
                if function.__module__ == module.__name__ and not name.startswith("_"):
                    found[name.replace("_", "-")] = function
        return found

    def play(self, scenario: str, until: str | None = None) -> None:
        """Plays a scenario up to a moment, or to its end."""
        self.moments = self.scenarios()[scenario](self) or iter(())
        self.go_on(until)

    def go_on(self, until: str | None = None) -> None:
        for moment in self.moments:
            if moment == until:
                return
        if until:
            raise LookupError(f"the scenario ended with no moment {until!r}")

    def script(self, label: str, *steps: Json) -> str:
        """Gives an agent its play, and returns the prompt that starts it."""
        self.model.plays[label] = list(steps)
        return task(label)

    def expect(self, label: str, why: str, **facts: Any) -> None:
        """Says what the scenario did to a run. truth.py takes the rest from the model's log."""
        self.claims[label] = {"why": why} | facts

    def strands(self, label: str, why: str, **facts: Any) -> None:
        self.expect(label, why, stranded=True, **facts)

    def id(self, label: str) -> str | None:
        """The program's own id of a session or a child."""
        return self.model.id(label)

    def starts(self, calls: str, label: str) -> bool:
        """Whether these calls, as JSON, start that child."""
        return marker(label) in calls

    def reports_end(self, request: Request, label: str) -> bool:
        """Whether a parent's request has the notice that a child ended."""
        raise NotImplementedError

    def release(self) -> str:
        raise NotImplementedError
