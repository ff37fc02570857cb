PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        root TEXT NOT NULL,
        lane TEXT,                 -- while it waits for its first start
        live INTEGER NOT NULL,     -- it has started, and has not finished
        token TEXT,                -- while a turn executes
        deadline INTEGER,
        ended_at INTEGER,
        revision INTEGER NOT NULL,
        job TEXT NOT NULL          -- the state; the columns above only index it
    );
INSERT INTO runs VALUES(1,'12ea9414-7701-4bbf-8941-057534374eba','session:s',NULL,0,NULL,NULL,1798231735829,2,'{"id":"12ea9414-7701-4bbf-8941-057534374eba","number":1,"lineage":["session:s"],"label":"counted","mode":{"collect":{"group":null,"schema":{"type":"object"}}},"streams":false,"timeout":null,"limits":{"depth":5,"children":1000,"concurrent":8,"running":32},"createdAt":1798231735820,"startedAt":1798231735820,"turns":1,"starts":1,"crashes":0,"phase":{"finished":{"at":1798231735829,"outcome":"Ok","status":"done","schemaError":null,"path":null,"unread":[]}},"said":{"text":"{\"n\": 7}","cut":false},"structured":[{"n":7}],"usage":null}');
INSERT INTO runs VALUES(2,'8a350f11-6764-421d-8e29-92226686f699','session:s',NULL,0,NULL,NULL,1798231735849,4,'{"id":"8a350f11-6764-421d-8e29-92226686f699","number":2,"lineage":["session:s"],"label":"announced","mode":"announce","streams":false,"timeout":null,"limits":{"depth":5,"children":1000,"concurrent":8,"running":32},"createdAt":1798231735839,"startedAt":1798231735839,"turns":1,"starts":1,"crashes":0,"phase":{"finished":{"at":1798231735849,"outcome":"Ok","status":"done","schemaError":null,"path":"durable_queue","unread":[]}},"said":{"text":"north is clear","cut":false},"structured":null,"usage":null}');
INSERT INTO runs VALUES(3,'20cfd223-b8fa-4a44-bf1a-0e8251293653','session:s',NULL,0,NULL,NULL,1798231735860,6,'{"id":"20cfd223-b8fa-4a44-bf1a-0e8251293653","number":3,"lineage":["session:s"],"label":"broken","mode":{"collect":{"group":null,"schema":null}},"streams":false,"timeout":null,"limits":{"depth":5,"children":1000,"concurrent":8,"running":32},"createdAt":1798231735851,"startedAt":1798231735851,"turns":0,"starts":1,"crashes":1,"phase":{"finished":{"at":1798231735860,"outcome":{"Error":"exited with status 1"},"status":"failed","schemaError":null,"path":null,"unread":[]}},"said":{"text":"","cut":false},"structured":null,"usage":null}');
CREATE TABLE briefs (number INTEGER PRIMARY KEY, brief TEXT NOT NULL);
INSERT INTO briefs VALUES(1,'{"task":"{\"n\": 7}","backend":{"command":{"command":["cat"],"takes_model":false}},"model":null,"directory":"/home/ops","config":null}');
INSERT INTO briefs VALUES(2,'{"task":"north is clear","backend":{"command":{"command":["cat"],"takes_model":false}},"model":null,"directory":"/home/ops","config":null}');
INSERT INTO briefs VALUES(3,'{"task":"x","backend":{"command":{"command":["false"],"takes_model":false}},"model":null,"directory":"/home/ops","config":null}');
CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        root TEXT NOT NULL,
        event TEXT NOT NULL,
        text TEXT NOT NULL
    );
INSERT INTO events VALUES(1,'session:s','{"number":1,"session":"session:s","kind":"completion","from":"8a350f11-6764-421d-8e29-92226686f699","digest":"267df2ffea16125d865977d9d6c1c1d2","since":1798231735849,"state":"queued","attempts":0}','{"runId":"8a350f11-6764-421d-8e29-92226686f699","status":"done","result":"north is clear","sessionKey":"agent:swarm:subagent:8a350f11-6764-421d-8e29-92226686f699","label":"announced","kind":"completion"}');
CREATE TABLE counters (revision INTEGER NOT NULL, run INTEGER NOT NULL, event INTEGER NOT NULL);
INSERT INTO counters VALUES(6,3,1);
CREATE INDEX runs_queued ON runs (root, lane, number) WHERE lane IS NOT NULL;
CREATE INDEX runs_live ON runs (root, token, deadline) WHERE live;
CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX runs_revision ON runs (revision);
COMMIT;
