"""Drives a program in a pseudo-terminal, for benchmarks and screenshots. Needs pyte; Linux only."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import pyte

FRAME_END = b"\x1b[?2026l"


def private_home(home: Path) -> dict[str, str]:
    """An environment that holds nothing of the user's: no config, no journal, no OpenClaw."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "TERM": "xterm-256color",
        "COLORTERM": "truecolor",
    }


class Terminal:
    """A running program and the screen that it has drawn. Times are `time.perf_counter` seconds."""

    def __init__(self, argv: Sequence[str | Path], env: Mapping[str, str], columns: int = 120, rows: int = 40) -> None:
        self.screen = pyte.Screen(columns, rows)
        self.bytes_read = 0
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.started = time.perf_counter()
        self._process = subprocess.Popen(
            argv, stdin=slave, stdout=slave, stderr=slave, env=env, cwd=env["HOME"], start_new_session=True
        )
        os.close(slave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.send_signal(signal.SIGTERM)
        os.close(self._master)
        self._process.wait(timeout=30)

    def text(self) -> str:
        return "\n".join(self.screen.display)

    def send(self, keys: str) -> float:
        """Types the keys, and returns the time of that."""
        sent = time.perf_counter()
        os.write(self._master, keys.encode())
        return sent

    def frame(self, timeout: float) -> float | None:
        """Reads to the end of a frame, and returns its arrival time. That time leaves out the cost of emulating it."""
        deadline = time.perf_counter() + timeout
        data = b""
        arrived = None
        while arrived is None and select.select([self._master], [], [], max(0, deadline - time.perf_counter()))[0]:
            try:
                data += os.read(self._master, 1 << 16)
            except OSError as error:
                self._stream.feed(data)
                raise RuntimeError(f"the program has ended:\n{self.text()}") from error
            if data.endswith(FRAME_END):
                arrived = time.perf_counter()
            else:
                deadline = max(deadline, time.perf_counter() + 0.2)
        self.bytes_read += len(data)
        self._stream.feed(data)
        return arrived

    def first_written(self, text: bytes) -> float:
        """Returns the arrival time of the frame that holds `text`. Earlier frames are emulated only afterwards."""
        data = b""
        while FRAME_END not in data.partition(text)[2]:
            if not select.select([self._master], [], [], 60)[0]:
                raise TimeoutError(f"the program never wrote {text!r}")
            data += os.read(self._master, 1 << 16)
        arrived = time.perf_counter()
        self._stream.feed(data)
        return arrived

    def wait_until(self, holds: Callable[[str], bool], timeout: float = 60) -> float:
        """Returns the arrival time of the first frame whose text satisfies `holds`."""
        arrived = time.perf_counter()
        deadline = arrived + timeout
        while not holds(self.text()):
            if time.perf_counter() > deadline:
                raise TimeoutError(f"the screen never showed what was awaited:\n{self.text()}")
            arrived = self.frame(0.5) or time.perf_counter()
        return arrived

    def wait_for(self, text: str, timeout: float = 60) -> float:
        return self.wait_until(lambda screen: text in screen, timeout)

    def watch(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self.frame(left)

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def cpu_seconds(self) -> float:
        # This is the kernel's id for the CPU-time clock of a whole process, as clock_getcpuclockid(3) makes it.
        own = time.clock_gettime(~self._process.pid << 3 | 2)
        # The programs that it has started and waited for count too.
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return own + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
