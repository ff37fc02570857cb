"""What the programs share: copies of the saved homes with new ids and times, filler text, and the totals."""

import hashlib
import json
import os
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from plays import Json
from rig.scrubber import PLACEHOLDER

SAVED = Path(__file__).resolve().parents[2] / "tests/homes"
PROJECTS = 20
DAYS = 28
IDS = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?:(?<=msg_)|(?<=toolu_)|(?<=req_)|(?<=resp_)|(?<=call_)|(?<=deleg_))[0-9a-f]{8,32}\b(?!-)"
    r"|(?:(?<=\ba)|(?<=\\na))[0-9a-f]{16}\b"
    r"|(?<=\d{8}_\d{6}_)[0-9a-f]{6}"
)
#: Each pattern of a time, with its format.
TIMES = {
    re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"): "%Y-%m-%dT%H:%M:%S",
    re.compile(r"\d{8}_\d{6}(?=_)"): "%Y%m%d_%H%M%S",
}
ROLLOUT = re.compile(r"\d{4}/\d\d/\d\d/rollout-([\dT-]{19})")
UNIX_SECONDS = re.compile(r"(?<![\w.-])1[789]\d{8}(?=(?:\d{3})?\b)")
#: A prompt's filler needs no escapes, so it fits at any depth of JSON. A tool's output has them, as real code does.
PROSE = "Read the files that the task names, and say what you found. " * 2000
CODE = '    let name = format!("{}\\t{}", item.label, item.size);\n' * 4000


@dataclass
class Round:
    """One added tool call, with its output."""

    #: 24 digits for its ids.
    key: str
    output: str
    #: `inputTokens` is without the cache.
    tokens: dict[str, int]


@dataclass
class Saved:
    files: dict[str, str]
    truth: Json


def load(home: Path, patterns: list[str]) -> Saved:
    """Reads the files of a saved home, with filler in place of the removed text."""
    files = {}
    for path in sorted(path for each in patterns for path in (home / "home").glob(each) if path.is_file()):
        text = PLACEHOLDER.sub(lambda found: PROSE[: int(found[1])], path.read_text())
        files[str(path.relative_to(home / "home"))] = text
    return Saved(files, json.loads((home / "truth.json").read_text()))


def parse(text: str) -> list[Json]:
    return [json.loads(line) for line in text.split("\n") if line]


def jsonl(lines: list[Json]) -> str:
    return "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines)


