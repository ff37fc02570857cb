#!/usr/bin/env python3
"""Drive a lab gateway by hand. See README.md."""

import argparse
import dataclasses
import json
import os
from pathlib import Path

from capture import snapshot
from lab import Lab, RealClaudeLab
from scenarios import SCENARIOS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, default=os.environ.get("LAB_DIR", "lab-run"), help="state, home and logs")
    parser.add_argument("--version", default=os.environ.get("LAB_VERSION", "2026.9.2"))
    parser.add_argument("--claude", action="store_true", help="use the real claude-cli backend")
    commands = parser.add_subparsers(dest="command", required=True)
    names = ["up", "down", "crash", "scenario", "snapshot", "runs", "surfaces", "tool", "rpc", "cli"]
    sub = {name: commands.add_parser(name) for name in names}
    sub["scenario"].add_argument("name", choices=SCENARIOS)
    sub["scenario"].add_argument("prefix", nargs="?", default="", help="put before every label")
    sub["snapshot"].add_argument("dest", type=Path)
    sub["tool"].add_argument("session")
    for name in ("tool", "rpc"):
        sub[name].add_argument("name")
        sub[name].add_argument("params", type=json.loads)
    sub["cli"].add_argument("rest", nargs=argparse.REMAINDER)
    args = vars(parser.parse_args())

    kind = RealClaudeLab if args.pop("claude") else Lab
    lab = kind(args.pop("dir"), args.pop("version"), Path(os.environ["UNSTRAND_LAB"]))
    command = args.pop("command")
    if command == "snapshot":
        snapshot(lab, args["dest"])
    elif (result := getattr(lab, command)(*args.get("rest", args.values()))) is not None:
        print(json.dumps(result, indent=1, default=dataclasses.asdict))


if __name__ == "__main__":
    main()
