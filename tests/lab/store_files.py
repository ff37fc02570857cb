"""Saves a gateway's state directory as scrubbed text in tests/stores, and restores it.

A database `X.sqlite` is saved as `X.sqlite.sql`, with one line for each row.
"""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from scrub import Scrubber

STORES = Path(__file__).resolve().parents[1] / "stores"
DATABASES = [
    "state/openclaw.sqlite",
    "tasks/runs.sqlite",
    "flows/registry.sqlite",
    "agents/*/agent/openclaw-agent.sqlite",
]
JSON_FILES = ["subagents/runs.json", "agents/*/sessions/sessions.json"]

#: The tables that unstrand reads. No other table is saved.
TABLES = """schema_meta subagent_runs task_runs flow_runs delivery_queue_entries gateway_boot_lifecycle agent_databases
    audit_events operator_approvals session_nodes session_windows session_pending_inputs transcript_events
    session_transcript_active_events session_transcript_index_state session_transcript_archives""".split()
#: unstrand reads these too, but their rows hold secrets or describe the machine, so they are saved empty.
EMPTY_TABLES = ["config_machine_state", "state_leases", "secret_store_entries"]


def restore(name: str, into: Path) -> Path:
    """Writes the store `name` as the new state directory `into`, and returns that."""
    return restore_folder(STORES / name, into)


def restore_folder(saved: Path, into: Path) -> Path:
    """Copies a folder, with a database for each SQL file."""
    shutil.copytree(saved, into)
    for dump in list(into.rglob("*.sql")):
        with closing(sqlite3.connect(dump.with_suffix(""))) as database:
            database.executescript(dump.read_text())
        dump.unlink()
    return into


def save(state: Path, into: Path, scrubber: Scrubber) -> None:
    """Reads each database in one transaction, so the gateway may be running."""
    for pattern in DATABASES:
        for path in state.glob(pattern):
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)) as database:
                database.row_factory = sqlite3.Row
                database.execute("BEGIN")
                write(into / f"{path.relative_to(state)}.sql", "\n".join(statements(database, scrubber)))
    for pattern in JSON_FILES:
        for path in state.glob(pattern):
            write(into / path.relative_to(state), json.dumps(scrubber.value(json.loads(path.read_text())), indent=1))


def save_claude_transcripts(projects: Path, into: Path, scrubber: Scrubber) -> None:
    """Saves the messages of Claude Code's own transcripts, in the layout of its `projects` directory."""
    for path in projects.glob("*/*.jsonl"):
        events = map(json.loads, path.read_text().splitlines())
        messages = [scrubber.value(event) for event in events if event["type"] in ("user", "assistant")]
        if messages:
            folder = messages[0]["cwd"].replace("/", "-").replace(".", "-")
            write(into / "claude/projects" / folder / path.name, "\n".join(map(json.dumps, messages)))


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def statements(database: sqlite3.Connection, scrubber: Scrubber, tables: list[str] = TABLES) -> Iterator[str]:
    yield "PRAGMA journal_mode = WAL;"
    yield f"PRAGMA user_version = {database.execute('PRAGMA user_version').fetchone()[0]};"
    yield "BEGIN;"
    definitions = dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall())
    for table in tables + EMPTY_TABLES:
        if table not in definitions:
            continue
        yield create_table(database, table, definitions[table])
        indexes = "SELECT sql FROM sqlite_master WHERE type = 'index' AND tbl_name = ? AND sql IS NOT NULL"
        for (sql,) in database.execute(indexes, [table]):
            yield " ".join(sql.split()) + ";"
        if table in tables:
            for row in database.execute(f"SELECT * FROM {table}"):
                values = scrub_row(dict(row), scrubber).values()
                yield f"INSERT INTO {table} VALUES({','.join(map(literal, values))});"
    yield "COMMIT;"


def create_table(database: sqlite3.Connection, table: str, definition: str) -> str:
    """Keeps the columns, defaults and primary key. Other constraints refer to tables that are not saved."""
    columns = database.execute(f"PRAGMA table_info({table})").fetchall()
    parts = []
    for column in columns:
        not_null = " NOT NULL" if column["notnull"] else ""
        default = "" if column["dflt_value"] is None else f" DEFAULT {column['dflt_value']}"
        parts.append(f"{column['name']} {column['type']}{not_null}{default}")
    key = [column["name"] for column in sorted(columns, key=lambda column: column["pk"]) if column["pk"]]
    if key:
        autoincrement = " AUTOINCREMENT" if "AUTOINCREMENT" in definition else ""
        parts.append(f"PRIMARY KEY ({', '.join(key)}{autoincrement})")
    strict = " STRICT" if definition.rstrip().endswith("STRICT") else ""
    return f"CREATE TABLE {table} ({', '.join(parts)}){strict};"


def scrub_row(row: dict[str, Any], scrubber: Scrubber) -> dict[str, Any]:
    row = scrubber.value(row)
    if row.get("event_zstd"):
        row["event_zstd"], row["event_utf8_bytes"] = scrub_zstd(row["event_zstd"], scrubber)
    elif row.get("event_utf8_bytes"):
        row["event_utf8_bytes"] = len(row["event_json"].encode())
    if "archive_blob" in row:
        if row["encoding"] == "zstd":
            row["archive_blob"], _ = scrub_zstd(row["archive_blob"], scrubber)
        else:
            row["archive_blob"] = scrub_lines(row["archive_blob"], scrubber)
        row["archive_sha256"] = hashlib.sha256(row["archive_blob"]).hexdigest()
    return row


def scrub_lines(data: bytes, scrubber: Scrubber) -> bytes:
    return "\n".join(map(scrubber.text, data.decode().split("\n"))).encode()


def scrub_zstd(frame: bytes, scrubber: Scrubber) -> tuple[bytes, int]:
    """Returns the scrubbed frame and the size of its content."""
    import zstandard  # Imported here so that restoring a store needs only the standard library.

    content = scrub_lines(zstandard.ZstdDecompressor().decompressobj().decompress(frame), scrubber)
    return zstandard.compress(content), len(content)


def literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''").replace("\n", "'||char(10)||'") + "'"
    return repr(value)
