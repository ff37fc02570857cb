#!/usr/bin/env python3
"""Times the commands about one run of a large OpenClaw store, beside `audit`. Needs GNU time."""

import argparse
import tempfile
from pathlib import Path

import stores
from terminal import private_home
from timed import Timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        stores.grown(home / ".openclaw", 5000 if args.quick else 100_000)
        env, bundle = private_home(home), home / "bundle.tar.gz"
        audit = Timed([args.binary, "audit", "--json"], env)
        run = audit.answer()["findings"][0]["runId"]
        commands = {"audit": audit}
        for name in ("show", "logs", "trace"):
            commands[name] = Timed([args.binary, name, run, "--json"], env)
        commands["bundle"] = Timed([args.binary, "bundle", run, "-o", bundle], env, lambda: bundle.unlink(True))
        for _ in range(1 if args.quick else 9):
            for timed in commands.values():
                timed.time()
    print("| Command | Time | Of `audit` |\n|---|---|---|")
    for name, timed in commands.items():
        print(f"| `{name}` | {timed.median_ms():,.0f} ms | {timed.median_ms() / audit.median_ms():.2f} |")


if __name__ == "__main__":
    main()
