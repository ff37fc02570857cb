//! Keeps the history within its limits of age and size. The oldest records go first.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use super::settings::HistorySettings;
use crate::storage::own_database::PAGE_BYTES;
use crate::support::clock::{DAY, HOUR, Millis};

/// Pruning leaves this share of the size limit free for the next writes.
const FREE_PERCENT: i64 = 20;
/// The recorded time is deleted in this many steps, until enough is free.
const STEPS: i64 = 20;
/// If more time than this has passed since the last pruning, the clock may be wrong.
const SHORTEST_JUMP: Millis = HOUR;
/// A jump of the clock is believed once nobody has corrected the clock for this long.
const JUMP_BELIEVED_AFTER: Millis = DAY;

pub fn prune(connection: &Connection, settings: &HistorySettings, now: Millis) -> Result<()> {
    let believed_now = believed_time(connection, now)?;
    delete_before(connection, believed_now - settings.max_age.0)?;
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
    let oldest = oldest.unwrap_or(believed_now);
    let cutoffs = (1..=STEPS).map(|step| oldest + (believed_now - oldest) * step / STEPS);
    for cutoff in cutoffs.chain([now]) {
        delete_before(connection, cutoff + 1)?;
        if used_bytes(connection)? <= target_bytes {
            break;
        }
    }
    Ok(())
}

/// The time against which a record's age is measured. After a jump forward, that stays the reading
/// before the jump, so that a wrong clock deletes nothing.
fn believed_time(connection: &Connection, now: Millis) -> Result<Millis> {
    let stored = connection.query_row("SELECT * FROM clock", [], |row| {
        let from: Option<Millis> = row.get("jumped_from")?;
        let to: Option<Millis> = row.get("jumped_to")?;
        Ok((row.get("read_at")?, from.zip(to)))
    });
    let (read_at, earlier_jump) = stored.optional()?.unwrap_or((now, None));
    let (from, to) = earlier_jump
        .filter(|&(_, to)| (now - to).abs() < JUMP_BELIEVED_AFTER)
        .or((now - read_at > SHORTEST_JUMP).then_some((read_at, now)))
        .unzip();
    connection.execute(
        "REPLACE INTO clock (rowid, read_at, jumped_from, jumped_to) VALUES (1, ?, ?, ?)",
        (now, from, to),
    )?;
    Ok(from.unwrap_or(now).min(now))
}

/// Open incidents stay. The deleted period becomes a gap, and so is not mistaken for a period
/// without incidents.
fn delete_before(connection: &Connection, cutoff: Millis) -> Result<()> {
    for sql in [
        "DELETE FROM incidents WHERE resolved_at < ?1",
        "DELETE FROM runs WHERE updated_at < ?1",
        "DELETE FROM crashes WHERE at < ?1",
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
