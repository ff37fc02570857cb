//! Works out how far an entry got before its process was cut off. It repeats nothing.

use anyhow::Result;

use super::journal::{Journal, Page};
use super::{Repairer, editing, live, undo};
use crate::model::Report;
use crate::model::plan::{Effect, Route};
use crate::monitor;
use crate::source::Source;
use crate::source::entry::{EntryKind, Status};
use crate::source::rows::Side;
use crate::support::clock::{self, Millis};

/// Every page, oldest first. The caller holds the journal's lock.
pub fn all(repairer: &Repairer, source: &dyn Source, journal: &Journal) -> Result<Vec<Page>> {
    let mut pages = journal.pages()?;
    if !pages.iter().any(Page::is_open) {
        return Ok(pages);
    }
    // Without the store there is no telling, and the entry stays open.
    let Ok(report) = monitor::read(source, repairer.clock) else {
        return Ok(pages);
    };
    for page in pages.iter_mut().filter(|page| page.is_open()) {
        settle(repairer, source, page, &report)?;
        if page.entry.kind == EntryKind::Undo
            && page
                .entry
                .results
                .iter()
                .any(|result| result.status == Status::Done)
        {
            undo::mark_undone(journal, &page.entry)?;
        }
        journal.save(page)?;
    }
    journal.pages()
}

fn settle(
    repairer: &Repairer,
    source: &dyn Source,
    page: &mut Page,
    report: &Report,
) -> Result<()> {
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
    for (result, effect) in entry.results.iter_mut().zip(effects) {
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
            live::review(source, result, report);
        }
        (result.status, result.seen) = (status, format!("was cut off; {what}"));
    }
    Ok(())
}

fn unseen(effect: Option<&Effect>) -> String {
    match effect {
        Some(effect) => format!("it is not seen that {}", effect.describe()),
        None => "its effect is not seen".into(),
    }
}