class Growth:
    """Fills `out` with copies of one program's saved homes. The same size always gives the same data."""

    program: str
    patterns: list[str]
    #: The saved home of a healthy parent, and the usual size of a round.
    whole_home: str
    bytes_of_round: int
    skipped: tuple[str, ...] = ()
    usual_tokens = {"inputTokens": 50, "cacheReadTokens": 40000, "outputTokens": 120}

    def __init__(self, out: Path) -> None:
        self.out, self.random, self.totals = out, random.Random(1), Counter[str]()
        homes = sorted((SAVED / self.program).iterdir())
        self.saved = {home.name: load(home, self.patterns) for home in homes if home.name not in self.skipped}
        self.age = timedelta()
        self.captured = 0.0
        self.session_rounds = 0
        self.databases: dict[str, sqlite3.Connection] = {}

    def grow(self, megabytes: float) -> Json:
        """Returns the true totals."""
        self.out.mkdir(parents=True)
        homes = list(self.saved.values())
        while self.size() < megabytes * 1_000_000:
            saved = homes[self.totals["copies"] % len(homes)]
            self.age = timedelta(seconds=self.random.randrange(DAYS * 86400))
            self.captured = saved.truth["capturedAtMs"] / 1000 - self.age.total_seconds()
            self.add({self.renamed(name): self.renamed(text) for name, text in saved.files.items()}, saved.truth)
            runs = saved.truth["runs"]
            self.totals.update(copies=1, runs=len(runs), stranded=sum(run["stranded"] for run in runs))
            self.totals.update(strandedDebatable=sum("stranded" in run.get("debatable", []) for run in runs))
        totals = dict(self.totals) | {"bytes": self.size()}
        for database in self.databases.values():
            database.commit()
            database.close()
        return totals | {"capturedAtMs": max(saved.truth["capturedAtMs"] for saved in homes)}

    def grow_one_transcript(self, megabytes: float) -> Json:
        """Makes one session with its children, and gives the session about this size."""
        self.session_rounds = int(megabytes * 1_000_000 / self.bytes_of_round)
        self.saved = {self.whole_home: self.saved[self.whole_home]}
        return self.grow(1)

    def add(self, files: dict[str, str], truth: Json) -> None:
        """Writes one copy, and adds its sessions and tokens to the totals."""
        raise NotImplementedError

    def size(self) -> int:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return self.totals["bytes"] + sum(each.execute(size).fetchone()[0] for each in self.databases.values())

    def renamed(self, text: str) -> str:
        copy = self.totals["copies"]

        def new_id(old: re.Match[str]) -> str:
            digits = iter(hashlib.sha256(f"{copy}{old[0]}".encode()).hexdigest())
            return "".join(char if char == "-" else next(digits) for char in old[0])

        def earlier(time: str, form: str) -> datetime:
            return datetime.strptime(time, form).replace(tzinfo=UTC) - self.age

        for pattern, form in TIMES.items():
            text = pattern.sub(lambda old, form=form: earlier(old[0], form).strftime(form), text)
        form = "%Y-%m-%dT%H-%M-%S"
        text = ROLLOUT.sub(lambda old: earlier(old[1], form).strftime(f"%Y/%m/%d/rollout-{form}"), text)
        text = UNIX_SECONDS.sub(lambda old: str(int(old[0]) - int(self.age.total_seconds())), text)
        return re.sub(r"[-/]home[-/]user[-/]project", rf"\g<0>{copy % PROJECTS}", IDS.sub(new_id, text))

    def rounds(self, is_child: bool) -> list[Round]:
        """The rounds to add to one transcript. Their tokens are added to the totals."""
        rounds = []
        count = 1 + int(self.random.expovariate(1 / (20 if is_child else 60)))
        for _ in range(count if is_child else self.session_rounds or count):
            key = f"{self.random.getrandbits(96):024x}"
            output = f"// {key}\n{CODE[: int(self.random.expovariate(1 / 3000))]}"
            # A reader may take equal counts for a copy of one answer, so the counts vary.
            tokens = {name: self.random.randrange(usual // 2, usual * 2) for name, usual in self.usual_tokens.items()}
            self.totals.update(tokens)
            rounds.append(Round(key, output, tokens))
        return rounds

    def write(self, name: str, text: str) -> None:
        path = self.out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.totals.update(bytes=path.write_bytes(text.encode()), files=1)
        os.utime(path, (self.captured, self.captured))

    def open_dump(self, name: str, dump: str) -> tuple[dict[str, list[Json]], sqlite3.Connection]:
        """Returns the rows of an SQL file by table, and the home's database of that name."""
        with closing(sqlite3.connect(":memory:")) as source:
            source.row_factory = sqlite3.Row
            source.executescript(dump)
            tables = source.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
            rows = {table: list(map(dict, source.execute(f"SELECT * FROM {table}"))) for (table,) in tables.fetchall()}
        if name not in self.databases:
            path = self.out / name.removesuffix(".sql")
            path.parent.mkdir(parents=True, exist_ok=True)
            self.databases[name] = sqlite3.connect(path)
            # All copies have the same schema, and the same version of it.
            lines = (line for line in dump.split("\n") if not re.match("INSERT INTO (?!schema_version)", line))
            self.databases[name].executescript("\n".join(lines))
        rows.pop("schema_version", None)
        return rows, self.databases[name]


def insert(database: sqlite3.Connection, tables: dict[str, list[Json]]) -> None:
    for table, rows in tables.items():
        for row in rows:
            database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", list(row.values()))
