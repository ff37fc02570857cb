//! Copies remedies from the journal, and finds the remedy that resolved each incident.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, named_params};
use serde::{Deserialize, Serialize};

use super::database::{truncate, variant};
use crate::model::plan::Action;
use crate::source::entry::{Entry, EntryKind, Status};
use crate::support::clock::{MINUTE, Millis};

const MAX_REASON_BYTES: usize = 1024;
/// A remedy that is still unfinished after this long was cut off, and is no longer waited for.
const LONGEST_REMEDY: Millis = 10 * MINUTE;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedRemedy {
    /// The remedy's id in the journal.
    pub entry: String,
    pub action: Action,
    pub who: String,
    pub reason: Option<String>,
    pub status: Status,
    pub is_undone: bool,
}

impl RecordedRemedy {
    pub(super) fn from_row(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        Ok(Self {
            entry: row.get("entry")?,
            action: variant(row, "action")?,
            who: row.get("who")?,
            reason: row.get("reason")?,
            status: variant(row, "status")?,
            is_undone: row.get("is_undone")?,
        })
    }
}

pub fn save(connection: &Connection, source: i64, entry: &Entry) -> Result<()> {
    if entry.kind == EntryKind::Undo {
        let sql = "UPDATE remedies SET is_undone = 1 WHERE source = ? AND entry = ?";
        if entry.succeeded() {
            connection.execute(sql, (source, &entry.undoes))?;
        }
        return Ok(());
    }
    let mut upsert = connection.prepare_cached(
        "INSERT INTO remedies (source, run, entry, at, action, who, reason, status, is_undone)
         VALUES (:source, :run, :entry, :at, :action, :who, :reason, :status, :is_undone)
         ON CONFLICT DO UPDATE SET action = :action, status = :status, is_undone = :is_undone
         WHERE action != :action OR status != :status OR is_undone != :is_undone",
    )?;
    // A run's own result is saved last, and so replaces the side effect of another result.
    let tried = || {
        entry
            .results
            .iter()
            .filter(|result| result.status != Status::Refused)
    };
    let touched =
        tried().flat_map(|result| result.touches.iter().map(move |touch| (&touch.id, result)));
    let targets = tried().map(|result| (&result.intent.id, result));
    let reason = entry.by.reason.as_deref();
    for (run, result) in touched.chain(targets) {
        upsert.execute(named_params! {
            ":source": source,
            ":run": run.as_str(),
            ":entry": entry.id,
            ":at": entry.at,
            ":action": result.intent.action.word(),
            ":who": entry.by.who,
            ":reason": reason.map(|reason| truncate(reason, MAX_REASON_BYTES)),
            ":status": result.status.word(),
            ":is_undone": entry.undone_by.is_some(),
        })?;
    }
    Ok(())
}

/// The opening time of the oldest incident whose remedy must still be searched for in the journal.
pub fn journal_needed_from(connection: &Connection, source: i64) -> Result<Option<Millis>> {
    let sql = "SELECT min(opened_at) FROM incidents INDEXED BY incidents_for_journal
               WHERE source = ? AND needs_journal";
    Ok(connection.query_row(sql, [source], |row| row.get(0))?)
}

/// Links resolved incidents to the remedies that have been saved. `complete_at` is the time until
/// which the whole journal has been saved. Only a link that was made with that knowledge is final.
pub fn link_to_incidents(
    connection: &Connection,
    source: i64,
    complete_at: Option<Millis>,
) -> Result<()> {
    if complete_at.is_some() {
        // An incident that has opened again only needed the journal for the undo of its remedy.
        let sql = "UPDATE incidents SET needs_journal = 0
                   WHERE source = ? AND needs_journal AND resolved_at IS NULL";
        connection.execute(sql, [source])?;
    }
    let mut query = connection.prepare(
        "SELECT id, noticed_at FROM incidents INDEXED BY incidents_for_journal
         WHERE source = ? AND needs_journal AND resolved_at IS NOT NULL",
    )?;
    let incidents =
        query.query_map([source], |row| Ok((row.get("id")?, row.get("noticed_at")?)))?;
    let incidents: Vec<(i64, Millis)> = incidents.collect::<Result<_, _>>()?;
    // The first remedy after the finding was last seen is the one that resolved the incident. If
    // there is none, the latest earlier remedy did, and its effect took some time.
    let mut find = connection.prepare(
        "SELECT entry, at, status FROM remedies JOIN incidents USING (source, run)
         WHERE id = ? AND at BETWEEN opened_at AND noticed_at
           AND status IN ('done', 'started') AND NOT is_undone
         ORDER BY at < last_seen_at, abs(at - last_seen_at) LIMIT 1",
    )?;
    let mut link = connection.prepare(
        "UPDATE incidents SET remedy_entry = :entry, needs_journal = NOT :is_final,
             resolved_at = CASE WHEN was_unwatched AND :at >= last_seen_at THEN :at ELSE resolved_at END
         WHERE id = :id",
    )?;
    for (id, noticed_at) in incidents {
        let found = find.query_row([id], |row| {
            Ok((row.get("entry")?, row.get("at")?, variant(row, "status")?))
        });
        let remedy: Option<(String, Millis, Status)> = found.optional()?;
        let is_final = complete_at.is_some_and(|complete_at| match &remedy {
            Some((_, at, Status::Started)) => complete_at - at > LONGEST_REMEDY,
            _ => complete_at >= noticed_at,
        });
        link.execute(named_params! {
            ":id": id,
            ":entry": remedy.as_ref().map(|(entry, ..)| entry),
            ":at": remedy.as_ref().map(|(_, at, _)| at),
            ":is_final": is_final,
        })?;
    }
    Ok(())
}
