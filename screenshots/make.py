#!/usr/bin/env python3
"""Remakes every picture in this folder by driving the real binary in a pseudo-terminal.

usage: make.py BINARY

Needs `pip install -r screenshots/requirements.txt` and the JetBrains Mono font. The stores are the demo's,
and the hosts of the fleet are local processes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from render import picture

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "benches"))
from terminal import Terminal, private_home  # noqa: E402

WIDE = (124, 39)
THEMES = ["default", "dark", "light", "colour-blind", "monochrome"]
# The keys to press, and a text that shows that they have had their effect.
VIEWS = {
    "main": ("", "Two leaks"),
    "diagnosis": ("\r", "TIMELINE"),
    "confirmation": ("a", "[y] Admit"),
    "waterfall": ("3", "delivering"),
    "inbox": ("2j", "DEADLINE"),
}
# The same, with a caption and how many milliseconds the frame stays.
FILM = [
    ("", "Two leaks", "a collector yielded, and its parent waits forever", 3500),
    ("a", "[y] Admit", "a: force-admit shows its plan", 4000),
    ("y", " Close ", "y: confirm", 2500),
    ("\r", "4 STRANDED", "the run is admitted, and the queued one gets its slot", 4000),
]


def shoot(terminal: Terminal, keys: str, text: str, title: str) -> Image.Image:
    terminal.wait_for("STRANDED")
    terminal.send(keys)
    terminal.wait_for(text)
    terminal.watch(0.4)
    return picture(terminal.screen, title)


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
    write_store(binary, home)
    for name, (keys, text) in VIEWS.items():
        with Terminal([binary, "--theme", "dark"], private_home(home), *WIDE) as terminal:
            save(shoot(terminal, keys, text, "unstrand"), name)
    for theme in THEMES:
        with Terminal([binary, "--theme", theme], private_home(home), 80, 24) as terminal:
            save(shoot(terminal, "j", "╭ api-review", f"unstrand --theme {theme}"), f"theme-{theme}")


def fleet(binary: Path, home: Path) -> None:
    reviews = ["admit", "storage-review", "api-review", "licence-check"]
    write_store(binary, home / "hosts/eu-1", ["kill", "etl-lead"], ["dismiss", "weekly-digest"])
    write_store(binary, home / "hosts/us-1", reviews)
    hosts = ["eu-1", "us-1", "us-2"]
    argv = [binary, "--theme", "dark", *(f"--host={host}" for host in hosts)]
    with Terminal(argv, local_fleet(home, binary), *WIDE) as terminal:
        terminal.wait_until(lambda text: "1 STALE" in text and "reading" not in text)
        terminal.watch(2)
        save(shoot(terminal, "s", "timed out", "unstrand " + " ".join(f"--host {host}" for host in hosts)), "fleet")


def film(binary: Path, home: Path) -> None:
    home.mkdir()
    with Terminal([binary, "demo", "--theme", "dark"], private_home(home) | {"TMPDIR": str(home)}, 100, 30) as terminal:
        frames = [shoot(terminal, keys, text, caption) for keys, text, caption, _ in FILM]
    durations = [stay for *_, stay in FILM]
    frames[0].save(HERE / "freeing.gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def main(binary: Path) -> None:
    with tempfile.TemporaryDirectory() as root:
        for make in (stills, fleet, film):
            make(binary, Path(root) / make.__name__)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).resolve())
