#!/usr/bin/env python3
"""Remakes a store of tests/stores on a real gateway. Ids and times differ in every capture."""

import argparse
import json
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import answers
import busy
import store_files
from lab import Lab, RealClaudeLab
from plays import DEFAULT_STEP
from processes import until
from scenarios import END, FAIL, HANG, YIELD, call, child, collector, say, spawn
from scrub import Scrubber

MINUTE = 60
MIX = """arm-a arm-b structured announce nested nested-done announce-yield running queued failed timeout
    undelivered undelivered-nested busy-parent""".split()
STRANDED_ON_CLI = "arm-a-cli arm-b-cli arm-c arm-c-message arm-c-silent arm-c-blocking undelivered busy-parent".split()


def kill(lab: Lab, label: str) -> None:
    run_id = lab.run(label)["runId"]
    [task] = (task for task in lab.cli("tasks", "list", "--json")["tasks"] if is_task_of(task, run_id))
    lab.rpc("tasks.cancel", {"taskId": task["taskId"]})


def is_task_of(task: dict[str, Any], run_id: str) -> bool:
    return task["runtime"] == "subagent" and task["runId"] == run_id


def restart(lab: Lab) -> None:
    lab.crash()
    lab.up()
    time.sleep(MINUTE)


def basic(lab: Lab) -> None:
    children = [child("delivered", say("alpha")), child("killed", HANG), child("running", HANG)]
    lab.scenario("basic", steps=[spawn(*children), END])
    lab.scenario("failing", steps=[spawn(child("undelivered", say("beta", sleep=5))), END, *[FAIL] * 60])
    kill(lab, "killed")
    until(lambda: lab.run("undelivered")["delivery"].get("lastError"), 240, "the delivery to fail")
    time.sleep(MINUTE / 2)
    lab.crash()


def handoff_pending(lab: Lab) -> None:
    lab.scenario("slow", steps=[spawn(child("handoff-pending", say("beta", sleep=5))), END, *[HANG] * 10])
    until(lambda: lab.run("handoff-pending")["delivery"]["status"] == "suspended", 240, "the delivery to be suspended")
    lab.crash()


def mix(lab: Lab) -> None:
    for name in MIX:
        lab.scenario(name)
    lab.scenario("killed", steps=[spawn(collector("killed-collector", HANG), child("killed-announce", HANG)), END])
    kill(lab, "killed-collector")
    kill(lab, "killed-announce")
    time.sleep(MINUTE)


def aged(lab: Lab) -> None:
    mix(lab)
    restart(lab)
    time.sleep(31 * MINUTE)  # OpenClaw suspends a delivery after 30 minutes.
    restart(lab)


def sigkill_down(lab: Lab) -> None:
    mix(lab)
    lab.scenario("w2", steps=[spawn(child("w2", call("sessions_yield", waitFor="message"))), YIELD])
    time.sleep(3 * MINUTE)
    lab.crash()


def after_restart(lab: Lab) -> None:
    sigkill_down(lab)
    restart(lab)


def cli_stranded(lab: Lab) -> None:
    for name in STRANDED_ON_CLI:
        lab.scenario(name)
    stranding = call("sessions_yield", "zeta")
    singles = [collector(f"c{n}", stranding, groupId=f"c{n}") for n in range(1, 17)]
    lab.scenario("singles", steps=[spawn(*singles), END], agent="cli")
    slots = [collector(f"slot{n}", stranding, groupId="slots") for n in range(3)]
    lab.scenario("slots", steps=[spawn(*slots, collector("slot-after", say("eta"), groupId="slots")), END], agent="cli")
    time.sleep(MINUTE)


def after_offline_edits(lab: Lab) -> None:
    """Tries the usual manual remedies on stranded collectors, including two edits that are incomplete."""
    cli_stranded(lab)
    lab.scenario("nested-done", "n4-")
    lab.scenario("announce-yield", "y2-")
    kill(lab, "c2")
    lab.rpc("sessions.send", {"key": lab.run("c3")["childSessionKey"], "message": "[[say:zeta]]"})
    time.sleep(6 * MINUTE)  # The record of a stranded collector changes after five minutes.
    lab.crash()
    edits = {
        "c10": "json_set(payload_json, '$.collectorCompletion', json_object('status', 'done'))",
        "c13": "json_remove(payload_json, '$.pauseReason')",
    }
    with closing(sqlite3.connect(lab.db)) as database, database:
        for label, record in edits.items():
            sql = f"UPDATE subagent_runs SET payload_json = {record} WHERE payload_json ->> 'label' = ?"
            database.execute(sql, [label])
    restart(lab)


