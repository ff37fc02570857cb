#!/usr/bin/env python3
"""Add settled history to a restored store, for benchmarks.

usage: grow.py STATE_DIR RUNS [TASK_BYTES]
"""

import sys
from pathlib import Path

from scene import DAY, HOUR, Scene


def grow(state: Path, runs: int, task_bytes: int = 500) -> None:
    scene = Scene(state, empty=False)
    task = ("Review the module and list what you find. " * (task_bytes // 42 + 1))[:task_bytes]
    for n in range(runs):
        age = HOUR + n * 5 * DAY // runs
        scene.add(scene.delivered(f"history-{n}", age, f"agent:main:batch-{n // 20}", task=task), "succeeded")
    scene.close()


if __name__ == "__main__":
    grow(Path(sys.argv[1]), *map(int, sys.argv[2:]))
