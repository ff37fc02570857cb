"""Stores for benchmarks: a captured 2026.9.6 store, grown with settled history or with one deep tree."""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/lab"))

from grow import grow  # noqa: E402
from scene import MINUTE, Scene  # noqa: E402

CAPTURED = "2026.9.6-mix"


def captured(into: Path) -> Path:
    """A fresh copy, from the archive that UNSTRAND_FIXTURES names."""
    unpacked = into.with_name(f"{into.name}.unpacked")
    with tarfile.open(os.environ["UNSTRAND_FIXTURES"]) as archive:
        archive.extractall(unpacked, [member for member in archive if CAPTURED in member.name], filter="data")
    next(unpacked.rglob(CAPTURED)).rename(into)
    shutil.rmtree(unpacked)
    return into


def captured_at(state: Path) -> int:
    return json.loads((state / "expected.json").read_text())["capturedAtMs"]


def grown(into: Path, runs: int, task_bytes: int = 500) -> Path:
    grow(captured(into), runs, task_bytes)
    return into


def deep(into: Path, depth: int) -> Path:
    """A chain of yielded leads, whose last has nothing to wait for."""
    scene, parent = Scene(captured(into), empty=False), "agent:main:main"
    for level in range(depth):
        parent = scene.add(scene.yielded(f"level-{level}", 10 * MINUTE, parent), "running")["childSessionKey"]
    scene.close()
    return into
