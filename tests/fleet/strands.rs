//! Writes stranded runs into a user's store, as a gateway would.

use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::Connection;
use serde_json::json;

use crate::user::User;

pub const DATABASE: &str = "state/openclaw.sqlite";
/// A stranded run is so old that it stays a finding when a test sets the clock back.
const AGE_MS: i64 = 3 * 60 * 60 * 1000;

/// It keeps the database open, so that a reader has to create no file beside it.
pub struct Strands(Connection);

impl Strands {
    /// Removes the demo's runs.
    pub fn in_empty_store(user: &User) -> Self {
        let strands = Self::open(user);
        let sql = "DELETE FROM subagent_runs; DELETE FROM task_runs";
        strands.0.execute_batch(sql).unwrap();
        strands
    }

    pub fn open(user: &User) -> Self {
        Self(Connection::open(user.store.join(DATABASE)).unwrap())
    }

    /// Adds collectors that have yielded. Each one's id is its label up to the first space.
    pub fn add<Label: AsRef<str>>(&self, labels: impl IntoIterator<Item = Label>) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let at = now.as_millis() as i64 - AGE_MS;
        let transaction = self.0.unchecked_transaction().unwrap();
        for label in labels {
            let label = label.as_ref();
            let id = label.split(' ').next().unwrap();
            let session = format!("agent:main:subagent:{id}");
            let record = json!({
                "runId": id, "generation": 1, "label": label, "task": "Count the sheep.",
                "childSessionKey": session, "requesterSessionKey": "agent:main:main",
                "createdAt": at, "cleanup": "keep", "collect": true, "swarmRunId": id,
                "execution": {"status": "terminal", "startedAt": at, "endedAt": at},
                "completion": {"required": false}, "delivery": {"status": "not_required"},
                "expectsCompletionMessage": false, "pauseReason": "sessions_yield",
            });
            let sql = "INSERT INTO subagent_runs (run_id, child_session_key, requester_session_key, created_at, payload_json)
                       VALUES (?, ?, 'agent:main:main', ?, ?)";
            transaction
                .execute(sql, (id, session, at, record.to_string()))
                .unwrap();
        }
        transaction.commit().unwrap();
    }

    pub fn delete(&self, id: &str) {
        let sql = "DELETE FROM subagent_runs WHERE run_id = ?";
        assert_eq!(self.0.execute(sql, [id]).unwrap(), 1);
    }

    /// Puts a copy of the database in its place, as a restore from a backup does.
    #[cfg(target_os = "linux")]
    pub fn replace_store(self, user: &User) -> Self {
        let database = user.store.join(DATABASE);
        let copy = user.path("copy.sqlite");
        self.0.execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
        Connection::open(&copy)
            .unwrap()
            .pragma_update(None, "journal_mode", "WAL")
            .unwrap();
        drop(self);
        for suffix in ["sqlite", "sqlite-wal", "sqlite-shm"] {
            let _ = std::fs::remove_file(database.with_extension(suffix));
        }
        std::fs::rename(copy, database).unwrap();
        Self::open(user)
    }
}
