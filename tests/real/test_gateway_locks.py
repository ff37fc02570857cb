"""Tests that unstrand detects a real gateway, locks it out, and logs in to it."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from lab import Lab
from processes import listening, until
from remedy_cases import TIMEOUT
from scenarios import END, HANG, child, spawn

#: What a gateway logs when it meets our locks.
KEPT_OUT = ("gateway already running", "gateway-lifecycle", "state ownership", "state-lifecycle")


def gateway_state(unstrand) -> str:
    return unstrand.json("list")["sources"][0]["gateway"]


def start_running(lab: Lab, label: str) -> None:
    lab.scenario(label, steps=[spawn(child(label, HANG)), END])
    until(lambda: lab.heard(label), TIMEOUT, "the child to start")


def has_journalled_rows(unstrand) -> bool:
    return any("in one transaction" in entry.read_text() for entry in unstrand.home.rglob("journal/*.json"))


@contextmanager
def paused_mid_edit(lab: Lab, unstrand, *args):
    """Pauses unstrand while it has the gateway locked out. By then it waits for the test's write lock."""
    with closing(sqlite3.connect(lab.db)) as db:
        db.execute("BEGIN IMMEDIATE")
        editor = subprocess.Popen(unstrand.command(*args), env=unstrand.env, stdout=subprocess.DEVNULL)
        until(lambda: has_journalled_rows(unstrand), 60, "the rows, which are journalled under the locks")
        editor.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        editor.send_signal(signal.SIGCONT)
        status = editor.wait(60)
    assert status == 0


