//! The Inbox view: what each session has not received yet, how often that was tried, and how long
//! is left.

use ratatui::layout::Rect;

use super::canvas::{Canvas, styled};
use super::table::{Column, ListTable, column};
use super::{placeholder, tree};
use crate::model::inbox::{self, Inbox};
use crate::model::{Id, Report, Verdict};
use crate::present::facts::{Facts, Phrase, Tone};
use crate::present::words::{self, countdown, excerpt, number, ticking};
use crate::present::{activity, cells};
use crate::support::clock::Millis;
use crate::support::text::count;
use crate::tui::action::KeyAction;
use crate::tui::model::Screen;
use crate::tui::model::source_state::{ListItem, ListLine};

const COLUMNS: [Column; 8] = [
    column("TO, FROM", 19).growing(),
    column("KIND", 11),
    column("STATE", 11),
    column("AGE", 4).right(),
    column("TRIES", 5).right(),
    column("NEXT TRY", 9),
    column("DEADLINE", 9),
    column("LAST ERROR", 30).growing().shown_from(110),
];
/// One session can have thousands of runs, and no pane is higher than this.
const MAX_LISTED: usize = 200;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    let table = ListTable::new(area, COLUMNS);
    table.draw(canvas, &screen.lists.inbox, |canvas, area, line| {
        match (line.item, &screen.lists.sources[line.source].outline) {
            (ListItem::Inbox(number), Some(outline)) => {
                let (session, inbox) = &outline.inboxes[number];
                let name = theme.span(Tone::Strong.of(owner(&outline.report, session)));
                canvas.put(table.cell(area, 0), vec![theme.muted_text("▾ "), name]);
                let stored = match inbox.items.len() {
                    0 => "nothing stored".into(),
                    stored => format!("{stored} stored"),
                };
                let memory = memory(screen, line.source, session, inbox);
                let state = theme.join([Tone::Quiet.of(stored), memory], "  ");
                canvas.put(table.onward(area, 1), state);
            }
            (ListItem::InboxEntry(inbox, item), Some(outline)) => {
                let item = &outline.inboxes[inbox].1.items[item];
                let now = screen.row_time_of(&outline.report);
                let mut cells = item_cells(&outline.report, item, now).map(|cell| theme.line(cell));
                let rail = if line.rails == 0 { "╰ " } else { "├ " };
                cells[0].spans.insert(0, styled(rail, theme.border));
                tree::mark(canvas, screen, area, line);
                table.put(canvas, area, cells);
            }
            _ => tree::heading(canvas, screen, area, line),
        }
    });
    if screen.lists.inbox.lines.is_empty() {
        let what = "The store holds no undelivered result, and no run is open.";
        placeholder::empty_list(canvas, screen, area, what);
    }
}

fn item_cells(report: &Report, item: &inbox::Item, now: Millis) -> [Phrase; 8] {
    let row = item.from.as_ref().and_then(|from| report.index_of(from));
    let row = row.map(|row| &report.rows[row]);
    let verdict = row.map_or(Verdict::Ok, |row| row.verdict);
    let sender = match (row, &item.from) {
        (Some(row), _) => words::name(&row.run),
        (None, Some(id)) => excerpt(id, 40),
        (None, None) => "a message".into(),
    };
    let tone = match verdict {
        Verdict::Ok => Tone::Waiting,
        _ => verdict.into(),
    };
    // The error field also holds notes: of a hand-off, and of a delivery that was never tried.
    let is_handed_off =
        item.kind == inbox::ItemKind::Completion && row.is_some_and(|row| row.run.is_handed_off());
    let has_failed = !is_handed_off && (verdict != Verdict::Ok || item.attempts > 0);
    let error = item.last_error.as_deref().filter(|_| has_failed);
    [
        Tone::from(verdict).of(sender),
        item.kind.word().into(),
        tone.of(&item.state),
        Tone::Quiet.of(ticking(now - item.since)),
        number(item.attempts as usize, Tone::Warning),
        countdown(item.next_attempt_at, now),
        countdown(item.deadline_at, now),
        Tone::Quiet.of(excerpt(error.unwrap_or_default(), 200)),
    ]
}

