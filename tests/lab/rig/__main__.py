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
from rig.model import strings
from rig.pack import pack
from rig.steps import task
from rig.truth import truth

PROGRAMS = {program.name: program for program in (Codex, ClaudeCode, Hermes)}
#: These homes show every kind of line, and give the benchmarks the size of real prompts.
WHOLE = ("healthy", "healthy-terminal")


def play(program: type[Rig], name: str, folder: Path, save: Path | None) -> None:
    with program(Path(os.environ["UNSTRAND_LAB"]).resolve(), folder) as rig:
        rig.play(name)
        if program.scenarios()[name].__module__.endswith(".live"):
            return
        (folder / "truth.json").write_text(json.dumps(truth(rig), indent=1) + "\n")
    if save:
        scripted = [*strings(rig.model.plays), *rig.model.plays, *map(task, rig.model.plays)]
        pack(folder, save / name, rig.layout, scripted, {str(rig.install): "/opt/lab"}, whole=name in WHOLE)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/lab/play", description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help="the default is every scenario")
    parser.add_argument("--save", type=Path, metavar="DIR", help="also save each scrubbed home as DIR/NAME")
    args = parser.parse_args()
    program = PROGRAMS[args.program]
    if unknown := set(args.names) - set(program.scenarios()):
        parser.error(f"no scenario {', '.join(unknown)}; choose from {', '.join(program.scenarios())}")
    failed = False
    for name in args.names or program.scenarios():
        started, outcome = time.monotonic(), "ok"
        try:
            play(program, name, args.out.resolve() / name, args.save)
        except Exception:
            traceback.print_exc()
            failed, outcome = True, "FAILED"
        print(f"{outcome} {name} ({time.monotonic() - started:.0f} s)", flush=True)
    return int(failed)


sys.exit(main())