@pytest.mark.parametrize("release", ["2026.6.1", "2026.9.2", "2026.9.6"])
def test_a_gateway_is_seen_and_kept_out(start_gateway, unstrand, release, tmp_path):
    lab = start_gateway(release)
    bare = unstrand
    unstrand = unstrand.on(lab)
    start_running(lab, "victim")
    assert gateway_state(unstrand) == "up"
    bare.flags = unstrand.flags
    assert gateway_state(bare) == "up", "its TMPDIR is not ours"

    copy = shutil.copytree(lab.state, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm", "plugin-captures"))
    bare.flags = ["--state-dir", str(copy)]
    if release != "2026.6.1":
        assert gateway_state(bare) == "unknown", "a copy looks like a virtual machine's mount while the port answers"
        assert "another directory" in bare.run("kill", "victim", "--yes", "--stage", status=1).stderr

    lab.crash()
    assert gateway_state(unstrand) == "down"
    assert gateway_state(bare) == "down"
    with paused_mid_edit(lab, unstrand, "kill", "victim", "--yes"):
        before = lab.runs()
        logged = len(lab.gateway.log.read_text())
        lab.launch()
        is_locked_out = lambda: any(words in lab.gateway.log.read_text()[logged:] for words in KEPT_OUT)  # noqa: E731
        until(is_locked_out, TIMEOUT, "the gateway to meet our locks")
        until(lambda: not lab.gateway.pid() or release == "2026.9.6", 60, "it to give up; 2026.9.6 waits instead")
        assert "server listening" not in lab.gateway.log.read_text()[logged:]
        assert release == "2026.6.1" or not listening(lab.port)
        assert lab.runs() == before
        lab.crash()
    assert lab.run("victim")["endedReason"] == "subagent-killed"
    lab.down()


def test_a_restart_in_place_is_never_taken_for_a_stop(start_gateway, unstrand):
    lab = start_gateway()
    unstrand = unstrand.on(lab)
    owner_file = next(lab.state.glob("tmp/openclaw-*/gateway.state.lock"))
    lab.rpc("gateway.restart.request", {})
    until(lambda: not owner_file.exists(), TIMEOUT, "the gateway to drop its owner file", pause=0)

    def look() -> str:
        """Prints nothing if the gateway was paused while opening its WAL, which blocks every reader."""
        with frozen(lab.gateway.pid()):
            return unstrand.run("list", "--json", status=None).stdout

    assert json.loads(until(look, TIMEOUT, "a readable store"))["sources"][0]["gateway"] != "down"
    lab.down()


@contextmanager
def frozen(pid: int):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class PasswordLab(Lab):
    """A gateway whose password is in .env, and which approves no device automatically."""

    def config(self):
        config = super().config()
        (self.state / ".env").write_text(f"MY_PASSWORD={self.token}$1 x # not for Git\r\n")
        config["gateway"]["auth"] = {"mode": "password", "password": "${MY_PASSWORD}"}
        config["gateway"]["nodes"] = {"pairing": {"autoApproveLocal": False}}
        return config


def login_check(unstrand) -> dict:
    [source] = unstrand.json("doctor", status=None)["sources"]
    return next(check for check in source["checks"] if check["name"] == "login")


def test_pairing_and_a_wrong_password_say_what_to_do(start_gateway, unstrand):
    lab = start_gateway(kind=PasswordLab)
    unstrand = unstrand.on(lab)
    unstrand.env["MY_PASSWORD"] = "not-the-password"
    said = json.dumps(login_check(unstrand))
    assert "gateway.auth.password" in said and "not-the-password" not in said

    del unstrand.env["MY_PASSWORD"]
    command = login_check(unstrand)["detail"].split("`")[1].split()
    assert command[:3] == ["openclaw", "devices", "approve"]
    approved = lab.cli(*command[1:])
    assert login_check(unstrand)["status"] == "ok", approved
    assert not [path for path in unstrand.home.rglob("*") if path.is_file() and lab.token.encode() in path.read_bytes()]
    lab.down()


class TlsLab(Lab):
    """A gateway that makes its own certificate, and speaks only TLS."""

    def config(self):
        config = super().config()
        config["gateway"]["tls"] = {"enabled": True}
        return config

    def up(self):
        self.launch()
        self.gateway.await_ready(lambda: listening(self.port))


def test_a_gateway_with_tls_is_called_if_it_shows_its_own_certificate(start_gateway, unstrand):
    lab = start_gateway("2026.9.6", TlsLab)
    unstrand = unstrand.on(lab)
    until(lambda: login_check(unstrand)["status"] == "ok", TIMEOUT, "a login")
    other = Path(__file__).parents[2] / "src/runtimes/openclaw/gateway/tests/certificate.pem"
    shutil.copy(other, lab.state / "gateway/tls/gateway-cert.pem")
    assert "another certificate" in login_check(unstrand)["detail"]
    lab.down()


def has_booted(lab: Lab) -> bool:
    try:
        return bool(lab.query("SELECT 1 FROM gateway_boot_lifecycle"))
    except sqlite3.OperationalError:
        return False


class ServiceLab(Lab):
    """Its token is in OpenClaw's secret store on 2026.9.6, and in the file of a systemd service on 2026.9.2."""

    def config(self):
        config = super().config()
        if self.version == "2026.9.6":
            config["gateway"]["auth"]["token"] = {"source": "store", "provider": "default", "id": "LAB_TOKEN"}
        else:
            del config["gateway"]["auth"]["token"]
        return config

    def up(self) -> None:
        """Returns before the gateway is ready."""
        if self.version == "2026.9.6":
            command = self.command("secrets", "store", "set", "LAB_TOKEN", "--kind", "secret")
            subprocess.run(command, env=self.env, input=self.token, text=True, check=True)
        else:
            (self.state / "gateway.systemd.env").write_text(f"OPENCLAW_GATEWAY_TOKEN={self.token}\n")
            self.env["OPENCLAW_GATEWAY_TOKEN"] = self.token
        self.launch()


@pytest.mark.parametrize("release", ["2026.9.2", "2026.9.6"])
def test_a_start_a_login_with_a_hidden_token_and_a_crash(start_gateway, unstrand, release):
    lab = start_gateway(release, ServiceLab)
    unstrand = unstrand.on(lab)

    def source() -> dict:
        return unstrand.json("list", status=None)["sources"][0]

    def look_while_paused() -> tuple[bool, bool] | None:
        """Whether the gateway is called starting, and whether its port is open."""
        with frozen(lab.gateway.pid()):
            printed = unstrand.run("list", "--json", status=None).stdout
            seen = json.loads(printed)["sources"][0] if printed else {}
            return (seen["starting"], listening(lab.port)) if seen.get("gateway") == "up" else None

    # 2026.9.6 takes and drops its locks while it migrates the store. The boot row comes after that.
    until(lambda: has_booted(lab), TIMEOUT, "the gateway's lock")
    assert until(look_while_paused, TIMEOUT, "a readable store") == (True, False)
    until(lambda: source()["starting"] is False, TIMEOUT, "the gateway to be called ready")
    # The gateway logs these lines a moment before it says that it is ready.
    gateway_log = (lab.dir / "openclaw.jsonl").read_text()
    assert "gateway startup outcomes" in gateway_log or "gateway ready" in gateway_log
    until(lab.is_ready, TIMEOUT, "the gateway to say that it is ready")

    device_key = unstrand.home / "state/unstrand/device.json"
    unstrand.run("doctor", "--read-only", status=None)
    assert not device_key.exists()
    assert login_check(unstrand)["status"] == "ok" and device_key.exists()
    [log] = unstrand.home.rglob("logs/*.log")
    assert "logged in to the gateway" in log.read_text()
    assert not [path for path in unstrand.home.rglob("*") if path.is_file() and lab.token.encode() in path.read_bytes()]
    [methods] = unstrand.home.rglob("methods.json")
    assert json.loads(methods.read_text())["features"] == {"delivery-calls": True, "task-calls": True}

    start_running(lab, "victim")
    lab.down()
    said = unstrand.run("doctor", status=None).stdout
    assert "it died" in said and "cut off 1 run in flight" in said


def test_the_history_has_each_crash_once_with_the_run_that_it_cut_off(start_gateway, unstrand):
    lab = start_gateway()
    unstrand = unstrand.on(lab)
    start_running(lab, "victim")
    [victim] = unstrand.json("list")["runs"]
    for crashes in (1, 2):
        lab.crash()
        unstrand.run("watch", "--once")
        lab.up()
        unstrand.run("watch", "--once")
        recorded = unstrand.json("history")["crashes"]
        assert len(recorded) == crashes
        assert recorded[0]["cutOff"] == [victim["id"]]
    assert "2 crashes" in unstrand.run("history").stdout
    lab.down()
