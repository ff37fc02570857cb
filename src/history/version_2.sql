-- Turns version 1 of the history into version 2.

-- One row for each time that a run ended with an error or a timeout.
CREATE TABLE failures (
    source INTEGER NOT NULL,
    run TEXT NOT NULL,
    at INTEGER NOT NULL,
    error TEXT,
    PRIMARY KEY (source, run, at),
    FOREIGN KEY (source, run) REFERENCES runs ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
INSERT OR IGNORE INTO failures
    SELECT source, run, at, NULL FROM transitions WHERE kind IN ('failed', 'timed-out');

-- One row for each gateway that ended without recording a stop.
CREATE TABLE crashes (
    source INTEGER NOT NULL,
    gateway_started_at INTEGER NOT NULL,
    at INTEGER NOT NULL,  -- The last sign of life
    cut_off_runs TEXT NOT NULL,  -- JSON list
    PRIMARY KEY (source, gateway_started_at)
) STRICT;

-- The one row with which pruning notices that the clock has jumped.
CREATE TABLE clock (
    read_at INTEGER NOT NULL,
    -- The readings before and after a jump that is not yet believed.
    jumped_from INTEGER,
    jumped_to INTEGER
) STRICT;
INSERT INTO clock (read_at)
    SELECT ended_at AS at FROM watches UNION SELECT updated_at FROM runs ORDER BY at DESC LIMIT 1;