def real_claude_cli(lab: Lab) -> None:
    for name in ("arm-a", "arm-b", "arm-c", "arm-c-message"):
        lab.scenario(name)
    time.sleep(2 * MINUTE)


def busy_swarm(lab: busy.BusyLab) -> None:
    busy.play(lab, busy.RUNS)
    time.sleep(20)  # OpenClaw writes the audit row of a failed run 15 seconds late.


class ShortAnnounceLab(Lab):
    short_announce_timeout = True


#: A store's name is its release, a dash, and one of these.
RECIPES: dict[str, tuple[type[Lab], Callable[[Any], None]]] = {
    "basic": (Lab, basic),
    "handoff-pending": (ShortAnnounceLab, handoff_pending),
    "mix": (Lab, mix),
    "embedded-mix": (Lab, mix),
    "aged": (Lab, aged),
    "sigkill-down": (Lab, sigkill_down),
    "after-restart": (Lab, after_restart),
    "cli-stranded": (Lab, cli_stranded),
    "after-offline-edits": (Lab, after_offline_edits),
    "real-claude-cli": (RealClaudeLab, real_claude_cli),
    "busy": (busy.BusyLab, busy_swarm),
}


def scripted_texts(lab: Lab) -> Iterator[str]:
    """Yields what the plays make the model say or pass to a tool, and the files that it can read."""
    steps = [DEFAULT_STEP, *(step for path in lab.plays.glob("*.json") for step in json.loads(path.read_text()))]
    for step in steps:
        yield step.get("say") or ""
        yield (step.get("say") or "").strip()
        for _, arguments in step.get("calls", []):
            yield from (value for value in arguments.values() if isinstance(value, str) and " " in value)
    yield from busy.FILES.values()


def snapshot(lab: Lab, into: Path) -> None:
    """Saves the lab's state, scrubbed, with OpenClaw's own answers in expected.json."""
    paths = {
        str(lab.state): "/home/user/.openclaw",
        str(lab.home): "/home/user",
        str(lab.dir): "/home/user",
        str(lab.installs): "/opt",
    }
    scrubber = Scrubber(scripted_texts(lab), paths)
    before = lab.runs()
    expected = answers.ask(lab)
    store_files.save(lab.state, into, scrubber)
    store_files.save_claude_transcripts(lab.home / ".claude/projects", into, scrubber)
    expected["runsChangedDuringCapture"] = [run["runId"] for run in lab.runs() if run not in before]
    store_files.write(into / "expected.json", json.dumps(expected, indent=1))
    for path in into.rglob("*.*"):
        if lab.token in path.read_text():
            shutil.rmtree(into)
            raise RuntimeError(f"the gateway's token was in {path}, so the capture was deleted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help=f"RELEASE-RECIPE, such as 2026.9.6-busy. Recipes: {', '.join(RECIPES)}")
    parser.add_argument("--into", type=Path, default=store_files.STORES, help="the folder that gets the store")
    args = parser.parse_args()
    recipe = max((recipe for recipe in RECIPES if args.name.endswith(f"-{recipe}")), key=len, default=None)
    if recipe is None:
        parser.error(f"{args.name} does not end with the name of a recipe")
    lab_class, play = RECIPES[recipe]
    with tempfile.TemporaryDirectory() as scratch:
        lab = lab_class(Path(scratch) / "lab", args.name.removesuffix(f"-{recipe}"), Path(os.environ["UNSTRAND_LAB"]))
        captured = Path(scratch) / "store"
        try:
            lab.up()
            play(lab)
            snapshot(lab, captured)
        finally:
            lab.down()
        if recipe == "busy":
            truth = {run.label: run.truth() for run in busy.RUNS}
            store_files.write(captured / "truth.json", json.dumps(truth, indent=1))
        shutil.rmtree(args.into / args.name, ignore_errors=True)
        shutil.copytree(captured, args.into / args.name)


if __name__ == "__main__":
    main()
