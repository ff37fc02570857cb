//! What a database's tables and columns say about the release that wrote it.

use anyhow::{Result, ensure};
use rusqlite::Connection;
use rusqlite::types::FromSql;

use super::columns::ensure_known_columns;
use crate::model::Context;
use crate::runtimes::openclaw::release::{self, Feature, Release};
use crate::runtimes::openclaw::state_db::refuse_anchor;
use crate::storage::sqlite::columns;

const REQUIRED_COLUMNS: [&str; 5] = [
    "run_id",
    "child_session_key",
    "requester_session_key",
    "created_at",
    "payload_json",
];

pub struct StoreSchema {
    /// Up to 2026.7.35, a row has typed columns, which override its record.
    pub has_typed_columns: bool,
    pub has_controller: bool,
    /// Whether we know which rows this release skips when it loads them.
    pub can_predict_skipped_rows: bool,
    pub release: Release,
    pub context: Context,
}

/// Reads one value from a table that some releases lack.
fn optional<T: FromSql>(connection: &Connection, sql: &str) -> Option<T> {
    connection
        .prepare_cached(sql)
        .ok()?
        .query_row([], |row| row.get(0))
        .ok()
}

pub fn probe(connection: &Connection) -> Result<StoreSchema> {
    refuse_anchor(connection)?;
    let present = columns(connection, "subagent_runs")?;
    let has = |name: &str| present.iter().any(|column| column == name);
    ensure!(
        !present.is_empty(),
        "it is empty or not an OpenClaw store: it has no subagent_runs table"
    );
    let missing: Vec<&str> = REQUIRED_COLUMNS
        .into_iter()
        .filter(|name| !has(name))
        .collect();
    ensure!(
        missing.is_empty(),
        "its schema is unknown: subagent_runs lacks {}",
        missing.join(", ")
    );

    let content_version = "SELECT CAST(value_json AS INTEGER) FROM config_machine_state WHERE state_key = 'state.schema.contentVersion'";
    let meta_version = "SELECT schema_version FROM schema_meta WHERE meta_key = 'primary'";
    let versions = ["PRAGMA user_version", content_version, meta_version]
        .map(|sql| optional::<i64>(connection, sql));
    let version = versions.into_iter().flatten().max().unwrap_or(0);
    let has_typed_columns = [
        "started_at",
        "ended_at",
        "outcome_json",
        "cleanup_completed_at",
        "pause_reason",
        "ended_reason",
    ]
    .into_iter()
    .all(has);
    let table_row = if version >= release::V2026_9_6.schema || has("requester_store_path") {
        Release::for_schema(version.max(release::V2026_9_6.schema))
    } else if has_typed_columns {
        release::V2026_6_1
    } else {
        release::V2026_8_2
    };
    let mut context = table_row.context();
    let is_known = release::is_known_schema(version);
    if !is_known {
        context.warnings.push(format!(
            "its schema ({version}) is newer than this unstrand knows, so it is read as that of {}",
            table_row.last
        ));
    }
    let is_proven = is_known && table_row.is_proven();
    if !is_proven {
        let untested = <&str>::from(Feature::UntestedEdits);
        context.features.insert(untested.into());
    }
    let last_boot = "SELECT max(started_at_ms) FROM gateway_boot_lifecycle WHERE outcome IS NOT 'startup_failed'";
    context.native.openclaw.booted_at = optional(connection, last_boot)
        .filter(|at| (0..crate::support::clock::END_OF_TIME).contains(at));
    // After an upgrade, `primary` goes on naming the release that created the store.
    let release = "SELECT substr(app_version, 1, 40) FROM schema_meta
        WHERE meta_key IN ('startup-migrations', 'primary') ORDER BY meta_key DESC";
    Ok(StoreSchema {
        has_typed_columns,
        has_controller: has("controller_session_key"),
        can_predict_skipped_rows: !has_typed_columns && is_proven,
        release: table_row,
        context: Context {
            release: optional::<String>(connection, release)
                .and_then(|text| Some(text.lines().next()?.into())),
            edits_refused: edit_refusal(connection, is_proven),
            ..context
        },
    })
}

/// Why the store is never edited, even with `--allow-untested`.
fn edit_refusal(connection: &Connection, is_proven: bool) -> Option<String> {
    let supervision = "SELECT 1 FROM config_machine_state WHERE state_key = 'gateway.supervision'";
    if optional::<i64>(connection, supervision).is_some() {
        return Some("an external supervisor owns this store, so it is never edited".into());
    }
    if !is_proven && let Err(error) = ensure_known_columns(connection) {
        return Some(format!("{error:#}, so this store is never edited"));
    }
    None
}
