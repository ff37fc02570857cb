-- Version 1 of the history. Later versions are made from this one. Times are Unix milliseconds.

CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    address TEXT NOT NULL UNIQUE,  -- JSON: kind, dir and host
    first_recorded_at INTEGER NOT NULL
) STRICT;

-- The periods in which a process could read a source.
CREATE TABLE watches (
    watcher TEXT PRIMARY KEY,
    source INTEGER NOT NULL,
    began_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    is_running INTEGER NOT NULL
) STRICT;
CREATE INDEX watches_by_end ON watches (ended_at);

CREATE TABLE incidents (
    id INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    run TEXT NOT NULL,
    same_fault_runs TEXT NOT NULL,  -- JSON list
    session TEXT NOT NULL,
    label TEXT,
    -- These three describe the incident at its worst.
    code TEXT NOT NULL,
    verdict TEXT NOT NULL,
    summary TEXT NOT NULL,
    opened_at INTEGER NOT NULL,
    -- These three describe the finding as it was last seen.
    last_code TEXT NOT NULL,
    last_since INTEGER NOT NULL,
    last_seen_at INTEGER NOT NULL,
    resolved_at INTEGER,
    -- When a process saw that the incident had resolved. After a gap, this is later than resolved_at.
    noticed_at INTEGER,
    was_unwatched INTEGER NOT NULL DEFAULT 0,
    -- This is set when the incident ends or opens again, until the journal has been searched.
    needs_journal INTEGER NOT NULL DEFAULT 0,
    remedy_entry TEXT
) STRICT;
CREATE UNIQUE INDEX open_incidents ON incidents (source, run) WHERE resolved_at IS NULL;
CREATE INDEX incidents_by_end ON incidents (resolved_at);
CREATE INDEX incidents_by_session ON incidents (source, session);
CREATE INDEX incidents_for_journal ON incidents (source) WHERE needs_journal;

CREATE TABLE runs (
    source INTEGER NOT NULL,
    run TEXT NOT NULL,
    label TEXT,
    group_id TEXT,
    outcome TEXT,
    cost_usd REAL,
    -- The first task that was seen, and the run id that had it.
    task TEXT,
    task_run_id TEXT,
    updated_at INTEGER NOT NULL,
    PRIMARY KEY (source, run)
) STRICT;
CREATE INDEX runs_by_update ON runs (updated_at);

CREATE TABLE transitions (
    source INTEGER NOT NULL,
    run TEXT NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (source, run, at, kind),
    FOREIGN KEY (source, run) REFERENCES runs ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

-- One row for each run that a journal entry changed.
CREATE TABLE remedies (
    source INTEGER NOT NULL,
    run TEXT NOT NULL,
    entry TEXT NOT NULL,
    at INTEGER NOT NULL,
    action TEXT NOT NULL,
    who TEXT NOT NULL,
    reason TEXT,
    status TEXT NOT NULL,
    is_undone INTEGER NOT NULL,
    PRIMARY KEY (source, run, entry)
) STRICT, WITHOUT ROWID;
CREATE INDEX remedies_by_time ON remedies (at);
