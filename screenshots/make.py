#!/usr/bin/env python3
"""Remakes every picture in this folder by driving the real binary in a pseudo-terminal.

usage: make.py BINARY [stills|history|fleet|film]...

Needs `pip install -r screenshots/requirements.txt` and the JetBrains Mono font. The stores are the demo's,
and the hosts of the fleet are local processes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from render import picture

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "benches"))
from terminal import Terminal, private_home  # noqa: E402

WIDE = (132, 44)
THEMES = ["default", "dark", "light", "colour-blind", "monochrome"]
ESCAPE = "\x1b"
# These sessions of the demo are folded, so that every runtime fits on the screen.
FOLDED = ["main:main", "main:triage", "main:release"]
# A written store has no gateway, so its running runs would be shown as cut off.
END_RUNNING_RUNS = [["kill", "release-lead"], ["kill", "--group", "triage"]]


class Shot(NamedTuple):
    """The row to select, the keys to press then, and a text that shows that they have had their effect."""

    row: str
    keys: str
    text: str


STILLS = {
    "main": Shot("Speed up search", "", "TO APPROVE"),
    "diagnosis": Shot("storage-review", "\r", "TIMELINE"),
    "confirmation": Shot("storage-review", "a", "[y] Admit"),
    "log": Shot("watch-build", "L", "404"),
    "feed": Shot("Speed up search", "F", "following"),
    "waterfall": Shot("profile-queries", "3", "critical"),
    "report": Shot("", "7l", "COST BY DAY"),
}
# For each frame of the film: its shot, its caption, and how many milliseconds it stays.
FILM = [
    (Shot("Speed up search", "", "LAST CALLS"), "every agent on the machine, and what it is doing now", 4500),
    (Shot("Migrate billing", "", "TO APPROVE"), "what needs you comes first", 3500),
    (Shot("etl-orders", "", "48,211"), "this run has finished, but its parent will never get the result", 4500),
    (Shot("", "r", "[y] Redeliver"), "r: the plan that frees it", 3500),
    (Shot("", "y", " Close "), "y: done, once the effect was seen", 2500),
    (Shot("profile-queries", "3", "critical"), "3: where the time went", 4000),
    (Shot("", "7l", "COST BY DAY"), "7: what the week cost", 4000),
]


def shoot(terminal: Terminal, keys: str, text: str, title: str) -> Image.Image:
    terminal.wait_for("STRANDED")
    terminal.send(keys)
    terminal.wait_for(text)
    terminal.watch(1)
    # The notice of a new approval hides the keys for a few seconds.
    terminal.wait_until(lambda screen: "Needs approval:" not in screen)
    return picture(terminal.screen, title)


def press(terminal: Terminal, key: str) -> None:
    terminal.send(key)
    terminal.watch(0.3)


def cursor_position(terminal: Terminal) -> str:
    """The row of the tabs ends with it, as in `4/48`."""
    return terminal.screen.display[1].split()[-1].partition("/")[0]


def step_down(terminal: Terminal) -> None:
    before = cursor_position(terminal)
    terminal.send("j")
    terminal.wait_until(lambda _: cursor_position(terminal) != before, 10)


def select(terminal: Terminal, name: str) -> None:
    """Returns to the whole tree, and moves the cursor down from its top to the row with this name."""
    for key in [ESCAPE, ESCAPE, ESCAPE, "g"]:
        press(terminal, key)
    terminal.wait_until(lambda _: cursor_position(terminal) == "1")
    for _ in range(200):
        if any(line.startswith("▌") and name in line for line in terminal.screen.display):
            return
        step_down(terminal)
    raise TimeoutError(f"no row is named {name}:\n{terminal.text()}")


def take(terminal: Terminal, shot: Shot, title: str) -> Image.Image:
    if shot.row:
        select(terminal, shot.row)
    return shoot(terminal, shot.keys, shot.text, title)


def open_demo(binary: Path, home: Path, theme: str, columns: int, rows: int) -> Terminal:
    home.mkdir(exist_ok=True)
    return Terminal([binary, "demo", "--theme", theme], private_home(home) | {"TMPDIR": str(home)}, columns, rows)


def wait_for_demo(terminal: Terminal) -> None:
    """Waits until the sources have been read and their costs have been summed."""
    terminal.wait_until(lambda text: "STRANDED" in text and "/min" in text.splitlines()[0])


def fold_sessions(terminal: Terminal) -> None:
    wait_for_demo(terminal)
    for name in FOLDED:
        select(terminal, name)
        press(terminal, "h")


def save(image: Image.Image, name: str) -> None:
    image.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(HERE / f"{name}.png", optimize=True)


def write_store(binary: Path, home: Path, *remedies: list[str]) -> None:
    home.mkdir(parents=True, exist_ok=True)
    for args in [["demo", "--write", ".openclaw"], *([*remedy, "--yes"] for remedy in remedies)]:
        subprocess.run([binary, *args], env=private_home(home), cwd=home, check=True, capture_output=True)


def local_fleet(home: Path, binary: Path) -> dict[str, str]:
    """An environment whose `ssh HOST` runs here, in the home `home/hosts/HOST`, and times out if there is none."""
    tools = home / "bin"
    tools.mkdir()
    (tools / "unstrand").symlink_to(binary)
    (tools / "ssh").write_text(
        """#!/bin/sh
