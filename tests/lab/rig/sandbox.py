"""Runs programs headless or in tmux, with a clean environment, a fresh home and only loopback. Linux only."""

import os
import shlex
import signal
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

from processes import start_time, until


class Sandbox:
    """`folder` gets the home, the programs' output and their last screens."""

    def __init__(self, folder: Path, program: Path) -> None:
        if len(Path("/proc/net/route").read_text().splitlines()) > 1:
            raise RuntimeError("this network has a route out; use `unshare -n`, as in tests/lab/README.md")
        self.folder, self.program = folder, program
        self.home = folder / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        (folder / "tmp").mkdir(mode=0o700)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{program.parent}:/usr/local/bin:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "TMPDIR": str(folder / "tmp"),
            "XDG_RUNTIME_DIR": str(folder / "tmp"),
        }
        self.started: list[subprocess.Popen[bytes]] = []
        self.terminals: list[Terminal] = []

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Starts the program with no terminal."""
        with open(self.folder / "output.txt", "a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.started.append(subprocess.Popen([self.program, *arguments], env=self.env, cwd=self.project, **streams))
        return self.started[-1]

    def run(self, *arguments: str) -> int:
        """Runs the program to its end, and returns the exit status."""
        return self.start(*arguments).wait(300)

    def open_terminal(self, *arguments: str) -> "Terminal":
        self.terminals.append(Terminal(self, arguments))
        return self.terminals[-1]

    @property
    def terminal(self) -> "Terminal":
        """The terminal that was opened last."""
        return self.terminals[-1]

    def tmux(self, *arguments: str) -> str:
        # The server takes a part of its environment from here. Each terminal gets a whole one of its own.
        command = ["tmux", "-f", "/dev/null", "-S", self.folder / "tmux", *arguments]
        return subprocess.run(command, env=self.env, cwd=self.project, capture_output=True, text=True).stdout

    def processes(self) -> dict[int, str]:
        """The command line of each live process that was started here, daemons and orphans included."""
        network, home = os.readlink("/proc/self/ns/net"), f"HOME={self.home}".encode()
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(process / "ns/net") != network:
                    continue
                if home in (process / "environ").read_bytes().split(b"\0"):
                    found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ").strip()
        return found

    def command(self, line: str) -> int:
        """Waits for a process with exactly this command line, and returns its pid."""
        return until(lambda: [pid for pid, each in self.processes().items() if each == line], 60, line)[0]

    def kill(self, pid: int, number: int = signal.SIGKILL) -> None:
        os.kill(pid, number)
        until(lambda: not start_time(pid), 60, f"process {pid} to end")

    def end_processes(self) -> None:
        screens = [terminal.screen() for terminal in self.terminals]
        (self.folder / "screens.txt").write_text("\n".join(screens))
        while pids := self.processes():
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.1)
        for process in self.started:
            process.wait()


class Terminal:
    """The program in a tmux session."""

    def __init__(self, sandbox: Sandbox, arguments: tuple[str, ...]) -> None:
        self.sandbox, self.name = sandbox, f"t{uuid.uuid4().hex[:8]}"
        variables = [f"{name}={value}" for name, value in sandbox.env.items()]
        command = "exec " + shlex.join(["env", "-i", *variables, str(sandbox.program), *arguments])
        size = ["-x", "140", "-y", "50"]
        arguments = ("new-session", "-dP", "-F", "#{pane_pid}", "-s", self.name, *size, command)
        # A server whose last terminal has just ended takes no new one while it exits.
        self.pid = int(until(lambda: sandbox.tmux(*arguments), 30, "a terminal"))

    def screen(self) -> str:
        return self.sandbox.tmux("capture-pane", "-p", "-t", self.name)

    def shows(self, text: str) -> None:
        until(lambda: text in self.screen(), 120, f"{text!r} on the screen")

    def press(self, *keys: str) -> None:
        for key in keys:
            self.sandbox.tmux("send-keys", "-t", self.name, key)
            time.sleep(0.4)

    def type(self, text: str) -> None:
        self.sandbox.tmux("send-keys", "-t", self.name, "-l", text)
        # An Enter that follows at once is taken as a part of pasted text.
        time.sleep(0.7)
        self.press("Enter")

    def ended(self) -> None:
        until(lambda: not start_time(self.pid), 60, "the program to end")

    def kill(self, number: int = signal.SIGKILL) -> None:
        self.sandbox.kill(self.pid, number)

    def leave(self, command: str = "/quit") -> None:
        time.sleep(1.5)
        self.type(command)
        self.ended()
