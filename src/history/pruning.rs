//! Keeps the history within its limits of age and size. The oldest records go first.

use anyhow::Result;
use rusqlite::Connection;

use super::database::PAGE_BYTES;
use super::settings::HistorySettings;
use crate::support::clock::Millis;

/// Pruning leaves this share of the size limit free for the next writes.
const FREE_PERCENT: i64 = 20;
/// The recorded time is deleted in this many steps, until enough is free.
const STEPS: i64 = 20;

pub fn prune(connection: &Connection, settings: &HistorySettings, now: Millis) -> Result<()> {
    delete_before(connection, now - settings.max_age.0)?;
    let target_bytes = settings.max_bytes() / 100 * (100 - FREE_PERCENT);
    if used_bytes(connection)? <= target_bytes {
        return Ok(());
    }
    let oldest: Option<Millis> = connection.query_row(
        "SELECT min(at) FROM (SELECT min(resolved_at) AS at FROM incidents
             UNION SELECT min(updated_at) FROM runs
             UNION SELECT min(ended_at) FROM watches
             UNION SELECT min(at) FROM remedies)",
        [],
        |row| row.get(0),
    )?;
    let oldest = oldest.unwrap_or(now);
    for step in 1..=STEPS {
        delete_before(connection, oldest + (now - oldest) * step / STEPS + 1)?;
        if used_bytes(connection)? <= target_bytes {
            break;
        }
    }
    Ok(())
}

/// Open incidents stay. The deleted period becomes a gap, so that it is not mistaken for a period
/// without incidents.
fn delete_before(connection: &Connection, cutoff: Millis) -> Result<()> {
    for sql in [
        "DELETE FROM incidents WHERE resolved_at < ?1",
        "DELETE FROM runs WHERE updated_at < ?1",
        "DELETE FROM remedies WHERE at < ?1",
        "DELETE FROM watches WHERE ended_at < ?1",
        "UPDATE watches SET began_at = ?1 WHERE began_at < ?1",
    ] {
        connection.prepare_cached(sql)?.execute([cutoff])?;
    }
    Ok(())
}

fn used_bytes(connection: &Connection) -> Result<i64> {
    let pages = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0));
    Ok((pages("page_count")? - pages("freelist_count")?) * PAGE_BYTES)
}
