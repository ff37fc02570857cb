BEGIN TRANSACTION;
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
    -- When a process saw that it had resolved. After a gap, this is later than resolved_at.
    noticed_at INTEGER,
    was_unwatched INTEGER NOT NULL DEFAULT 0,
    -- It is set when the incident ends or opens again, until the journal has been searched.
    needs_journal INTEGER NOT NULL DEFAULT 0,
    remedy_entry TEXT
) STRICT;
INSERT INTO "incidents" VALUES(1,1,'29f2bc29-aa05-4d71-8c12-1692c000ac1f','["29f2bc29-aa05-4d71-8c12-1692c000ac1f"]','agent:main:subagent:8bcbc667-ef60-44a5-af0d-2acb2c67e3bc','storage-review','collector-yielded','stranded','Yielded, but nothing resumes a collector. agent:main:review waits forever; it holds 1 of 2 slots. It blocks synthesis.',1798783228660,'collector-yielded',1798783228660,1798783905847,1798783905850,1798783905878,1,0,'20270101-061145850-d694cf');
INSERT INTO "incidents" VALUES(2,1,'58214914-06bc-4080-a101-d0686612f40b','["58214914-06bc-4080-a101-d0686612f40b"]','agent:main:subagent:10f5fb7d-40d7-44e8-bfde-6c5d9ff7dc3e','etl-orders','handoff-lost','stranded','Finished, but its result was left to a wake of etl-lead that was dropped. It blocks etl-lead.',1798781266660,'handoff-lost',1798781266660,1798783906171,NULL,NULL,0,0,NULL);
INSERT INTO "incidents" VALUES(3,1,'660365e9-e8f4-4b1c-a5d0-3d410cb6b328','["660365e9-e8f4-4b1c-a5d0-3d410cb6b328"]','agent:main:subagent:5f14a32f-fa7f-4681-8cf8-1cbbe86f703e','api-review','collector-yielded','stranded','Yielded, but nothing resumes a collector. agent:main:review waits forever; it holds 1 of 2 slots.',1798783232660,'collector-yielded',1798783232660,1798783906171,NULL,NULL,0,0,NULL);
INSERT INTO "incidents" VALUES(4,1,'08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af','["08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af"]','agent:main:subagent:f7266ead-f0cd-4ee5-ac7f-2773e863e859','weekly-digest','delivery-suspended','stranded','Finished, but agent:main:main was never told: delivery was suspended after 9 attempts (the parent''s model answered 529).',1798776757660,'delivery-suspended',1798776757660,1798783906011,1798783906014,1798783906033,1,0,'20270101-061146014-7a3ff0');
INSERT INTO "incidents" VALUES(5,1,'35d4ad9d-0fcd-4b84-a0d0-62e5a783a7d0','["35d4ad9d-0fcd-4b84-a0d0-62e5a783a7d0"]','agent:main:subagent:e82b2a57-e25e-4af6-a1a0-47b8f387778d','licence-check','schema-not-offered','suspect','Answered, but was labelled failed because structured_output was not called; some backends never offer it. Its answer fits the schema.',1798783194661,'schema-not-offered',1798783194661,1798783906171,NULL,NULL,0,0,NULL);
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
INSERT INTO "remedies" VALUES(1,'08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af','20270101-061146014-7a3ff0',1798783906014,'redeliver','ops@gw',NULL,'done',0);
INSERT INTO "remedies" VALUES(1,'29f2bc29-aa05-4d71-8c12-1692c000ac1f','20270101-061145850-d694cf',1798783905850,'admit','ops@gw','blocks the release','done',0);
INSERT INTO "remedies" VALUES(1,'54fe2e0d-9121-4bf6-b7ea-7d77bc34eafc','20270101-061145913-39b15d',1798783905913,'kill','ops@gw',NULL,'done',1);
INSERT INTO "remedies" VALUES(1,'660365e9-e8f4-4b1c-a5d0-3d410cb6b328','20270101-061146068-059f64',1798783906068,'kill','ops@gw',NULL,'staged',0);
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
INSERT INTO "runs" VALUES(1,'35d4ad9d-0fcd-4b84-a0d0-62e5a783a7d0','licence-check','review','succeeded',NULL,'List the licences of our dependencies, and rate the risk.','35d4ad9d-0fcd-4b84-a0d0-62e5a783a7d0',1798783905788);
INSERT INTO "runs" VALUES(1,'29f2bc29-aa05-4d71-8c12-1692c000ac1f','storage-review','review','succeeded',NULL,'Review the storage module for leaks.','29f2bc29-aa05-4d71-8c12-1692c000ac1f',1798783905879);
INSERT INTO "runs" VALUES(1,'660365e9-e8f4-4b1c-a5d0-3d410cb6b328','api-review','review','yielded',NULL,'Review the public API for breaking changes.','660365e9-e8f4-4b1c-a5d0-3d410cb6b328',1798783905788);
INSERT INTO "runs" VALUES(1,'54fe2e0d-9121-4bf6-b7ea-7d77bc34eafc','synthesis','review',NULL,NULL,'Merge the reviews into one report.','54fe2e0d-9121-4bf6-b7ea-7d77bc34eafc',1798783906175);
INSERT INTO "runs" VALUES(1,'452d6a89-d5fa-43e7-92f1-91b4ba094d07','etl-lead',NULL,'yielded',NULL,'Load last night''s orders and report the totals.','452d6a89-d5fa-43e7-92f1-91b4ba094d07',1798783905788);
INSERT INTO "runs" VALUES(1,'58214914-06bc-4080-a101-d0686612f40b','etl-orders',NULL,'succeeded',NULL,'Copy last night''s orders into the warehouse.','58214914-06bc-4080-a101-d0686612f40b',1798783905788);
INSERT INTO "runs" VALUES(1,'08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af','weekly-digest',NULL,'succeeded',NULL,'Summarise this week''s incidents.','08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af',1798783905788);
INSERT INTO "runs" VALUES(1,'8dfc5821-67c0-4958-b3d6-89f8871d21d9','changelog',NULL,NULL,NULL,'Write the changelog from the merged branches.','8dfc5821-67c0-4958-b3d6-89f8871d21d9',1798783905788);
INSERT INTO "runs" VALUES(1,'1bd68f52-9f7f-47b8-b791-38f4892f9a9f','smoke-tests',NULL,NULL,NULL,'Run the smoke tests against staging.','1bd68f52-9f7f-47b8-b791-38f4892f9a9f',1798783905788);
INSERT INTO "runs" VALUES(1,'a0276045-2a67-4c04-a99c-2f822648a7ed','release-lead',NULL,'yielded',NULL,'Prepare release 4.3.','a0276045-2a67-4c04-a99c-2f822648a7ed',1798783905788);
INSERT INTO "runs" VALUES(1,'f1aa3c99-3899-4f6b-8e07-82d05012a4da','login-loop-4112','triage',NULL,NULL,'Find the cause of this ticket: Users are sent back to the login page.','f1aa3c99-3899-4f6b-8e07-82d05012a4da',1798783905788);
INSERT INTO "runs" VALUES(1,'d31dfede-fc39-41e9-aa76-9644366a4e4b','slow-export-4113','triage',NULL,NULL,'Find the cause of this ticket: A CSV export takes four minutes.','d31dfede-fc39-41e9-aa76-9644366a4e4b',1798783905788);
INSERT INTO "runs" VALUES(1,'3ea1dce8-2454-477d-803b-e0d56b95b557','double-charge-4114','triage',NULL,NULL,'Find the cause of this ticket: One order was charged twice.','3ea1dce8-2454-477d-803b-e0d56b95b557',1798783905788);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    address TEXT NOT NULL UNIQUE,  -- JSON: kind, dir and host
    first_recorded_at INTEGER NOT NULL
) STRICT;
INSERT INTO "sources" VALUES(1,'{"kind":"openclaw","dir":"/home/ops/.openclaw","host":null}',1798783905784);
INSERT INTO "sources" VALUES(2,'{"kind":"engine","dir":"/home/ops/.local/state/unstrand/swarm","host":null}',1798783905804);
CREATE TABLE transitions (
    source INTEGER NOT NULL,
    run TEXT NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (source, run, at, kind),
    FOREIGN KEY (source, run) REFERENCES runs ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
INSERT INTO "transitions" VALUES(1,'08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af',1798776705660,'created');
INSERT INTO "transitions" VALUES(1,'08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af',1798776705660,'started');
INSERT INTO "transitions" VALUES(1,'08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af',1798776757660,'succeeded');
INSERT INTO "transitions" VALUES(1,'08c5d5ba-a5c0-4d30-851e-fcc0ca7ac2af',1798778565660,'delivery-suspended');
INSERT INTO "transitions" VALUES(1,'1bd68f52-9f7f-47b8-b791-38f4892f9a9f',1798783866660,'created');
INSERT INTO "transitions" VALUES(1,'1bd68f52-9f7f-47b8-b791-38f4892f9a9f',1798783866660,'started');
INSERT INTO "transitions" VALUES(1,'29f2bc29-aa05-4d71-8c12-1692c000ac1f',1798783185662,'created');
INSERT INTO "transitions" VALUES(1,'29f2bc29-aa05-4d71-8c12-1692c000ac1f',1798783194660,'started');
INSERT INTO "transitions" VALUES(1,'29f2bc29-aa05-4d71-8c12-1692c000ac1f',1798783228660,'succeeded');
INSERT INTO "transitions" VALUES(1,'29f2bc29-aa05-4d71-8c12-1692c000ac1f',1798783228660,'yielded');
INSERT INTO "transitions" VALUES(1,'35d4ad9d-0fcd-4b84-a0d0-62e5a783a7d0',1798783185661,'created');
INSERT INTO "transitions" VALUES(1,'35d4ad9d-0fcd-4b84-a0d0-62e5a783a7d0',1798783185661,'started');
INSERT INTO "transitions" VALUES(1,'35d4ad9d-0fcd-4b84-a0d0-62e5a783a7d0',1798783194661,'succeeded');
INSERT INTO "transitions" VALUES(1,'3ea1dce8-2454-477d-803b-e0d56b95b557',1798783905660,'created');
INSERT INTO "transitions" VALUES(1,'452d6a89-d5fa-43e7-92f1-91b4ba094d07',1798781085660,'created');
INSERT INTO "transitions" VALUES(1,'452d6a89-d5fa-43e7-92f1-91b4ba094d07',1798781085660,'started');
INSERT INTO "transitions" VALUES(1,'452d6a89-d5fa-43e7-92f1-91b4ba094d07',1798781089660,'yielded');
INSERT INTO "transitions" VALUES(1,'54fe2e0d-9121-4bf6-b7ea-7d77bc34eafc',1798783185664,'created');
INSERT INTO "transitions" VALUES(1,'54fe2e0d-9121-4bf6-b7ea-7d77bc34eafc',1798783905919,'killed');
INSERT INTO "transitions" VALUES(1,'58214914-06bc-4080-a101-d0686612f40b',1798781086660,'created');
INSERT INTO "transitions" VALUES(1,'58214914-06bc-4080-a101-d0686612f40b',1798781086660,'started');
INSERT INTO "transitions" VALUES(1,'58214914-06bc-4080-a101-d0686612f40b',1798781266660,'succeeded');
INSERT INTO "transitions" VALUES(1,'660365e9-e8f4-4b1c-a5d0-3d410cb6b328',1798783185663,'created');
INSERT INTO "transitions" VALUES(1,'660365e9-e8f4-4b1c-a5d0-3d410cb6b328',1798783206660,'started');
INSERT INTO "transitions" VALUES(1,'660365e9-e8f4-4b1c-a5d0-3d410cb6b328',1798783232660,'yielded');
INSERT INTO "transitions" VALUES(1,'8dfc5821-67c0-4958-b3d6-89f8871d21d9',1798783866660,'created');
INSERT INTO "transitions" VALUES(1,'8dfc5821-67c0-4958-b3d6-89f8871d21d9',1798783866660,'started');
INSERT INTO "transitions" VALUES(1,'a0276045-2a67-4c04-a99c-2f822648a7ed',1798783865660,'created');
INSERT INTO "transitions" VALUES(1,'a0276045-2a67-4c04-a99c-2f822648a7ed',1798783865660,'started');
INSERT INTO "transitions" VALUES(1,'a0276045-2a67-4c04-a99c-2f822648a7ed',1798783868660,'yielded');
INSERT INTO "transitions" VALUES(1,'d31dfede-fc39-41e9-aa76-9644366a4e4b',1798783904660,'created');
INSERT INTO "transitions" VALUES(1,'d31dfede-fc39-41e9-aa76-9644366a4e4b',1798783904660,'started');
INSERT INTO "transitions" VALUES(1,'f1aa3c99-3899-4f6b-8e07-82d05012a4da',1798783902660,'created');
INSERT INTO "transitions" VALUES(1,'f1aa3c99-3899-4f6b-8e07-82d05012a4da',1798783902660,'started');
CREATE TABLE watches (
    watcher TEXT PRIMARY KEY,
    source INTEGER NOT NULL,
    began_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    is_running INTEGER NOT NULL
) STRICT;
INSERT INTO "watches" VALUES('191335e5-73fd-49c3-a016-437fb88db0cb',1,1798783905786,1798783905811,0);
INSERT INTO "watches" VALUES('e1b7127c-a9a4-4538-accc-4d03de111a8c',2,1798783905805,1798783905813,0);
INSERT INTO "watches" VALUES('060e289a-4d4c-4d88-887e-be9b9becfacb',2,1798783906164,1798783908476,0);
INSERT INTO "watches" VALUES('3aa0fd38-814f-4d8b-b489-5cb55b37df21',1,1798783906174,1798783908474,0);
CREATE INDEX watches_by_end ON watches (ended_at);
CREATE UNIQUE INDEX open_incidents ON incidents (source, run) WHERE resolved_at IS NULL;
CREATE INDEX incidents_by_end ON incidents (resolved_at);
CREATE INDEX incidents_by_session ON incidents (source, session);
CREATE INDEX incidents_for_journal ON incidents (source) WHERE needs_journal;
CREATE INDEX runs_by_update ON runs (updated_at);
CREATE INDEX remedies_by_time ON remedies (at);
COMMIT;
PRAGMA user_version = 1;