while [ "$1" != -- ]; do shift; done
[ -d "$HOME/hosts/$2" ] || { echo "ssh: connect to host $2 port 22: Connection timed out" >&2; exit 255; }
HOME="$HOME/hosts/$2" exec sh -c "$3"
"""
    )
    (tools / "ssh").chmod(0o755)
    return private_home(home) | {"PATH": f"{tools}:{os.environ['PATH']}"}


def stills(binary: Path, home: Path) -> None:
    with open_demo(binary, home, "dark", *WIDE) as terminal:
        fold_sessions(terminal)
        for name, shot in STILLS.items():
            save(take(terminal, shot, "unstrand demo"), name)
    for theme in THEMES:
        with open_demo(binary, home, theme, 80, 24) as terminal:
            wait_for_demo(terminal)
            save(
                take(terminal, Shot("api-review", "", "╭ api-review"), f"unstrand demo --theme {theme}"),
                f"theme-{theme}",
            )


def history(binary: Path, home: Path) -> None:
    """The history is what this monitor records itself, so the days before it are a gap."""
    write_store(binary, home, *END_RUNNING_RUNS)
    env = private_home(home) | {"USER": "ops"}
    with Terminal([binary, "--theme", "dark"], env, 124, 36) as terminal:
        shoot(terminal, "x", "[y] Kill", "")
        shoot(terminal, "wno longer needed\r", "Reason ", "")
        shoot(terminal, "y", " Close ", "")
        shoot(terminal, "\r6", "kill by", "")
        while "no longer needed" not in terminal.text() and "Incidents from" not in terminal.text():
            shoot(terminal, "j", "", "")
        save(shoot(terminal, "", "", "unstrand"), "history")


def fleet(binary: Path, home: Path) -> None:
    reviews = ["kill", "storage-review", "api-review"]
    write_store(binary, home / "hosts/eu-1", *END_RUNNING_RUNS, ["kill", "etl-lead"], ["dismiss", "weekly-digest"])
    write_store(binary, home / "hosts/us-1", reviews)
    hosts = ["eu-1", "us-1", "us-2"]
    argv = [binary, "--theme", "dark", *(f"--host={host}" for host in hosts)]
    with Terminal(argv, local_fleet(home, binary), 124, 36) as terminal:
        terminal.wait_until(lambda text: "1 STALE" in text and "reading" not in text)
        terminal.watch(2)
        save(shoot(terminal, "s", "timed out", "unstrand " + " ".join(f"--host {host}" for host in hosts)), "fleet")


def film(binary: Path, home: Path) -> None:
    with open_demo(binary, home, "dark", *WIDE) as terminal:
        fold_sessions(terminal)
        frames = [take(terminal, shot, caption) for shot, caption, _ in FILM]
    durations = [stay for *_, stay in FILM]
    frames[0].save(HERE / "tour.gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def main(binary: Path, names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as root:
        for make in (stills, history, fleet, film):
            if not names or make.__name__ in names:
                make(binary, Path(root) / make.__name__)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
