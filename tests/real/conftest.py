"""Fixtures for the suites that need real outside programs. A missing one fails the test; nothing is skipped.

UNSTRAND_BIN  the binary (default target/debug/unstrand)
UNSTRAND_LAB  the directory that tests/lab/install.sh filled
"""

import os
from pathlib import Path

import pytest

import store_files
from lab import Lab, RealClaudeLab
from product import Unstrand
from rig.claude_code.program import ClaudeCode
from rig.codex.program import Codex
from rig.hermes.program import Hermes

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = [rig.name for rig in (Codex, ClaudeCode, Hermes)]
#: The gateway that each of the fixtures that start gateways started last.
NEWEST_LAB: dict[str, Lab] = {}


def required(variable: str, default: Path | None = None) -> Path:
    path = os.environ.get(variable, default)
    if not path or not Path(path).exists():
        pytest.fail(f"{variable} must name an existing path, not {path!r}; see tests/lab/README.md", pytrace=False)
    return Path(path).resolve()


def pytest_addoption(parser):
    about = "if a gateway's own lock failure is behind every failed test, write their number to this file"
    parser.addoption("--lock-failures", type=Path, help=about)
    parser.addoption("--program", choices=PROGRAMS, help="run only the tests that start this program")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Notes in a failed test's report whether the gateway that it used has failed on its own locks."""
    report = yield
    if report.failed:
        labs = [NEWEST_LAB[name] for name in item.fixturenames if name in NEWEST_LAB]
        report.lock_failure = next(filter(None, (lab.lock_failure() for lab in labs)), None)
    return report


def pytest_terminal_summary(terminalreporter, config):
    failed = terminalreporter.getreports("failed") + terminalreporter.getreports("error")
    excused = [report for report in failed if getattr(report, "lock_failure", None)]
    for report in excused:
        terminalreporter.write_line(f"{report.nodeid}: its gateway logged {report.lock_failure!r}")
    if failed and excused == failed and (path := config.getoption("lock_failures")):
        path.write_text(str(len({report.nodeid for report in failed})))


def starts_program(item, fixture: str) -> bool:
    """A test that runs on several programs has the name of the fixture in its parameter `program`."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return fixture in item.fixturenames or parameters.get("program") == fixture


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests share gateways, so they stay on one worker unless they name a group of their own."""
    if program := config.getoption("program"):
        items[:] = [item for item in items if starts_program(item, program.replace("-", "_"))]
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session")
def binary() -> Path:
    return required("UNSTRAND_BIN", ROOT / "target/debug/unstrand")


@pytest.fixture(scope="session")
def installs() -> Path:
    return required("UNSTRAND_LAB")


@pytest.fixture
def unstrand(binary, tmp_path_factory) -> Unstrand:
    """The binary with a private HOME and XDG directories. `unstrand.on(gateway)` points it at a gateway."""
    return Unstrand(binary, tmp_path_factory.mktemp("home"))


@pytest.fixture
def state_copy(tmp_path):
    """`state_copy(NAME)` restores one of tests/stores as a private state directory."""
    return lambda name: store_files.restore(name, tmp_path / name)


@pytest.fixture
def codex(installs, tmp_path_factory):
    """The real Codex with a fresh home and a scripted model. Nothing runs until a scenario is played."""
    with Codex(installs, tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def claude_code(installs, tmp_path_factory):
    """The real Claude Code with a fresh home and a scripted model. Nothing runs until a scenario is played."""
    with ClaudeCode(installs, tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def hermes(installs, tmp_path_factory):
    """The real Hermes with a fresh home and a scripted model. Nothing runs until a scenario is played."""
    with Hermes(installs, tmp_path_factory.mktemp("rig")) as rig:
        yield rig


def gateway_starter(fixture: str, installs: Path, tmp_path_factory):
    started: list[Lab] = []

    def start(version: str = "2026.9.2", kind: type[Lab] = Lab) -> Lab:
        started.append(kind(tmp_path_factory.mktemp("lab"), version, installs))
        NEWEST_LAB[fixture] = started[-1]
        started[-1].up()
        return started[-1]

    yield start
    NEWEST_LAB.pop(fixture, None)
    for lab in started:
        lab.down()


@pytest.fixture(scope="module")
def start_gateway(installs, tmp_path_factory):
    """`start_gateway(VERSION)` gives a gateway of the module's own, which it may crash, restart or upgrade."""
    yield from gateway_starter("start_gateway", installs, tmp_path_factory)


@pytest.fixture(scope="session")
def start_shared_gateway(installs, tmp_path_factory):
    yield from gateway_starter("start_shared_gateway", installs, tmp_path_factory)


@pytest.fixture(scope="session")
def gateway(start_shared_gateway) -> Lab:
    """A 2026.9.2 gateway shared by all tests: give your labels a prefix, and leave it running."""
    return start_shared_gateway("2026.9.2")


@pytest.fixture(scope="session")
def claude_gateway(start_shared_gateway) -> Lab:
    """A shared 2026.9.2 gateway whose agents run on the real claude-cli backend."""
    return start_shared_gateway("2026.9.2", RealClaudeLab)
