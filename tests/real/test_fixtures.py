"""Remedies and permissions on the stores that real gateways wrote. `cargo test` checks their verdicts."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import field_cases
import store_files
from scene import MINUTE, Scene

WITH_A_DATABASE = sorted(path.parents[1].name for path in store_files.STORES.glob("*/state/openclaw.sqlite.sql"))
NOBODY = 65534


def dump(state: Path) -> list[str]:
    with closing(sqlite3.connect(state / "state/openclaw.sqlite")) as database:
        return sorted(database.iterdump())


def test_field_cases(unstrand, state_copy):
    state = state_copy("2026.9.6-mix")
    scene = Scene(state)
    allowed = field_cases.cases(scene)
    scene.close()
    runs = unstrand.json("list", "--state-dir", state, "--at", scene.now)["runs"]
    verdicts = {run["label"]: run["verdict"] for run in runs}
    assert {label: verdicts[label] for label in allowed if verdicts[label] not in allowed[label]} == {}


@pytest.mark.parametrize("name", [*WITH_A_DATABASE, "field-cases"])
def test_recovery_commands_clear_every_finding_and_undo_restores_every_row(unstrand, state_copy, name):
    state = state_copy("2026.9.6-mix" if name == "field-cases" else name)
    if name == "field-cases":
        scene = Scene(state)
        field_cases.cases(scene)
        scene.close()
    before = dump(state)
    cleared = []
    unstrand.env["CLAUDE_CONFIG_DIR"] = str(state / "claude")

    def findings_that_an_edit_clears() -> list[dict]:
        return [found for found in unstrand.findings("--state-dir", state) if found["code"] != "parent-not-told"]

    while findings := findings_that_an_edit_clears():
        assert findings[0]["id"] not in [finding["id"] for finding in cleared if finding["code"] == findings[0]["code"]]
        unstrand.run(*findings[0]["recovery"]["argv"][1:], "--yes")
        cleared.append(findings[0])
    assert cleared
    later = unstrand.json("list", "--state-dir", state)["at"] + 10 * MINUTE
    left = unstrand.findings("--state-dir", state, "--at", later)
    still = {finding["id"] for finding in left if finding["code"] != "parent-not-told"}
    assert not still & {finding["id"] for finding in cleared}
    for _ in cleared:
        unstrand.run("undo", "--state-dir", state, "--yes")
    assert dump(state) == before


def test_another_users_store_is_read_without_leaving_a_file(binary):
    assert os.geteuid() == 0, "this test changes user, which takes root"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        state = store_files.restore("2026.9.2-cli-stranded", root / "state")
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
