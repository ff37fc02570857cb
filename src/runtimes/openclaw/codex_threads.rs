//! The threads through which OpenClaw's Codex harness runs its sessions.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::state_db;
use crate::model::Id;
use crate::storage::sqlite;

const BOUND_THREADS: &str = "
    SELECT value_json ->> '$.binding.threadId' AS thread FROM plugin_state_entries
    WHERE plugin_id = 'codex' AND namespace = 'app-server-thread-bindings' AND json_valid(value_json)";

/// The id of each session's thread. They are in the user's own Codex home if the harness shares that.
pub fn bound(state_dir: &Path) -> Result<Vec<Id>> {
    let connection = sqlite::open_untouched(&state_db::path(state_dir))?;
    if sqlite::columns(&connection, "plugin_state_entries")?.is_empty() {
        return Ok(Vec::new());
    }
    let mut query = connection.prepare(BOUND_THREADS)?;
    let threads = query.query_map([], |row| row.get::<_, String>("thread"))?;
    // A binding that was cleared has no thread.
    Ok(threads.flatten().map(Id::from).collect())
}

/// The Codex homes that agents have for themselves, and have used.
pub fn private_homes(state_dir: &Path) -> Vec<PathBuf> {
    let agents = state_dir.join("agents").read_dir().into_iter().flatten();
    let homes = agents
        .flatten()
        .map(|it| it.path().join("agent/codex-home"));
    let mut homes = Vec::from_iter(homes.filter(|home| home.join("sessions").is_dir()));
    homes.sort();
    homes
}
