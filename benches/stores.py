"""Stores for benchmarks: a captured 2026.9.6 store, grown with settled history or with one deep tree."""

import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/lab"))

import store_files  # noqa: E402
from grow import grow  # noqa: E402
from scene import MINUTE, Scene  # noqa: E402

CAPTURED = "2026.9.6-mix"


def captured(into: Path) -> Path:
    return store_files.restore(CAPTURED, into)


def captured_at(state: Path) -> int:
    return json.loads((state / "expected.json").read_text())["capturedAtMs"]


def grown(into: Path, runs: int, task_bytes: int = 500) -> Path:
    grow(captured(into), runs, task_bytes)
    return into


def deep(into: Path, depth: int) -> Path:
    """Adds a chain of yielded leads. The last one has nothing to wait for."""
    scene = Scene(captured(into), empty=False)
    parent = "agent:main:main"
    for level in range(depth):
        parent = scene.add(scene.yielded(f"level-{level}", 10 * MINUTE, parent), "running")["childSessionKey"]
    scene.close()
    return into
