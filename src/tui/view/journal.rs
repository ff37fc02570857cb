//! The Journal view: who did what, when, why, and what was seen.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::placeholder;
use super::table::{Column, ListTable, column};
use crate::present::facts::{Facts, Phrase, Tone};
use crate::present::journal_facts;
use crate::present::words::{excerpt, tail};
use crate::source::entry::Entry;
use crate::support::clock::date_time;
use crate::tui::model::Screen;

const COLUMNS: [Column; 6] = [
    column("WHEN", 19),
    column("WHAT", 24).growing(),
    column("STATUS", 9),
    column("WHO", 18),
    column("SOURCE", 20).shown_from(140),
    column("RESULT", 28).growing().shown_from(106),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let journal = &screen.journal;
    let table = ListTable::new(area, COLUMNS);
    table.draw(canvas, &journal.list, |canvas, area, (source, entry)| {
        let source = &screen.lists.sources[*source].name;
        table.put_phrases(canvas, area, cells(entry, source));
    });
    if journal.list.lines.is_empty() {
        let what = if journal.loading.is_empty() && journal.errors.is_empty() {
            "Nothing has been done here yet."
        } else {
            "The journal has not been read."
        };
        placeholder::empty_list(canvas, screen, area, what);
    }
}

fn cells(entry: &Entry, source: &str) -> [Phrase; 6] {
    let failure = entry
        .results
        .iter()
        .find(|result| !result.status.is_success());
    let worst = failure.or(entry.results.first());
    let status = match entry.undone_by {
        Some(_) => Some(Tone::Quiet.of("← undone")),
        None => worst.map(|result| journal_facts::status(result.status)),
    };
    [
        Tone::Quiet.of(date_time(entry.at)),
        journal_facts::summary(entry).into(),
        status.unwrap_or_default(),
        entry.by.who.as_str().into(),
        Tone::Quiet.of(tail(source, 20)),
        Tone::Quiet.of(excerpt(worst.map_or("", |result| &result.seen), 200)),
    ]
}

/// The selected entry, after the journals that could not be read.
pub fn facts(screen: &Screen) -> Facts {
    let sources = &screen.lists.sources;
    let mut facts = Facts::default();
    for (source, why) in &screen.journal.errors {
        let name = &sources[*source].name;
        facts.text("Unread", Tone::Bad.of(format!("{name}: {why}")));
    }
    if let Some((source, entry)) = screen.journal.list.selected() {
        let own = journal_facts::entry(entry, &sources[*source].name);
        facts.title = own.title;
        facts.list.extend(own.list);
        journal_facts::add_steps(&mut facts, entry);
    }
    facts
}
