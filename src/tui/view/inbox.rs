//! The Inbox view: what each session has not received yet, how often that was tried, and how long
//! is left.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, styled};
use super::table::{Column, ListTable, column};
use super::text_page::TextPage;
use super::words::{self, countdown, excerpt, ticking};
use super::{placeholder, tree};
use crate::model::inbox::{self, Inbox};
use crate::model::{Id, Report, Verdict};
use crate::present::cells;
use crate::support::text::count;
use crate::tui::action::KeyAction;
use crate::tui::model::Screen;
use crate::tui::model::source_state::{ListItem, ListLine, SourceState};
use crate::tui::theme::Theme;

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

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    let table = ListTable::new(area, COLUMNS);
    table.draw(canvas, &screen.lists.inbox, |canvas, area, line| {
        let source_state = &screen.lists.sources[line.source];
        match (line.item, source_state.outline.as_deref()) {
            (ListItem::Inbox(number), Some(outline)) => {
                let (session, inbox) = &outline.inboxes[number];
                let can_ask = screen.accepts_calls(line.source);
                let name = styled(owner(&outline.report, session), Style::new().bold());
                let held = match inbox.items.len() {
                    0 => theme.muted_text("nothing stored"),
                    held => theme.muted_text(format!("{held} stored")),
                };
                canvas.put(table.cell(area, 0), vec![theme.muted_text("▾ "), name]);
                canvas.put(
                    table.onward(area, 1),
                    joined(
                        [
                            held.into(),
                            if can_ask {
                                memory(theme, screen, source_state, session, inbox).into()
                            } else {
                                Line::default()
                            },
                        ],
                        "  ",
                    ),
                );
            }
            (ListItem::InboxEntry(inbox, entry), Some(outline)) => {
                let report = &outline.report;
                let entry = &outline.inboxes[inbox].1.items[entry];
                let now = screen.row_time_of(report);
                let (from, verdict) = sender(report, entry);
                let rail = styled(if line.rails == 0 { "╰ " } else { "├ " }, theme.border);
                tree::mark(canvas, screen, area, line);
                let cells = [
                    vec![rail, styled(from, theme.verdict(verdict))].into(),
                    entry.kind.word().into(),
                    styled(
                        &entry.state,
                        if verdict == Verdict::Ok {
                            theme.waiting
                        } else {
                            theme.verdict(verdict)
                        },
                    )
                    .into(),
                    theme.muted_text(ticking(now - entry.since)).into(),
                    theme.number(entry.attempts as usize, theme.suspect).into(),
                    countdown(theme, entry.next_attempt_at, now).into(),
                    countdown(theme, entry.deadline_at, now).into(),
                    theme
                        .muted_text(excerpt(error_of(entry, verdict).unwrap_or_default(), 200))
                        .into(),
                ];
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

/// Names a session. The session of a sub-agent is named after its run.
fn owner(report: &Report, session: &str) -> String {
    let run = report
        .requested_by(session)
        .first()
        .and_then(|&child| report.rows[child].parent);
    run.map_or_else(
        || words::session(session),
        |run| words::name(report.run(run)),
    )
}

fn sender(report: &Report, entry: &inbox::Item) -> (String, Verdict) {
    match entry
        .from
        .as_ref()
        .map(|from| report.index_of(from).ok_or(from))
    {
        Some(Ok(row)) => (words::name(report.run(row)), report.rows[row].verdict),
        Some(Err(id)) => (excerpt(id, 40), Verdict::Ok),
        None => ("a message".into(), Verdict::Ok),
    }
}

/// What the gateway holds only in memory is unknown until it is fetched. It is never shown as
/// empty.
fn memory(
    theme: &Theme,
    screen: &Screen,
    source_state: &SourceState,
    session: &Id,
    inbox: &Inbox,
) -> Span<'static> {
    match source_state.memory.get(session) {
        _ if !inbox.memory_unknown => Span::raw(""),
        Some((at, Ok(Some(events)))) => styled(
            format!(
                "{} in the gateway {} ago",
                events.len(),
                ticking(screen.now - at)
            ),
            theme.active,
        ),
        _ => theme.muted_text("gateway not asked"),
    }
}

/// Writes what a session waits for, and returns its title.
pub fn describe(text_page: &mut TextPage, screen: &Screen, line: ListLine) -> Line<'static> {
    let theme = text_page.theme;
    let source_state = &screen.lists.sources[line.source];
    let Some((outline, session)) = source_state
        .outline
        .as_deref()
        .zip(source_state.session(line.item))
    else {
        return Line::default();
    };
    let report = &*outline.report;
    let now = screen.time_of(&outline.report);
    let inbox = outline
        .inbox(session)
        .map(|inbox| &outline.inboxes[inbox].1);
    if let Some(facts) = report.context().sessions.get(session) {
        let state = match (facts.wedged, facts.running) {
            (true, _) => styled("OpenClaw has given up restarting it", theme.stranded),
            (_, true) => styled("a turn is running", theme.active),
            _ => Span::raw("no turn is running"),
        };
        let active = facts
            .active_at
            .map(|at| theme.muted_text(format!(", last active {} ago", ticking(now - at))));
        text_page.short_field("Session", [state].into_iter().chain(active));
    }
    if let Some((_, node)) = screen.lists.node(&line)
        && let Some(usage) = words::usage(node.total)
    {
        text_page.field("Usage", &usage, Style::new());
    }
    match source_state.memory.get(session) {
        _ if inbox.is_none_or(|inbox| !inbox.memory_unknown) => {}
        Some((at, Ok(Some(events)))) => {
            text_page.field(
                "Gateway",
                &format!(
                    "{}, {} ago",
                    count(events.len(), "event"),
                    ticking(screen.now - at)
                ),
                theme.active,
            );
            events
                .iter()
                .for_each(|event| text_page.quote(event, Style::new()));
        }
        Some((_, Ok(None))) => text_page.field(
            "Gateway",
            "has no call that lists the messages in its memory",
            Style::new(),
        ),
        Some((_, Err(why))) => text_page.field(
            "Gateway",
            &format!("could not be asked: {why}"),
            theme.suspect,
        ),
        None if screen.read_only || !screen.accepts_calls(line.source) => {}
        None => {
            let hint = theme.hint(screen, KeyAction::FetchMemory, "asks it");
            let text = Span::raw("may hold more messages in its memory  ");
            text_page.short_field("Gateway", [text].into_iter().chain(hint.spans));
        }
    }
    // One session can have thousands of runs, and no pane is higher than this.
    let most = 200;
    let entries = inbox.map_or(&[][..], |inbox| &inbox.items);
    if entries.is_empty() {
        text_page.short_field("Inbox", [theme.muted_text("nothing in the store")]);
    }
    for (number, entry) in entries.iter().take(most).enumerate() {
        let (from, verdict) = sender(report, entry);
        let error = error_of(entry, verdict)
            .map_or_else(String::new, |error| format!(": {}", excerpt(error, 200)));
        let state = theme.muted_text(format!("  {}, {}{error}", entry.kind.word(), entry.state));
        text_page.short_field(
            if number == 0 { "Inbox" } else { "" },
            [styled(from, theme.verdict(verdict)), state],
        );
    }
    let open = report
        .requested_by(session)
        .iter()
        .filter(|&&row| !report.rows[row].settled && !report.is_owed(row));
    for (number, &row) in open.take(most).enumerate() {
        let name = styled(
            words::name(report.run(row)),
            theme.verdict(report.rows[row].verdict),
        );
        let state = theme.muted_text(format!("  {}", cells::execution(report.run(row)).text));
        text_page.short_field(if number == 0 { "Open runs" } else { "" }, [name, state]);
    }
    styled(excerpt(session, 120), Style::new().bold()).into()
}

/// A healthy delivery can hold a note in its error field. It is an error only after a failed attempt.
fn error_of(entry: &inbox::Item, verdict: Verdict) -> Option<&str> {
    if verdict == Verdict::Ok && entry.attempts == 0 {
        return None;
    }
    entry.last_error.as_deref()
}
