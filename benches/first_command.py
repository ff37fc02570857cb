#!/usr/bin/env python3
"""Times the build behind the README's first command, from an empty `target`, beside that of an earlier commit."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: Each commit, and the flags that its README gives to `cargo run`.
BUILDS = [("445abbe", []), ("HEAD", [])]


def build_seconds(commit: str, flags: list[str], folder: Path) -> float:
    """The crates are downloaded first, so the network does not count."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    env = os.environ | {"CARGO_TARGET_DIR": str(folder / "target")}
    subprocess.run(["cargo", "fetch", "--quiet", "--locked"], cwd=folder, check=True)
    began = time.perf_counter()
    subprocess.run(["cargo", "build", "--quiet", "--locked", *flags], cwd=folder, env=env, check=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the earlier commit")
    builds = BUILDS[-1:] if parser.parse_args().quick else BUILDS
    print("| Commit | Command | Build |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for commit, flags in builds:
            seconds = build_seconds(commit, flags, Path(scratch) / commit)
            print(f"| {commit} | `{' '.join(['cargo run', *flags])} -- demo` | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
