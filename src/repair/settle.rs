//! Works out how far an entry got before its process was cut off. It repeats no step, and reads
//! only the store.

use anyhow::Result;
use foldhash::HashSet;

use super::journal::{Journal, JournalRecord, JournalWriter, ReadLock};
use super::options::RemedyOptions;
use super::outcome;
use crate::model::plan::{Effect, Route};
use crate::model::{Id, Report};
use crate::monitor;
use crate::source::LocalSource;
use crate::source::entry::{Entry, EntryKind, RunResult, Status};
use crate::source::rows::RowState;
use crate::support::clock::{self, Millis};

pub const ROWS_RESTORED: &str = "its rows are as they were, byte for byte";

/// Reads entries with `read`, and settles them in memory only.
pub fn read_settled(
    source: &LocalSource,
    journal: &Journal,
    options: &RemedyOptions,
    read: fn(&Journal) -> Result<Vec<Entry>>,
) -> Result<Vec<Entry>> {
    let mut entries = read(journal)?;
    if !entries.iter().any(Entry::is_open) {
        return Ok(entries);
    }
    let ReadLock::Held(_lock) = journal.lock_to_read()? else {
        return Ok(entries);
    };
    // If the store cannot be read, the entries stay open.
    let Ok(report) = monitor::read(source, options.clock) else {
        return Ok(entries);
    };
    for position in 0..entries.len() {
        if !entries[position].is_open() {
            continue;
        }
        let Some(mut record) = journal.record(&entries[position].id)? else {
            continue;
        };
        settle(source, &mut record, &report, options)?;
        for earlier in &mut entries[..position] {
            update_earlier(&record.entry, earlier);
        }
        entries[position] = record.entry;
    }
    Ok(entries)
}

/// Settles every open entry, and saves the outcome.
pub fn save_settled(
    source: &LocalSource,
    writer: &mut JournalWriter,
    options: &RemedyOptions,
) -> Result<()> {
    for entry in writer.pending()? {
        if entry.is_open()
            && let Some(mut record) = writer.journal().record(&entry.id)?
        {
            save_one(source, writer, &mut record, options)?;
        }
    }
    Ok(())
}

pub fn save_one(
    source: &LocalSource,
    writer: &mut JournalWriter,
    record: &mut JournalRecord,
    options: &RemedyOptions,
) -> Result<()> {
    let Ok(report) = monitor::read(source, options.clock) else {
        return Ok(());
    };
    for index in settle(source, record, &report, options)? {
        let result = &mut record.entry.results[index];
        outcome::record_calls(source, result, &report, true);
    }
    save_earlier(writer, &record.entry)?;
    tracing::info!(
        entry = record.entry.id,
        "settling an entry that was cut off"
    );
    writer.save(record)
}

/// Saves what `later` means for the entries that it applied, replaced or took back.
pub fn save_earlier(writer: &mut JournalWriter, later: &Entry) -> Result<()> {
    let mut earlier = match &later.undoes {
        Some(id) => Vec::from_iter(writer.journal().record(id)?.map(|record| record.entry)),
        None => writer.pending()?,
    };
    for entry in &mut earlier {
        if entry.id != later.id && entry.order() <= later.order() && update_earlier(later, entry) {
            writer.update(entry)?;
        }
    }
    Ok(())
}

/// Returns whether `earlier` has changed.
fn update_earlier(later: &Entry, earlier: &mut Entry) -> bool {
    let ids_of = |is_chosen: fn(&RunResult) -> bool| -> HashSet<&Id> {
        let chosen = later.results.iter().filter(|result| is_chosen(result));
        chosen.map(|result| &result.intent.id).collect()
    };
    match later.kind {
        EntryKind::Undo => {
            let is_target = later.undoes.as_ref() == Some(&earlier.id);
            let is_undone = is_target
                && later
                    .results
                    .iter()
                    .any(|result| result.status == Status::Done);
            if is_undone {
                earlier.undone_by = Some(later.id.clone());
                close_staged(earlier, &ids_of(|_| true), "withdrawn by", later);
            }
            is_undone
        }
        _ if earlier.staged().next().is_none() => false,
        // An apply that wrote rows has dealt with every intent, also with those that it refused.
        EntryKind::Apply => {
            later.results.iter().any(RunResult::has_written_rows)
                && close_staged(earlier, &ids_of(|_| true), "taken up by", later)
        }
        EntryKind::Remedy => {
            let staged = ids_of(|result| result.status == Status::Staged);
            close_staged(earlier, &staged, "replaced by", later)
        }
    }
}

/// Returns whether any result was closed.
pub fn close_staged(earlier: &mut Entry, ids: &HashSet<&Id>, how: &str, later: &Entry) -> bool {
    let mut has_closed = false;
    for result in &mut earlier.results {
        if result.status == Status::Staged && ids.contains(&result.intent.id) {
            result.status = Status::Closed;
            result.seen = format!("{how} {}", later.id);
            has_closed = true;
        }
    }
    has_closed
}

/// Returns the positions of the calls whose effect it saw.
fn settle(
    source: &LocalSource,
    record: &mut JournalRecord,
    report: &Report,
    options: &RemedyOptions,
) -> Result<Vec<usize>> {
    let side = if record.changes.is_empty() {
        RowState::Before
    } else {
        source.store().compare(&record.changes)?
    };
    let entry = &mut record.entry;
    let last_step_at = entry.log.last().map_or(entry.at, |step| step.at);
    let deadline = last_step_at + options.effect_timeout.as_millis() as Millis;
    let effect_may_come = report.context().gateway.is_up() && clock::now() < deadline;

    let mut finished_calls = Vec::new();
    for (index, (result, effect)) in entry.results.iter_mut().zip(&record.effects).enumerate() {
        if !result.status.is_open() {
            continue;
        }
        let is_edit = result.route == Some(Route::Edit);
        if result.status == Status::Planned {
            result.status = Status::Refused;
            result.seen = "it had not begun, so nothing was changed".into();
        } else if is_edit && side == RowState::Before {
            result.status = Status::Refused;
            result.seen = "its rows were not written, so nothing was changed".into();
        } else if is_edit && side == RowState::After && entry.kind == EntryKind::Undo {
            result.status = Status::Done;
            result.seen = ROWS_RESTORED.into();
        } else if is_edit && side == RowState::After {
            outcome::conclude_edit(result, "its rows were written".into(), report, last_step_at);
        } else if let Some(why) = effect.as_ref().and_then(|effect| effect.failure(report)) {
            result.status = Status::Failed;
            result.seen = why;
        } else if let Some(effect) = effect
            && let Some(seen) = outcome::look_for(source, effect, report, entry.at)
        {
            if is_edit {
                outcome::conclude_edit(result, seen, report, last_step_at);
            } else {
                outcome::conclude_call(source, result, effect, seen, report);
                finished_calls.push(index);
            }
            // Only the call that was cut off could have seen the chat.
            if let Effect::MessageReceived {
                reply_to_chat: true,
                ..
            } = effect
            {
                result.status = Status::Unknown;
                result.seen += ", but it is not known whether its reply reached the chat";
            }
        } else if effect_may_come && result.route == Some(Route::Rpc) {
            continue;
        } else {
            result.status = Status::Failed;
            result.seen = describe_unseen(effect.as_ref());
        }
        result.seen.insert_str(0, "was cut off; ");
    }
    Ok(finished_calls)
}

fn describe_unseen(effect: Option<&Effect>) -> String {
    match effect {
        Some(effect) => format!("it is not seen that {}", effect.describe()),
        None => "its effect is not seen".into(),
    }
}
