//! Every session's inbox: what it is owed, how often that was tried, and how long is left.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line as Text, Span};

use super::canvas::{Canvas, joined, styled};
use super::sheet::Sheet;
use super::table::{Column, Table, column};
use super::words::{self, countdown, excerpt, ticking};
use super::{chrome, runs};
use crate::model::inbox::{Inbox, Item as Letter};
use crate::model::{Id, Report, Verdict};
use crate::present::cells;
use crate::support::text::count;
use crate::tui::action::Action;
use crate::tui::model::Screen;
use crate::tui::model::feed::{Feed, Item, Line};
use crate::tui::theme::Theme;

const COLUMNS: [Column; 8] = [
    column("TO, FROM", 19).up_to(26),
    column("KIND", 11),
    column("STATE", 11),
    column("AGE", 4).right(),
    column("TRIES", 5).right(),
    column("NEXT TRY", 9),
    column("DEADLINE", 9),
    column("LAST ERROR", 16).up_to(200).from(110),
];

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let (theme, table) = (canvas.theme, Table::new(area, COLUMNS));
    table.draw(canvas, &screen.board.mail, |canvas, area, line| {
        let feed = &screen.board.feeds[line.source];
        match (line.item, feed.outline.as_deref()) {
            (Item::Inbox(number), Some(outline)) => {
                let (session, inbox) = &outline.inboxes[number];
                let name = styled(owner(&outline.report, session), Style::new().bold());
                let held = match inbox.items.len() {
                    0 => theme.faint("none on disk"),
                    held => theme.faint(format!("{held} on disk")),
                };
                canvas.put(table.cell(area, 0), vec![theme.faint("▾ "), name]);
                canvas.put(
                    table.onward(area, 1),
                    joined(
                        [
                            held.into(),
                            memory(theme, screen, feed, session, inbox).into(),
                        ],
                        "  ",
                    ),
                );
            }
            (Item::Letter(inbox, letter), Some(outline)) => {
                let (report, letter) = (&outline.report, &outline.inboxes[inbox].1.items[letter]);
                let (now, (from, verdict)) = (screen.time_of(report), sender(report, letter));
                let rail = styled(if line.rails == 0 { "╰ " } else { "├ " }, theme.border);
                runs::mark(canvas, screen, area, line);
                let cells = [
                    vec![rail, styled(from, theme.verdict(verdict))].into(),
                    letter.kind.word().into(),
                    styled(
                        &letter.state,
                        if verdict == Verdict::Ok {
                            theme.waiting
                        } else {
                            theme.verdict(verdict)
                        },
                    )
                    .into(),
                    theme.faint(ticking(now - letter.since)).into(),
                    theme.number(letter.attempts as usize, theme.suspect).into(),
                    countdown(theme, letter.next_attempt_at, now).into(),
                    countdown(theme, letter.deadline_at, now).into(),
                    theme
                        .faint(excerpt(
                            letter.last_error.as_deref().unwrap_or_default(),
                            200,
                        ))
                        .into(),
                ];
                table.put(canvas, area, cells);
            }
            _ => runs::heading(canvas, screen, area, line),
        }
    });
    if screen.board.mail.lines.is_empty() {
        let what = runs::unread(screen)
            .unwrap_or("Nothing is owed on disk, and no session waits for a run.");
        chrome::nothing(canvas, screen, area, what);
    }
}

/// A sub-agent's session goes by its run's name.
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

fn sender(report: &Report, letter: &Letter) -> (String, Verdict) {
    match letter
        .from
        .as_ref()
        .map(|from| report.index_of(from).ok_or(from))
    {
        Some(Ok(row)) => (words::name(report.run(row)), report.rows[row].verdict),
        Some(Err(id)) => (excerpt(id, 40), Verdict::Ok),
        None => ("(no run)".into(), Verdict::Ok),
    }
}

/// What lives only in the gateway's memory is unknown until it is asked for, and never "empty".
fn memory(
    theme: &Theme,
    screen: &Screen,
    feed: &Feed,
    session: &Id,
    inbox: &Inbox,
) -> Span<'static> {
    match feed.memory.get(session) {
        _ if !inbox.memory_unknown => Span::raw(""),
        Some((at, Ok(Some(events)))) => styled(
            format!(
                "{} in memory {} ago",
                events.len(),
                ticking(screen.now - at)
            ),
            theme.active,
        ),
        _ => theme.faint("memory unknown"),
    }
}

/// Writes what a session waits for, and returns its title.
pub fn describe(sheet: &mut Sheet, screen: &Screen, line: Line) -> Text<'static> {
    let (theme, feed) = (sheet.theme, &screen.board.feeds[line.source]);
    let Some((outline, session)) = feed.outline.as_deref().zip(feed.session(line.item)) else {
        return Text::default();
    };
    let (report, now) = (&*outline.report, screen.time_of(&outline.report));
    let inbox = outline
        .inbox(session)
        .map(|inbox| &outline.inboxes[inbox].1);
    if let Some(facts) = report.context().sessions.get(session) {
        let state = match (facts.wedged, facts.running) {
            (true, _) => styled("OpenClaw has given up restarting it", theme.stranded),
            (_, true) => styled("a turn is executing", theme.active),
            _ => Span::raw("idle"),
        };
        let active = facts
            .active_at
            .map(|at| theme.faint(format!(", last active {} ago", ticking(now - at))));
        sheet.brief("Session", [state].into_iter().chain(active));
    }
    match feed.memory.get(session) {
        _ if inbox.is_none_or(|inbox| !inbox.memory_unknown) => {}
        Some((at, Ok(Some(events)))) => {
            sheet.field(
                "Memory",
                &format!(
                    "{}, {} ago",
                    count(events.len(), "event"),
                    ticking(screen.now - at)
                ),
                theme.active,
            );
            events
                .iter()
                .for_each(|event| sheet.quote(event, Style::new()));
        }
        Some((_, Ok(None))) => sheet.field(
            "Memory",
            "unknown: no call shows what this gateway holds",
            Style::new(),
        ),
        Some((_, Err(why))) => sheet.field("Memory", &format!("unknown: {why}"), theme.suspect),
        None => sheet.brief(
            "Memory",
            [Span::raw("unknown  ")]
                .into_iter()
                .chain(theme.hint(screen, Action::Fetch, "asks the gateway").spans),
        ),
    }
    // No pane is higher, and a session may have requested every run of a large store.
    let most = 200;
    let letters = inbox.map_or(&[][..], |inbox| &inbox.items);
    if letters.is_empty() {
        sheet.brief("Inbox", [theme.faint("nothing on disk")]);
    }
    for (number, letter) in letters.iter().take(most).enumerate() {
        let (from, verdict) = sender(report, letter);
        let error = letter
            .last_error
            .as_ref()
            .map_or_else(String::new, |error| format!(": {}", excerpt(error, 200)));
        let state = theme.faint(format!("  {}, {}{error}", letter.kind.word(), letter.state));
        sheet.brief(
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
        let state = theme.faint(format!("  {}", cells::execution(report.run(row)).text));
        sheet.brief(if number == 0 { "Waits for" } else { "" }, [name, state]);
    }
    styled(excerpt(session, 120), Style::new().bold()).into()
}
