//! Records when each source was watched, and finds the gaps between those periods.

use anyhow::Result;
use rusqlite::Connection;

use crate::support::clock::{self, Millis, SECOND};

/// A running watcher extends its period this often.
pub const EXTEND_EVERY: Millis = 30 * SECOND;
/// A watcher that has been silent for longer was killed or suspended.
const LONGEST_SILENCE: Millis = EXTEND_EVERY + 15 * SECOND;
const SHORTEST_GAP: Millis = SECOND;

/// A period in which this process could read a source.
#[derive(Clone)]
pub struct WatchPeriod {
    watcher: String,
    began_at: Millis,
    ended_at: Millis,
}

impl WatchPeriod {
    pub fn begin() -> Self {
        let now = clock::now();
        Self {
            watcher: uuid::Uuid::new_v4().to_string(),
            began_at: now,
            ended_at: now,
        }
    }

    /// The period up to now. After a suspend, a step of the clock or a long failure to record,
    /// that is a new period.
    pub fn extended(&self) -> Self {
        let now = clock::now();
        if !(0..=LONGEST_SILENCE).contains(&(now - self.ended_at)) {
            return Self::begin();
        }
        Self {
            ended_at: now,
            ..self.clone()
        }
    }

    pub fn save(&self, connection: &Connection, source: i64, is_running: bool) -> Result<()> {
        connection.execute(
            "INSERT INTO watches (watcher, source, began_at, ended_at, is_running) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET ended_at = ?4, is_running = ?5",
            (&self.watcher, source, self.began_at, self.ended_at, is_running),
        )?;
        Ok(())
    }
}

/// The start and the end of each time between `from` and `until` when nobody watched the source.
pub fn gaps(
    connection: &Connection,
    source: i64,
    from: Millis,
    until: Millis,
) -> Result<Vec<(Millis, Millis)>> {
    let mut query = connection.prepare_cached(
        "SELECT began_at, ended_at, is_running FROM watches
         WHERE source = ? AND ended_at >= ? AND began_at <= ? ORDER BY began_at",
    )?;
    let mut periods = query.query((source, from - LONGEST_SILENCE, until))?;
    let now = clock::now();
    let mut gaps = Vec::new();
    let mut covered_until = from;
    while let Some(period) = periods.next()? {
        let began_at: Millis = period.get("began_at")?;
        let mut ended_at: Millis = period.get("ended_at")?;
        if period.get("is_running")? && now - ended_at <= LONGEST_SILENCE {
            ended_at = now;
        }
        gaps.push((covered_until, began_at));
        covered_until = covered_until.max(ended_at);
    }
    gaps.push((covered_until, until));
    gaps.retain(|(start, end)| end - start >= SHORTEST_GAP);
    Ok(gaps)
}
