#!/usr/bin/env python3
"""Records what a released binary prints: record.py PATH_TO_UNSTRAND. `tests/commands/golden.rs` replays it."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
AT = "--at 1750000000100"
DATABASES = {
    ".openclaw/state/openclaw.sqlite": HERE / "state.sql",
    ".openclaw/agents/main/agent/openclaw-agent.sqlite": HERE / "agent.sql",
    "swarm/swarm.sqlite": HERE / "../stored/1/swarm.sql",
}
SHOWN = "auth-review storage-review synthesis licence-check weekly-digest etl-lead etl-orders release-lead changelog"
PLANNED = [
    "admit storage-review",
    "admit storage-review --result given",
    "admit licence-check",
    "admit --code collector-yielded",
    "admit auth-review",
    "kill synthesis",
    "kill release-lead",
    "redeliver weekly-digest",
    "redeliver etl-orders",
    "resume etl-lead",
    "dismiss weekly-digest",
    "retry licence-check",
    "send synthesis hello",
]

# The commands of one session run in order, in one new home directory.
SESSIONS = {
    "reading": [
        f"list --json {AT}",
        f"list --json --stranded {AT}",
        f"audit --json {AT}",
        *(f"show {label} --json {AT}" for label in SHOWN.split()),
        f"watch --once --json {AT}",
        "journal --json",
        f"list --usage --json {AT}",
        f"logs storage-review --json {AT}",
        f"history --json {AT}",
    ],
    "engine": [f"{command} --json --swarm-dir ~/swarm --at 1798231735900" for command in ("list", "audit")],
    "planning": [f"{remedy} --dry-run --json {AT}" for remedy in PLANNED],
    "editing": [
        "admit storage-review --yes --reason stuck --json",
        "kill synthesis --yes --json",
        "undo --dry-run --json",
        "undo --yes --json",
        "dismiss weekly-digest --stage --yes --json",
        "apply --yes --json",
        "journal --json",
    ],
    "statuses": [
        f"list {AT}",
        f"audit {AT}",
        "audit --at 1749990000000",
        "audit --state-dir ~/nowhere",
        "show no-such-run",
        "show login-loop",
        "show etl-orders --result",
        "show synthesis --result",
        "list --no-such-flag",
        "list --at yesterday",
        "kill synthesis",
        "kill synthesis --yes --read-only",
        "undo --yes",
        "watch --once --state-dir ~/nowhere",
    ],
}

# Sentences for people may be reworded, and these other values differ in every run. Only their types are promised.
SENTENCES = {"summary", "message", "risks", "seen", "why", "warnings", "notes", "log"}
VARYING = {"eventId", "who", "backup", "undoes", "undoneBy", "tellParentBy"}
TYPE_NAMES = {str: "<string>", int: "<number>", list: "<array>"}


def promised(value: object) -> object:
    """Replaces each value that is not promised with the name of its type."""
    if isinstance(value, list):
        return [promised(item) for item in value]
    if not isinstance(value, dict):
        return value
    untested = SENTENCES | VARYING
    if "who" in value:  # A journal entry.
        untested |= {"id", "at"}
    if "eventId" in value:
        untested |= {"at"}
    return {
        key: TYPE_NAMES[type(item)] if key in untested and type(item) in TYPE_NAMES else promised(item)
        for key, item in value.items()
    }


def record_session(binary: str, commands: list[str]) -> list[dict]:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        for name, dump in DATABASES.items():
            (home / name).parent.mkdir(parents=True)
            with closing(sqlite3.connect(home / name)) as database:
                database.executescript(dump.read_text())
        shutil.copy(HERE / "openclaw.json", home / ".openclaw")
        recorded = []
        for command in commands:
            argv = [binary, *command.split()]
            done = subprocess.run(argv, env={"HOME": home}, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            lines = done.stdout.replace(str(home), "/home/ops").splitlines()
            printed = [promised(json.loads(line)) for line in lines] if "--json" in command else None
            recorded.append({"command": command, "status": done.returncode, "json": printed})
        return recorded


def record_help(binary: str) -> dict[str, list[str]]:
    """Returns the commands, flags, values and environment variables that each help page names."""

    def page(*command: str) -> str:
        return subprocess.run([binary, *command, "--help"], env={}, capture_output=True, text=True, check=True).stdout

    def names(text: str) -> list[str]:
        flags = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", text, re.MULTILINE)
        values = re.findall(r"\[possible\s+values:([^]]*)]", text)
        variables = re.findall(r"\[env:\s+(\w+)", text)
        return [name for pair in flags for name in pair if name] + " ".join(values).replace(",", "").split() + variables

    commands = re.findall(r"^  (\w[\w-]*)  ", page(), re.MULTILINE)
    commands.remove("help")
    return {"": commands + names(page())} | {command: names(page(command)) for command in commands}


def main(binary: str) -> None:
    for name, commands in SESSIONS.items():
        (HERE / f"{name}.json").write_text(json.dumps(record_session(binary, commands), indent=1) + "\n")
    pages = {command: " ".join(names) for command, names in record_help(binary).items()}
    (HERE / "help.json").write_text(json.dumps(pages, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
