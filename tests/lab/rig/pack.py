"""Saves the home that a scenario left as scrubbed text. A database `X` is saved as `X.sql`."""

import json
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import zstandard

from plays import Json
from rig.scrubber import HomeScrubber, Layout
from store_files import statements

#: These fields of a Claude Code request are large, and say nothing about a run.
REQUEST_DETAILS = ("params", "cacheControl", "tail")


def compact(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def dump(path: Path, scrubber: HomeScrubber) -> str:
    """Reads a copy, so that the database and its WAL stay as they are."""
    with tempfile.TemporaryDirectory() as scratch:
        for file in path.parent.glob(f"{path.name}*"):
            shutil.copyfile(file, Path(scratch, file.name))
        with closing(sqlite3.connect(Path(scratch, path.name))) as database:
            database.row_factory = sqlite3.Row
            return "".join(f"{line}\n" for line in statements(database, scrubber, scrubber.layout.tables))


def transcript(text: str, scrubber: HomeScrubber, whole: bool) -> str:
    lines = [json.loads(line) for line in text.split("\n") if line]
    if not whole:
        lines = [line for line in lines if not scrubber.layout.is_prompt_line(line)]
        lines = [{key: value for key, value in line.items() if key not in REQUEST_DETAILS} for line in lines]
    return "".join(compact(scrubber.value(line)) + "\n" for line in lines)


def scrubbed(path: Path, scrubber: HomeScrubber, whole: bool) -> tuple[str, str]:
    """Returns what to add to the file's name, and its new text."""
    if path.suffix in (".db", ".sqlite"):
        return ".sql", dump(path, scrubber)
    with zstandard.open(path, "rt") if path.suffix == ".zst" else path.open() as file:
        text = file.read()
    return "", transcript(text, scrubber, whole) if ".jsonl" in path.suffixes else scrubber.text(text)


def pack(played: Path, into: Path, layout: Layout, scripted: Iterable[str], paths: dict[str, str], whole: bool) -> None:
    """`played` has home/ and truth.json. Only a `whole` home keeps the lines that copy prompts, with no text."""
    scrubber, folder = HomeScrubber(layout, scripted), played / "home" / layout.folder
    paths = paths | {str(played / "home"): "/home/user", str(played / "tmp"): "/tmp"}
    # Claude Code names a project's folder after its path.
    dashed = {re.sub(r"\W|_", "-", real): neutral.replace("/", "-") for real, neutral in paths.items()}
    aliases = paths | dashed | layout.aliases(folder)
    pattern = re.compile("|".join(map(re.escape, sorted(aliases, key=len, reverse=True))))

    def neutral(text: str) -> str:
        return pattern.sub(lambda found: aliases[found[0]], text)

    shutil.rmtree(into, ignore_errors=True)
    for path in (path for each in layout.files for path in folder.glob(each) if path.is_file()):
        suffix, text = scrubbed(path, scrubber, whole)
        target = into / neutral(f"{path.relative_to(played)}{suffix}")
        target.parent.mkdir(parents=True, exist_ok=True)
        data = neutral(text).encode()
        target.write_bytes(zstandard.compress(data) if path.suffix == ".zst" else data)
    shutil.copyfile(played / "truth.json", into / "truth.json")
