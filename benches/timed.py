"""Measures the time and the peak memory of a command that prints JSON. Needs GNU time."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Timed:
    argv: Sequence[str | Path]
    env: dict[str, str]
    prepare: Callable[[], None] = lambda: None
    durations: list[float] = field(default_factory=list)
    mib: float = 0

    def answer(self) -> Any:
        """This run also warms the caches, and measures the memory."""
        self.prepare()
        peak = Path(self.env["HOME"]) / "peak"
        timed = ["/usr/bin/time", "-qf", "%M", "-o", peak, *self.argv]
        done = subprocess.run(timed, env=self.env, capture_output=True, text=True)
        if done.returncode > 1:
            raise RuntimeError(f"{self.argv} gave no answer: {done.stderr}")
        self.mib = int(peak.read_text()) / 1024
        return json.loads(done.stdout)

    def time(self) -> None:
        self.prepare()
        began = time.perf_counter()
        done = subprocess.run(self.argv, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        self.durations.append(time.perf_counter() - began)
        if done.returncode > 1:
            raise RuntimeError(f"{self.argv} failed: {done.stderr}")

    def median_ms(self) -> float:
        return statistics.median(self.durations) * 1000
