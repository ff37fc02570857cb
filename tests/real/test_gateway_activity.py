"""A hung tool, a loop, a long healthy run, a failure and a crash on one real gateway, in JSON and on the screen."""

import shlex
import subprocess
import time
from pathlib import Path

import pytest

import busy
from busy import BusyLab, with_usage
from processes import until
from product import Unstrand
from scenarios import END, FAIL, call, child, spawn

TIMEOUT = 240
SILENT_SECONDS = 30
IN_FLIGHT = ["hung", "loop", "steady"]


class Tmux:
    """The monitor in a tmux server that belongs to one test."""

    def __init__(self, unstrand: Unstrand, socket: Path) -> None:
        self.env = unstrand.env | {"SHELL": "/bin/sh"}
        self.socket = socket
        self.run("new-session", "-d", "-x", "160", "-y", "45", shlex.join(unstrand.command()))

    def run(self, *args: str) -> str:
        command = ["tmux", "-u", "-S", self.socket, "-f", "/dev/null", *args]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, check=True).stdout

    def expect_line(self, *parts: str) -> None:
        """Waits for one line that has all the parts, in upper or lower case."""

        def is_shown() -> bool:
            lines = self.run("capture-pane", "-p").lower().splitlines()
            return any(all(part in line for part in parts) for line in lines)

        try:
            until(is_shown, 60, f"a line with {parts}")
        except TimeoutError as error:
            raise AssertionError(f"{error}; the screen shows:\n{self.run('capture-pane', '-p')}") from None


@pytest.fixture
def lab(start_gateway):
    lab = start_gateway("2026.9.6", BusyLab)
    lab.write_files(busy.FILES | {"hang": ""})
    yield lab
    (lab.dir / "workspace/hang").unlink()  # This ends the hung command, which outlives a killed gateway.
    lab.down()


@pytest.fixture
def operator(unstrand, lab) -> Unstrand:
    config = unstrand.home / "config/unstrand/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f'[findings]\nsilent_after = "{SILENT_SECONDS}s"\n')
    return unstrand.on(lab)


@pytest.fixture
def screen(operator, tmp_path_factory):
    tmux = Tmux(operator, tmp_path_factory.mktemp("tmux") / "socket")
    yield tmux
    tmux.run("kill-server")


def start_runs(lab: BusyLab) -> None:
    hang = call("exec", command="while [ -e hang ]; do sleep 1; done")
    same_call = call("read", path="status.txt")
    different_calls = [call("read", path=busy.PARTS[n % len(busy.PARTS)]) | {"sleep": 3} for n in range(200)]
    children = [
        child("hung", *with_usage(30_000, 1000, hang)),
        child("loop", *[same_call] * 11, *[same_call | {"sleep": 5}] * 200),
        child("steady", *different_calls),
        child("broken", *with_usage(7000, 70, same_call, FAIL)),
    ]
    lab.scenario("parent", steps=[spawn(*children), END])


def runs(operator: Unstrand, *args: str) -> dict[str, dict]:
    return {run["label"]: run for run in operator.json("list", *args)["runs"]}


def codes(operator: Unstrand) -> dict[str, str]:
    return {finding["label"]: finding["code"] for finding in operator.findings()}


def check_live_gateway(operator: Unstrand, screen: Tmux) -> None:
    def is_settled() -> bool:
        found = codes(operator)
        assert "steady" not in found, found
        steady = runs(operator)["steady"]["execution"]
        is_long = steady["startedAt"] and time.time() - steady["startedAt"] / 1000 > SILENT_SECONDS + 5
        return bool(is_long) and "hung" in found and found.get("loop") == "looping"

    until(is_settled, TIMEOUT, "the hung tool and the loop to be found")
    until(lambda: runs(operator)["broken"]["execution"]["state"] == "ended", TIMEOUT, "the failure")
    assert codes(operator) == {"hung": "silent", "loop": "looping"}
    operator.run("audit", status=0)
    operator.run("audit", "--strict", status=1)

    listed = runs(operator, "--usage")
    activity = listed["hung"]["activity"]
    assert (activity["doing"], activity["tool"], activity["toolCalls"]) == ("tool", "exec", 1)
    assert time.time() - activity["since"] / 1000 >= SILENT_SECONDS - 5
    usage = listed["hung"]["usage"]
    assert (usage["inputTokens"], usage["outputTokens"], usage["costUsd"]) == (30_000, 1000, pytest.approx(0.105))
    assert listed["loop"]["activity"]["toolCalls"] >= 10
    assert listed["steady"]["verdict"] == "ok" and listed["steady"]["activity"]["toolCalls"] >= 2
    assert listed["broken"]["execution"]["outcome"] == "error" and listed["broken"]["execution"]["error"]
    assert listed["broken"]["usage"]["inputTokens"] == 7000

    screen.expect_line("hung", "exec", "$0.1", "silent")
    screen.expect_line("loop ", "looping")
    screen.expect_line("steady", "running", "$0.0")
    screen.expect_line("broken", "failed")
    screen.expect_line("1 failed")


def check_crashed_gateway(operator: Unstrand, screen: Tmux) -> None:
    assert operator.json("list")["sources"][0]["gateway"] == "down"
    listed = runs(operator)
    assert sorted(label for label, run in listed.items() if run["cutOffAt"]) == IN_FLIGHT
    assert [listed[label]["activity"]["doing"] for label in IN_FLIGHT] == [None] * 3
    assert codes(operator) == {}
    assert "cut off 3 runs" in operator.run("audit", status=0).stdout
    operator.run("audit", "--strict", status=1)

    screen.expect_line("3", "cut off")
    for label in IN_FLIGHT:
        screen.expect_line(f"{label} ", "cut off", "$")


def check_restarted_gateway(operator: Unstrand, screen: Tmux) -> None:
    def have_ended() -> bool:
        assert codes(operator) == {}, "nothing may be blamed on a gateway that has just started"
        return all(run["execution"]["state"] == "ended" for run in runs(operator).values())

    until(have_ended, TIMEOUT, "the gateway to end the runs that were cut off")
    [line] = (line for line in operator.run("audit").stdout.splitlines() if "restart" in line)
    assert all(label in line for label in IN_FLIGHT) and "broken" not in line
    assert [run["cutOffAt"] for run in runs(operator).values()] == [None] * 4
    screen.expect_line("restart", "cut off", *IN_FLIGHT)


def test_each_run_is_shown_as_it_is_before_and_after_a_crash(lab, operator, screen):
    start_runs(lab)
    check_live_gateway(operator, screen)
    lab.crash()
    check_crashed_gateway(operator, screen)
    lab.up()
    check_restarted_gateway(operator, screen)
