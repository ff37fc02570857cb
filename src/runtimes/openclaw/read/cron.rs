//! The runs of scheduled jobs, which every release records in its task table.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;
use rusqlite::Connection;

use crate::model::native::openclaw::EndedCronRun;
use crate::model::{Id, Run};
use crate::runtimes::openclaw::relations::is_cron_session;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::storage::decode::column::{flag, text, time};
use crate::storage::sqlite::columns;

/// How the cron runs ended whose children still owe a result.
pub fn ended_parents(
    connection: &Connection,
    runs: &[Arc<Run>],
) -> Result<BTreeMap<Id, EndedCronRun>> {
    let owing = runs
        .iter()
        .filter(|run| run.has_undelivered_result() && is_cron_session(&run.requester));
    let wanted: HashSet<&str> = owing.map(|run| &*run.requester).collect();
    let mut ended = BTreeMap::new();
    if wanted.is_empty() {
        return Ok(ended);
    }
    let present = columns(connection, "task_runs")?;
    if present.is_empty() {
        return Ok(ended);
    }
    let was_not_sent = if present.iter().any(|column| column == "detail_json") {
        "iif(json_valid(detail_json), detail_json ->> 'deliveryStatus' = 'not-delivered', 0)"
    } else {
        "0"
    };
    let mut query = connection.prepare_cached(&format!(
        "SELECT child_session_key, ended_at, status <> 'succeeded' OR {was_not_sent} AS failed
        FROM task_runs WHERE runtime = 'cron' ORDER BY created_at"
    ))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let session = text(row, "child_session_key");
        if !wanted.contains(&*session) {
            continue;
        }
        // A job can use one session for all its runs. Then its newest run counts.
        match time(row, "ended_at") {
            Some(ended_at) => {
                let failed = flag(row, "failed");
                ended.insert(session.into(), EndedCronRun { ended_at, failed })
            }
            None => ended.remove(&*session),
        };
    }
    Ok(ended)
}
