"""A folder that unstrand may not look into never passes for an empty one."""

import os
import subprocess

import pytest

#: Without these capabilities, permissions stop root too.
AS_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def audit_without(folder, unstrand, *args) -> subprocess.CompletedProcess[str]:
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0)
    try:
        command = [*AS_USER, *unstrand.command("audit", *args)]
        return subprocess.run(command, env=unstrand.env, capture_output=True, text=True, timeout=60)
    finally:
        folder.chmod(0o700)


@pytest.mark.parametrize("name", [".codex", ".claude", ".hermes/profiles", ".hermes/profiles/work", "config/unstrand"])
def test_a_closed_home_or_config_is_an_error(unstrand, name):
    done = audit_without(unstrand.home / name, unstrand)
    assert (done.returncode, "Permission denied" in done.stderr) == (2, True), done.stderr


def test_a_closed_folder_of_an_agent_gives_a_warning(unstrand, state_copy):
    state = state_copy("2026.9.6-busy")
    assert "Permission denied" in audit_without(state / "agents/main", unstrand, "--state-dir", state).stderr
