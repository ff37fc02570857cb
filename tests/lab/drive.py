#!/usr/bin/env python3
"""Drive a lab gateway by hand. See README.md."""

import argparse
import dataclasses
import json
import os
import subprocess
import time
from pathlib import Path

from lab import HERE, Lab, RealClaudeLab
from scenarios import SCENARIOS


def snapshot(lab: Lab, dest: Path) -> None:
    """Copy the databases, scrubbed, in state-directory layout, with OpenClaw's own answers beside them."""
    live = bool(lab.gateway.pid())
    dest.mkdir(parents=True)
    expected = {"version": lab.version, "gatewayLive": live}
    expected |= {"tasksList": lab.cli("tasks", "list", "--json"), "tasksAudit": lab.cli("tasks", "audit", "--json")}
    before = lab.runs()
    expected |= {"sessions": lab.surfaces() if live else None, "capturedAtMs": int(time.time() * 1000)}
    for source in [lab.db, *lab.state.glob("agents/*/agent/openclaw-agent.sqlite")]:
        copy = dest / source.relative_to(lab.state)
        copy.parent.mkdir(parents=True)
        env = lab.env | {"OPENCLAW_GATEWAY_TOKEN": lab.token}
        subprocess.run(["node", "--no-warnings", HERE / "scrub.mjs", source, copy], env=env, check=True)
    expected["runsChangedDuringCapture"] = [run["runId"] for run in lab.runs() if run not in before]
    (dest / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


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
