"""Stores that real gateways wrote, against OpenClaw's own answers and a table of verdicts."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import tomllib
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest

import field_cases
from scene import MINUTE, Scene

VERDICTS = tomllib.loads((Path(__file__).parent / "verdicts.toml").read_text())
WITH_A_DATABASE = [name for name in VERDICTS if name != "2026.5.28-basic"]
NOBODY = 65534


def expected(state: Path) -> dict:
    return json.loads((state / "expected.json").read_text())


def runs(unstrand, state: Path) -> list[dict]:
    return unstrand.json("list", "--state-dir", state, "--at", expected(state)["capturedAtMs"])["runs"]


def dump(state: Path) -> list[str]:
    with closing(sqlite3.connect(state / "state/openclaw.sqlite")) as database:
        return sorted(database.iterdump())


def test_every_captured_store_has_a_table(unpacked_states):
    assert sorted(path.parent.name for path in unpacked_states.rglob("expected.json")) == sorted(VERDICTS)


@pytest.mark.parametrize("name", VERDICTS)
def test_surfaces_are_openclaws_own(unstrand, state_copy, name):
    state = state_copy(name)
    theirs, ours = expected(state), runs(unstrand, state)
    tasks = {task["runId"]: task["status"] for task in theirs["tasksList"]["tasks"] if task["runtime"] == "subagent"}
    assert ours and {run["id"]: run["surfaces"]["task"] for run in ours} == {
        run["id"]: tasks[run["id"]] for run in ours
    }
    if not theirs.get("sessions"):
        return  # captured with no gateway to ask

    listed, waits = {}, {}
    for session in theirs["sessions"].values():
        for run in session["subagents"]["active"] + session["subagents"]["recent"]:
            listed[run["runId"]] = (run["status"], run["pendingDescendants"])
        answer = session.get("agents_wait") or {}
        waits |= {run["runId"]: run["status"] for run in answer.get("completed", [])}
        waits |= dict.fromkeys(answer.get("pending", []), "pending")
    assert {run["id"]: run["surfaces"]["wait"] for run in ours if run["surfaces"]["wait"]} == waits

    ours_listed = {run["runId"]: (run["surfaces"]["list"], run["pendingDescendants"]) for run in ours}
    # These rows were written between OpenClaw's answer and the copy, which also moves their parents' counts.
    changed = [run for run in ours if run["runId"] in theirs["runsChangedDuringCapture"]]
    for run in ours:
        if any(child["parent"] == run["id"] for child in changed):
            ours_listed[run["runId"]] = (run["surfaces"]["list"], listed[run["runId"]][1])
    assert {run_id: answer for run_id, answer in ours_listed.items() if answer[0]} == listed


@pytest.mark.parametrize("name", VERDICTS)
def test_verdicts(unstrand, state_copy, name):
    found = defaultdict(lambda: defaultdict(list))
    for run in runs(unstrand, state_copy(name)):
        if run["verdict"] != "ok":
            found[run["verdict"]][run["findings"][0]].append(run["label"])
    table = {verdict: {code: " ".join(sorted(of)) for code, of in codes.items()} for verdict, codes in found.items()}
    assert table == VERDICTS[name]


def test_field_cases(unstrand, state_copy):
    state = state_copy("2026.9.6-mix")
    scene = Scene(state)
    allowed = field_cases.cases(scene)
    scene.close()
    verdicts = {run["label"]: run["verdict"] for run in runs(unstrand, state)}
    assert {label: verdicts[label] for label in allowed if verdicts[label] not in allowed[label]} == {}


@pytest.mark.parametrize("name", [*WITH_A_DATABASE, "field-cases"])
def test_recovery_commands_clear_every_finding_and_undo_restores_every_row(unstrand, state_copy, name):
    state = state_copy("2026.9.6-mix" if name == "field-cases" else name)
    if name == "field-cases":
        scene = Scene(state)
        field_cases.cases(scene)
        scene.close()
    before, repaired = dump(state), []
    while findings := unstrand.findings("--state-dir", state):
        assert findings[0]["id"] not in [
            finding["id"] for finding in repaired if finding["code"] == findings[0]["code"]
        ]
        unstrand.run(*findings[0]["recovery"]["argv"][1:], "--yes")
        repaired.append(findings[0])
    assert repaired
    later = unstrand.json("list", "--state-dir", state)["at"] + 10 * MINUTE
    still = {finding["id"] for finding in unstrand.findings("--state-dir", state, "--at", later)}
    assert not still & {finding["id"] for finding in repaired}
    for _ in repaired:
        unstrand.run("undo", "--state-dir", state, "--yes")
    assert dump(state) == before


def test_another_users_store_is_read_without_leaving_a_file(binary, unpacked_states):
    assert os.geteuid() == 0, "this test changes user, which takes root"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        state = Path(shutil.copytree(next(unpacked_states.rglob("2026.9.2-cli-stranded")), root / "state"))
        program = shutil.copy(binary, root)
        subprocess.run(["chmod", "-R", "a+rwX", root], check=True)

        def audit() -> subprocess.CompletedProcess[str]:
            command = [program, "audit", "--state-dir", state]
            return subprocess.run(command, user=NOBODY, env={"HOME": scratch}, capture_output=True, text=True)

        files = sorted(state.rglob("*"))
        done = audit()
        assert (done.returncode, done.stderr) == (1, "") and "collector-yielded" in done.stdout
        assert sorted(state.rglob("*")) == files
        (state / "state/openclaw.sqlite").chmod(0o600)
        done = audit()
        assert done.returncode == 2 and "Permission denied" in done.stderr
