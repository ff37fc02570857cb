//! Where the state database is, and whether that file holds the data.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use crate::storage::sqlite::has_table;

pub fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("state/openclaw.sqlite")
}

#[derive(Debug, thiserror::Error)]
#[error("its data is in {0}, which unstrand does not read; the file is only an anchor")]
pub struct AnchorOnly(String);

/// Fails if the file only marks that OpenClaw keeps this store in a database server.
pub fn refuse_anchor(connection: &Connection) -> Result<()> {
    if !has_table(connection, "openclaw_engine_anchor")? {
        return Ok(());
    }
    let sql = "SELECT substr(engine, 1, 40) FROM openclaw_engine_anchor";
    let engine: Option<String> = connection.query_row(sql, [], |row| row.get(0)).optional()?;
    let server = match engine.as_deref() {
        Some("sqlite") => return Ok(()),
        Some(other) if !other.to_lowercase().starts_with("postgres") => other,
        _ => "PostgreSQL",
    };
    Err(AnchorOnly(server.into()).into())
}
