"""Plays scenarios to their ends on a real program, and prints `ok` or `FAILED` for each.

Each scenario leaves OUT/NAME with the home, the model's log and, unless it is from live.py, truth.json.
"""

import argparse
import json
import os
import sys
import time
import traceback
from pathlib import Path

from rig.base import Rig
from rig.claude_code.program import ClaudeCode
from rig.codex.program import Codex
from rig.hermes.program import Hermes
from rig.truth import truth

PROGRAMS = {program.name: program for program in (Codex, ClaudeCode, Hermes)}


def play(program: type[Rig], name: str, folder: Path) -> None:
    with program(Path(os.environ["UNSTRAND_LAB"]).resolve(), folder) as rig:
        rig.play(name)
        if not program.scenarios()[name].__module__.endswith(".live"):
            (folder / "truth.json").write_text(json.dumps(truth(rig), indent=1) + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/lab/play", description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help="the default is every scenario")
    args = parser.parse_args()
    program = PROGRAMS[args.program]
    if unknown := set(args.names) - set(program.scenarios()):
        parser.error(f"no scenario {', '.join(unknown)}; choose from {', '.join(program.scenarios())}")
    failed = False
    for name in args.names or program.scenarios():
        started, outcome = time.monotonic(), "ok"
        try:
            play(program, name, args.out.resolve() / name)
        except Exception:
            traceback.print_exc()
            failed, outcome = True, "FAILED"
        print(f"{outcome} {name} ({time.monotonic() - started:.0f} s)", flush=True)
    return int(failed)


sys.exit(main())