/// Names a session by its title. The session of a sub-agent is named after its run.
fn owner(report: &Report, session: &str) -> String {
    let child = report.spawned_by(session).first();
    let parent = child.and_then(|&child| report.parent_run(child));
    match parent.or_else(|| report.find(session)) {
        Some(run) => words::name(run),
        None => words::session(session),
    }
}

/// What the gateway holds only in memory is unknown until it is fetched, and never shown as empty.
fn memory(screen: &Screen, source: usize, session: &Id, inbox: &Inbox) -> Phrase {
    match screen.lists.sources[source].memory.get(session) {
        _ if !inbox.memory_unknown || !screen.accepts_calls(source) => Phrase::default(),
        Some((at, Ok(Some(events)))) => {
            let age = ticking(screen.now - at);
            Tone::Active.of(format!("{} in the gateway {age} ago", events.len()))
        }
        _ => Tone::Quiet.of("gateway not asked"),
    }
}

/// What a session waits for.
pub fn facts(screen: &Screen, line: ListLine) -> Facts {
    let source_state = &screen.lists.sources[line.source];
    let (Some(outline), Some(session)) = (&source_state.outline, source_state.session(line.item))
    else {
        return Facts::default();
    };
    let report = &*outline.report;
    let now = screen.time_of(report);
    let mut facts = Facts::titled([Tone::Strong.of(excerpt(session, 120))]);
    if let Some(state) = report.context().sessions.get(session) {
        let turn = match (state.wedged, state.running) {
            (true, _) => Tone::Bad.of("its runtime has given up restarting it"),
            (_, true) => Tone::Active.of("a turn is running"),
            _ => "no turn is running".into(),
        };
        let active = state.active_at.map(|at| ticking(now - at));
        let active = active.map(|age| Tone::Quiet.of(format!("last active {age} ago")));
        facts.line("Session", [turn].into_iter().chain(active));
    }
    if let Some((outline, node)) = screen.lists.node(&line) {
        facts.each("Usage", activity::usage(outline.total_of(node)));
    }
    let inbox = outline.inbox(session).map(|at| &outline.inboxes[at].1);
    if inbox.is_some_and(|inbox| inbox.memory_unknown) {
        add_memory(&mut facts, screen, line.source, session);
    }
    let items = inbox.map_or(&[][..], |inbox| &inbox.items);
    if items.is_empty() {
        facts.text("Inbox", Tone::Quiet.of("nothing in the store"));
    }
    for item in items.iter().take(MAX_LISTED) {
        let [sender, kind, state, .., error] = item_cells(report, item, now);
        facts.line("Inbox", [sender, kind, state, error]);
    }
    let open = report
        .spawned_by(session)
        .iter()
        .filter(|&&row| !report.rows[row].settled && !report.is_owed(row));
    for &row in open.take(MAX_LISTED) {
        let name = Tone::from(report.rows[row].verdict).of(words::name(report.run(row)));
        facts.line(
            "Open runs",
            [name, cells::execution(report.run(row)).into()],
        );
    }
    facts
}

fn add_memory(facts: &mut Facts, screen: &Screen, source: usize, session: &Id) {
    match screen.lists.sources[source].memory.get(session) {
        Some((at, Ok(Some(events)))) => {
            let age = ticking(screen.now - at);
            let text = format!("{}, {age} ago", count(events.len(), "event"));
            facts.text("Gateway", Tone::Active.of(text));
            events.iter().for_each(|event| facts.quote(event));
        }
        Some((_, Ok(None))) => facts.text("Gateway", "has no call that lists its memory"),
        Some((_, Err(why))) => {
            let text = format!("could not be asked: {why}");
            facts.text("Gateway", Tone::Warning.of(text));
        }
        None if screen.read_only || !screen.accepts_calls(source) => {}
        None => {
            let key = screen.keymap.key_of(KeyAction::FetchMemory);
            let hint = key.map(|key| format!("may hold more in its memory; {key} asks it"));
            facts.each("Gateway", hint);
        }
    }
}
