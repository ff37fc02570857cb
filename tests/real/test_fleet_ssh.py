"""`--host` and `ssh -t`, through a real sshd that has a banner and a noisy profile."""

import os
import signal
from pathlib import Path

import pytest

from processes import start_time, until
from product import Terminal, Unstrand
from sshd import Sshd
from watching import Watch


@pytest.fixture
def sshd(binary, tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd"), binary) as server:
        yield server


@pytest.fixture
def on_host(binary, sshd) -> Unstrand:
    """A user who is logged in on the host itself. The host's default store is the demo's."""
    user = Unstrand(binary, sshd.home)
    user.env = {"HOME": str(sshd.home)}
    user.run("demo", "--write", sshd.home / ".openclaw")
    return user


@pytest.fixture
def operator(unstrand, sshd, on_host) -> Unstrand:
    unstrand.env["PATH"] = f"{sshd.bin}:{unstrand.env['PATH']}"
    return unstrand


def flagged(user: Unstrand, *args) -> set[str]:
    return {finding["label"] for finding in user.findings(*args)}


@pytest.mark.parametrize("host", ["gw", "behind-a-jump"])
def test_a_host_lists_what_it_lists_itself(operator, on_host, host):
    there = on_host.json("list")
    here = operator.json("list", "--host", host, "--at", there["at"])
    assert here["runs"] == [run | {"source": host} for run in there["runs"]]
    assert len(here["runs"]) > 10


def test_a_kill_is_made_and_journalled_on_the_host(operator, on_host):
    [entry] = operator.json("kill", "api-review", "--host", "gw", "--yes", "--reason", "over SSH")["entries"]
    assert "api-review" not in flagged(on_host)
    [theirs] = on_host.json("journal")["entries"]
    assert (theirs["id"], theirs["reason"], theirs["results"][0]["status"]) == (entry["id"], "over SSH", "done")
    operator.run("undo", "--host", "gw", "--yes")
    assert "api-review" in flagged(on_host)


def test_changes_arrive_live_and_across_a_link_that_is_cut_and_restored(operator, on_host, sshd):
    with Watch(operator, "--host", "gw", "--host", "direct", "--grace", "0") as watch:
        until(lambda: sum(len(summary["sources"]) for summary in watch.all("summary")) == 2, 60, "both hosts")
        on_host.run("kill", "api-review", "--yes")
        watch.expect("resolved", "api-review", times=2)

        sshd.relay.cut()
        assert watch.expect("unreadable")["source"] == "gw"
        assert "unreachable" in operator.run("audit", "--host", "gw", status=2).stderr
        on_host.run("undo", "--yes")
        assert watch.expect("opened", "api-review")["source"] == "direct"

        sshd.relay.restore()
        watch.expect("readable")
        assert watch.expect("opened", "api-review", times=2)["source"] == "gw"
        assert len(watch.all("opened")) == 2


def test_a_link_that_goes_silent_is_noticed(operator, sshd, tmp_path):
    (tmp_path / "config.toml").write_text('[[hosts]]\nname = "gw"\ntimeout = "4s"\n')
    with Watch(operator, "--config", tmp_path / "config.toml", "--grace", "0") as watch:
        watch.expect("summary")
        sshd.relay.stall()
        assert "no answer for 4s" in watch.expect("unreadable")["message"]
        sshd.relay.restore()
        watch.expect("readable")


def test_a_read_only_key_reads_and_changes_nothing(operator, on_host):
    assert flagged(operator, "--host", "read-only") == flagged(on_host)
    on_host.run("admit", "api-review", "--yes")
    on_host.run("admit", "licence-check", "--stage", "--yes")
    before = on_host.json("journal"), flagged(on_host)
    for command in [["admit", "storage-review"], ["kill", "storage-review"], ["undo"], ["apply"]]:
        assert "read-only" in operator.run(*command, "--host", "read-only", "--yes", status=1).stderr.split(":")[-1]
    assert (on_host.json("journal"), flagged(on_host)) == before


def test_a_forced_command_can_confine_a_key_to_one_store(operator, on_host, sshd):
    on_host.run("demo", "--write", sshd.home / "other")
    keys = sshd.directory / "authorized_keys"
    keys.write_text(keys.read_text().replace("serve --read-only", "--read-only --state-dir ~/other"))
    assert flagged(operator, "--host", "read-only:~/other")
    assert "does not allow" in operator.run("list", "--host", "read-only:~/.openclaw", status=2).stderr


def test_the_host_key_is_checked_and_a_missing_binary_is_explained(operator, tmp_path):
    assert "host key" in operator.run("list", "--host", "stranger", status=2).stderr
    (tmp_path / "config.toml").write_text('[[hosts]]\nname = "gw"\nbinary = "~/not here/unstrand"\n')
    assert "install unstrand" in operator.run("list", "--config", tmp_path / "config.toml", status=2).stderr


def test_the_screen_shows_a_dead_host_as_stale_beside_a_live_one(operator, sshd):
    with operator.terminal("--host", "gw", "--host", "direct", columns=160, rows=60) as screen:
        until(lambda: screen.text().count("api-review") >= 2, 60, "both hosts' runs")
        sshd.relay.cut()
        screen.expect("unreachable")
        assert "stale" in screen.text().lower()
        sshd.relay.restore()
        until(lambda: "unreachable" not in screen.text(), 90, "the host to come back")


def test_the_screen_over_ssh_t_ends_when_the_link_drops(operator, sshd):
    command = [str(sshd.bin / "ssh"), "-t", "gw", "echo $$ > ~/pid; exec unstrand"]
    with Terminal(command, operator.env, 120, 40) as screen:
        screen.expect("storage-review")
        pid = int(Path(sshd.home / "pid").read_text())
        sshd.relay.cut()
        try:
            until(lambda: not start_time(pid), 30, "the monitor to end")
        except TimeoutError:
            os.kill(pid, signal.SIGKILL)
            raise
