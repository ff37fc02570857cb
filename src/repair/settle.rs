//! Works out how far an entry got before its process was cut off. It repeats nothing.

use anyhow::Result;

use super::journal::{Journal, Page};
use super::{Repairer, editing, live, undo};
use crate::model::Report;
use crate::model::plan::{Effect, Route};
use crate::monitor;
use crate::source::entry::{Entry, EntryKind, Status};
use crate::source::rows::Side;
use crate::source::{Evidence, Operator};
use crate::support::clock::{self, Millis};

/// Every page, oldest first. It saves what it settles. The caller holds the journal's lock.
pub fn and_save(
    repairer: &Repairer,
    source: &dyn Operator,
    journal: &Journal,
) -> Result<Vec<Page>> {
    let mut pages = journal.pages()?;
    let Some(report) = report_if_needed(repairer, source, &pages) else {
        return Ok(pages);
    };
    for page in pages.iter_mut().filter(|page| page.is_open()) {
        for index in settle(repairer, source, page, &report)? {
            live::record_calls(source, &mut page.entry.results[index], &report);
        }
        if is_finished_undo(&page.entry) {
            undo::mark_undone(journal, &page.entry)?;
        }
        journal.save(page)?;
    }
    journal.pages()
}

/// Settles the pages in memory only.
pub fn in_memory(repairer: &Repairer, source: &dyn Evidence, pages: &mut [Page]) -> Result<()> {
    let Some(report) = report_if_needed(repairer, source, pages) else {
        return Ok(());
    };
    let mut undos = Vec::new();
    for page in pages.iter_mut().filter(|page| page.is_open()) {
        settle(repairer, source, page, &report)?;
        if is_finished_undo(&page.entry) {
            undos.push((page.entry.id.clone(), page.entry.undoes.clone()));
        }
    }
    for (undo_id, target) in undos {
        let is_target = |page: &&mut Page| Some(&page.entry.id) == target.as_ref();
        if let Some(page) = pages.iter_mut().find(is_target) {
            undo::set_undone(&mut page.entry, &undo_id);
        }
    }
    Ok(())
}

/// If the store cannot be read, the entries stay open.
fn report_if_needed(repairer: &Repairer, source: &dyn Evidence, pages: &[Page]) -> Option<Report> {
    if !pages.iter().any(Page::is_open) {
        return None;
    }
    monitor::read(source, repairer.clock).ok()
}

fn is_finished_undo(entry: &Entry) -> bool {
    let mut results = entry.results.iter();
    entry.kind == EntryKind::Undo && results.any(|result| result.status == Status::Done)
}

/// Returns the positions of the calls that it found done.
fn settle(
    repairer: &Repairer,
    source: &dyn Evidence,
    page: &mut Page,
    report: &Report,
) -> Result<Vec<usize>> {
    let mut done_calls = Vec::new();
    let Page {
        entry,
        effects,
        changes,
    } = page;
    let side = (!changes.is_empty())
        .then(|| source.compare(changes))
        .transpose()?;
    let last_step = entry.log.last().map_or(entry.at, |logged| logged.at);
    let may_yet_come = report.context().gateway.is_up()
        && clock::now() < last_step + repairer.patience.as_millis() as Millis;
    for (index, (result, effect)) in entry.results.iter_mut().zip(effects).enumerate() {
        let seen = || live::look(source, effect.as_ref()?, report, entry.at);
        let (status, what) = match (result.status, result.route, side) {
            (Status::Planned, ..) => (
                Status::Refused,
                "it had not begun, so nothing was changed".into(),
            ),
            (Status::Started, Some(Route::Edit), Some(Side::After))
                if entry.kind == EntryKind::Undo =>
            {
                (Status::Done, undo::RESTORED.into())
            }
            (Status::Started, Some(Route::Edit), Some(Side::After)) => {
                let untold = editing::note_untold(result, report, last_step);
                (
                    Status::Done,
                    untold.unwrap_or("its rows were written".into()),
                )
            }
            (Status::Started, Some(Route::Edit), Some(Side::Before) | None) => (
                Status::Refused,
                "its rows were not written, so nothing was changed".into(),
            ),
            (Status::Started, route, _) => match seen() {
                Some(seen) => (Status::Done, seen),
                None if may_yet_come && route == Some(Route::Rpc) => continue,
                None => (Status::Failed, unseen(effect.as_ref())),
            },
            _ => continue,
        };
        if status == Status::Done && result.route != Some(Route::Edit) {
            let mismatch = live::result_mismatch(source, result, report, &|_| None);
            result.warnings.extend(mismatch);
            done_calls.push(index);
        }
        (result.status, result.seen) = (status, format!("was cut off; {what}"));
    }
    Ok(done_calls)
}

fn unseen(effect: Option<&Effect>) -> String {
    match effect {
        Some(effect) => format!("it is not seen that {}", effect.describe()),
        None => "its effect is not seen".into(),
    }
}
