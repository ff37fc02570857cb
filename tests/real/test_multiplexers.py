"""The monitor inside tmux and GNU screen shows what it shows in a bare terminal, also after a resize.

`W` jumps to the tmux pane of a session.
"""

import fcntl
import shlex
import struct
import subprocess
import termios
import time

import pytest

from processes import until
from product import Terminal
from rig.hermes.program import delegate
from rig.steps import SILENT, do, say


def rows(terminal: Terminal) -> list[str]:
    return [row.rstrip() for row in terminal.text().split("\n")]


def resize(terminal: Terminal, columns: int, lines: int) -> None:
    terminal.screen.resize(lines, columns)
    fcntl.ioctl(terminal.master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))


@pytest.fixture(params=["tmux", "screen"])
def multiplexer(request, unstrand, tmp_path_factory):
    """Gives the command that runs another in a multiplexer of the test's own, which fills the terminal."""
    own = tmp_path_factory.mktemp("mux")
    unstrand.env |= {"SCREENDIR": str(own), "SHELL": "/bin/sh", "COLORTERM": "truecolor"}
    # pyte knows neither the repeat nor the scroll sequences of xterm's terminfo.
    unstrand.env["TERM"] = "screen-256color"
    (own / "tmux.conf").write_text("set -g status off\n")
    tmux = ["tmux", "-u", "-S", str(own / "socket"), "-f", str(own / "tmux.conf")]
    screen = ["screen", "-U", "-c", "/dev/null", "-S", "test"]
    if request.param == "tmux":
        yield lambda command: [*tmux, "new-session", shlex.join(command)]
        subprocess.run([*tmux, "kill-server"], env=unstrand.env, capture_output=True)
    else:
        yield lambda command: [*screen, *command]
        subprocess.run([*screen, "-X", "quit"], env=unstrand.env, capture_output=True)


@pytest.mark.parametrize("theme", ["default", "dark"])
def test_a_multiplexer_changes_nothing(unstrand, multiplexer, theme):
    unstrand.run("demo", "--write", unstrand.home / ".openclaw")
    command = unstrand.command("--at", int(time.time() * 1000), "--theme", theme)
    with (
        Terminal(command, unstrand.env, 80, 24) as bare,
        Terminal(multiplexer(command), unstrand.env, 80, 24) as inside,
    ):

        def both_show(text: str) -> None:
            bare.expect(text)
            inside.expect(text)
            try:
                until(lambda: rows(inside) == rows(bare), 30, "the same rows")
            except TimeoutError:
                assert rows(inside) == rows(bare)

        both_show("leaks: the WAL")
        for keys, text in [("a", "[y] Admit"), ("n3", "TIME"), ("1\x1b[B", "╭ api-review")]:
            bare.press(keys)
            inside.press(keys)
            both_show(text)
        for terminal in (bare, inside):
            resize(terminal, 140, 40)
        both_show("PENDING DESCENDANTS")
        inside.press("q")
        until(lambda: inside.text() and inside.process.poll() is not None, 30, "the multiplexer to end")


@pytest.mark.parametrize("program", ["claude_code", "codex", "hermes"])
def test_a_key_takes_the_attached_client_to_the_pane_of_a_session(request, unstrand, program):
    rig = request.getfixturevalue(program)
    # Hermes records its process only when it starts a child.
    first = [do(delegate(rig.script("child", SILENT)))] if program == "hermes" else []
    agent = rig.interactive(*first, say("I am in my pane."))
    agent.shows("I am in my pane.")
    # The agent is neither in the current window of its tmux session, nor in the current pane of its window.
    rig.tmux("split-window", "-t", agent.name, "cat", ";", "new-window", "-t", agent.name, "cat")
    user = unstrand.at(rig)
    monitor = ["tmux", "-u", "-S", str(rig.folder / "tmux"), "new-session", shlex.join(user.command())]
    with Terminal(monitor, user.env | {"TERM": "screen-256color"}, 140, 50) as client:
        client.expect("W tmux", 30)
        client.press("W")

        def is_on_the_agent() -> bool:
            client.text()
            return rig.tmux("list-clients", "-F", "#{pane_pid}").split() == [str(agent.pid)]

        try:
            until(is_on_the_agent, 20, "the jump")
        except TimeoutError as error:
            raise AssertionError(f"{error}; the screen shows:\n{client.text()}") from None
