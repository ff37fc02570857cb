"""Big homes of Codex, Claude Code and Hermes for benchmarks, grown from tests/homes."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/lab"))
