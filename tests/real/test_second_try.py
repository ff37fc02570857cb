"""CI tries a test again only if its gateway has failed on its own locks. These gateways only write a log."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import BROKEN_AGENT

HERE = Path(__file__).resolve().parent
SUITE = """
from pathlib import Path
from lab import Lab

class LoggingLab(Lab):
    def up(self):
        self.gateway.log.write_text({log!r})

def tries(name):
    with open(Path(__file__).with_name("tries"), "a+") as file:
        print(name, file=file)
        file.seek(0)
        return file.read().split().count(name)

def test_steady():
    tries("steady")

def test_fails_once(start_gateway):
    start_gateway(kind=LoggingLab)
    assert tries("unsteady") > 1
"""


@pytest.mark.parametrize(("log", "status", "tries"), [(BROKEN_AGENT, 0, 2), ("ready", 1, 1)], ids=["locks", "other"])
def test_only_a_lock_failure_earns_a_second_try(tmp_path, log, status, tries):
    shutil.copy(HERE / "conftest.py", tmp_path)
    (tmp_path / "pytest.ini").write_text(f"[pytest]\npythonpath = {HERE} {HERE.parent / 'lab'}\n")
    (tmp_path / "test_suite.py").write_text(SUITE.format(log=log))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run([HERE.parents[1] / ".ci/real-suites", tmp_path], env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    assert sorted((tmp_path / "tries").read_text().split()) == ["steady"] + ["unsteady"] * tries
    assert ("1 gateway tests passed only on a second try" in done.stdout) == (tries == 2)
