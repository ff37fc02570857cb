//! Checks that the columns which an edit writes are as we know them.
//!
//! A release whose edits are untested has a frozen ledger, so only `subagent_runs` is written.

use anyhow::{Result, ensure};
use rusqlite::Connection;

/// Each column with its type. An edit writes the record, and the undo of a delete writes them all.
const KNOWN_COLUMNS: [(&str, &str); 8] = [
    ("run_id", "TEXT"),
    ("child_session_key", "TEXT"),
    ("controller_session_key", "TEXT"),
    ("controller_store_path", "TEXT"),
    ("requester_session_key", "TEXT"),
    ("requester_store_path", "TEXT"),
    ("created_at", "INTEGER"),
    ("payload_json", "TEXT"),
];

/// An unknown column of the ordinary kind is fine, because an edit keeps its value.
pub fn ensure_known_columns(connection: &Connection) -> Result<()> {
    let sql =
        "SELECT name, upper(type), pk > 0, hidden > 0 FROM pragma_table_xinfo('subagent_runs')";
    let mut query = connection.prepare_cached(sql)?;
    for column in query.query_map([], |row| row.try_into())? {
        let (name, declared_type, is_key, is_computed): (String, String, bool, bool) = column?;
        ensure!(!is_computed, "subagent_runs.{name} is a computed column");
        ensure!(
            is_key == (name == "run_id"),
            "the key of subagent_runs is not run_id alone"
        );
        if let Some((_, known_type)) = KNOWN_COLUMNS.iter().find(|(known, _)| *known == name) {
            ensure!(
                declared_type == *known_type,
                "subagent_runs.{name} has the type {declared_type:?}, and not {known_type}"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_ordinary_column_passes_and_a_changed_one_is_named() {
        let check = |columns: &str| {
            let database = Connection::open_in_memory().unwrap();
            let sql = format!("CREATE TABLE subagent_runs ({columns})");
            database.execute_batch(&sql).unwrap();
            ensure_known_columns(&database).map_err(|error| error.to_string())
        };
        let key = "run_id TEXT PRIMARY KEY";
        check(&format!("{key}, payload_json text, novel BLOB NOT NULL")).unwrap();
        for (columns, cause) in [
            (
                format!("{key}, payload_json BLOB"),
                "payload_json has the type",
            ),
            (
                format!("{key}, payload_json TEXT AS ('')"),
                "payload_json is a computed",
            ),
            ("run_id TEXT, payload_json TEXT".into(), "the key"),
            (
                "run_id TEXT, owner TEXT, PRIMARY KEY (run_id, owner)".into(),
                "the key",
            ),
        ] {
            assert!(check(&columns).unwrap_err().contains(cause), "{columns}");
        }
    }
}
