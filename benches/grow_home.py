#!/usr/bin/env python3
"""Makes a HOME of a given size with a month of one program's sessions. HOME/grown.json has its true totals."""

import argparse
import json
from pathlib import Path

from homes.claude_code import ClaudeCode
from homes.codex import Codex
from homes.hermes import Hermes

PROGRAMS = {growth.program: growth for growth in (Codex, ClaudeCode, Hermes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("home", type=Path, help="a new folder")
    parser.add_argument("--megabytes", type=float, default=500)
    args = parser.parse_args()
    totals = PROGRAMS[args.program](args.home).grow(args.megabytes)
    (args.home / "grown.json").write_text(json.dumps(totals, indent=1) + "\n")
    print(json.dumps(totals))


if __name__ == "__main__":
    main()
