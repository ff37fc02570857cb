"""Ports, waits and background programs, for the lab and the tests."""

import itertools
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# A gateway binds its port long after it was chosen. So each worker has its own ports, below those that the kernel gives
# out. They lie apart, because a gateway also takes the next few.
PORTS_OF_WORKER = 200
FIRST_PORT = 20_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 6 * 2000
PORTS = itertools.cycle(random.sample(range(FIRST_PORT, FIRST_PORT + 2000, 10), PORTS_OF_WORKER))


def until(condition: Callable[[], T], seconds: float, what: str, pause: float = 0.1) -> T:
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
    return value


def free_port() -> int:
    for port in itertools.islice(PORTS, PORTS_OF_WORKER):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_time(pid: int) -> str | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


class Daemon:
    """A background program, remembered in a pid file so that a later command can stop it."""

    def __init__(self, directory: Path, name: str) -> None:
        self.directory = directory
        self.name = name
        self.log = directory / f"{name}.log"
        #: The log is kept across restarts. This is where the lines of the latest start begin.
        self.log_start = 0
        self.pid_file = directory / f"{name}.pid"
        self.process: subprocess.Popen[bytes] | None = None

    def pid(self) -> int | None:
        """The recorded pid, if it still belongs to the process that we started."""
        if self.process:
            self.process.poll()  # This reaps the process if it has ended.
        if not self.pid_file.exists():
            return None
        pid, started = self.pid_file.read_text().split()
        return int(pid) if start_time(int(pid)) == started else None

    def spawn(self, command: Sequence[str | Path], env: dict[str, str]) -> None:
        with open(self.log, "a") as log:
            self.log_start = log.tell()
            self.process = subprocess.Popen(
                command,
                env=env,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid_file.write_text(f"{self.process.pid} {start_time(self.process.pid)}")

    def await_ready(self, ready: Callable[[], object]) -> None:
        until(lambda: not self.pid() or ready(), 400, f"the {self.name} to start")
        if not self.pid():
            raise RuntimeError(f"the {self.name} exited:\n{self.log.read_text()[-3000:]}")

    def kill(self) -> None:
        if pid := self.pid():
            os.killpg(pid, signal.SIGKILL)
            until(lambda: not self.pid(), 60, f"the {self.name} to end")
            if self.process:
                # The process shows as ended while its other threads still hold its port and locks.
                self.process.wait()
