//! A small agent database for tests, with the columns that we read.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::runtimes::openclaw::files::StateFiles;
use crate::support::files;
use crate::testing::{NOW, session_of};

pub fn message(role: &str, content: Value) -> String {
    json!({"message": {"role": role, "content": content, "timestamp": NOW}}).to_string()
}

/// Creates an agent database. Each session's id is the name of its run.
pub fn agent_database(path: &Path) -> Connection {
    files::create_private_dir(path.parent().unwrap()).unwrap();
    let database = Connection::open(path).unwrap();
    let schema = "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;
        CREATE TABLE session_nodes (session_key, current_session_id, entry_json);
        CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd, PRIMARY KEY (session_id, seq));";
    database.execute_batch(schema).unwrap();
    database
}

/// The agent `main`, which has the session of the run `c`.
pub struct TestAgent {
    pub database: Connection,
    /// The home of the gateway's user, which holds the state directory.
    pub home: tempfile::TempDir,
}

impl TestAgent {
    pub fn with(entry: Value, events: &[String]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let path = "state/agents/main/agent/openclaw-agent.sqlite";
        let database = agent_database(&home.path().join(path));
        let node = params![&*session_of("c"), entry.to_string()];
        let sql = "INSERT INTO session_nodes VALUES (?, 'c', ?)";
        database.execute(sql, node).unwrap();
        let agent = Self { database, home };
        agent.append(events);
        agent
    }

    /// Events over 1 KiB are compressed, as 2026.9.6 compresses them.
    pub fn append(&self, events: &[String]) {
        let transaction = self.database.unchecked_transaction().unwrap();
        let sql = "INSERT INTO transcript_events
            VALUES ('c', (SELECT coalesce(max(seq) + 1, 0) FROM transcript_events WHERE session_id = 'c'), ?, ?)";
        for event in events {
            let frame =
                (event.len() > 1024).then(|| zstd::encode_all(event.as_bytes(), 1).unwrap());
            let row = params![frame.is_none().then_some(event), frame];
            let mut insert = transaction.prepare_cached(sql).unwrap();
            insert.execute(row).unwrap();
        }
        transaction.commit().unwrap();
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home.path().join("state")
    }

    pub fn files(&self) -> StateFiles {
        StateFiles::new(&self.state_dir())
    }
}
