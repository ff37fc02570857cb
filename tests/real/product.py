"""The binary under test, run as a user would: as a command, or in a terminal."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios
from pathlib import Path
from typing import Any

import pyte

from processes import until


class Unstrand:
    """Runs with a private home, so its config, journal and key belong to one test."""

    def __init__(self, binary: Path, home: Path):
        self.binary = binary
        self.home = home
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        for name in ("config", "state", "data", "cache"):
            self.env[f"XDG_{name.upper()}_HOME"] = str(home / name)
        self.flags: list[str] = []

    def on(self, lab) -> "Unstrand":
        """Returns the same user, with the state directory of a lab's gateway."""
        pointed = Unstrand(self.binary, self.home)
        pointed.env |= self.env | {"TMPDIR": lab.env["TMPDIR"], "CLAUDE_CONFIG_DIR": str(lab.home / ".claude")}
        pointed.flags = ["--state-dir", str(lab.state)]
        return pointed

    def at(self, rig) -> "Unstrand":
        """Returns a user with the HOME, the PATH and the scripted model of a real Codex, Claude Code or Hermes."""
        pointed = Unstrand(self.binary, self.home)
        pointed.env |= rig.env
        return pointed

    def command(self, *args) -> list[str]:
        return [str(self.binary), *self.flags, *map(str, args)]

    def run(self, *args, status: int | None = 0, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run to the end and check the exit status; `None` accepts any."""
        done = subprocess.run(
            self.command(*args), env=self.env, input=stdin, capture_output=True, text=True, timeout=400
        )
        assert status in (None, done.returncode), f"{args} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args, status: int | None = 0) -> Any:
        done = self.run(*args, "--json", status=status)
        assert done.stdout, f"{args} printed nothing: {done.stderr}"
        return json.loads(done.stdout)

    def remedy(self, *args, status: int | None = 0) -> dict:
        """Confirms a remedy for one run, and gives its result."""
        [entry] = self.json(*args, "--yes", status=status)["entries"]
        [result] = entry["results"]
        return result

    def findings(self, *args) -> list[dict]:
        return self.json("audit", *args, status=None)["findings"]

    def terminal(self, *args, columns: int = 120, rows: int = 40) -> "Terminal":
        return Terminal(self.command(*args), self.env, columns, rows)


class Terminal:
    """A program in a pty, with its screen. Use it in a `with` block."""

    def __init__(self, command: list[str], env: dict[str, str], columns: int, rows: int):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], env=env, stdin=slave, stdout=slave, stderr=slave
        )
        os.close(slave)

    def text(self) -> str:
        while select.select([self.master], [], [], 0)[0]:
            try:
                self.stream.feed(os.read(self.master, 65536))
            except OSError:
                break  # The program has ended.
        return "\n".join(self.screen.display)

    def press(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def expect(self, text: str, seconds: float = 60) -> None:
        try:
            until(lambda: text in self.text(), seconds, repr(text))
        except TimeoutError as error:
            raise AssertionError(f"{error}; the screen shows:\n{self.text()}") from None

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.master)
