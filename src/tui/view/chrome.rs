//! What surrounds every view: the header, the tabs, banners and the footer.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, inset, joined, row, styled};
use super::{dialog, editor, words};
use crate::model::Gateway;
use crate::model::plan::Action as Remedy;
use crate::support::clock::{Clock, time_of_day};
use crate::support::text::{count, span};
use crate::tui::action::{Action, Motion, Tab};
use crate::tui::model::feed::Feed;
use crate::tui::model::{Cover, Screen};
use crate::tui::theme::Theme;

pub fn header(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let (theme, board) = (canvas.theme, &screen.board);
    canvas.buffer.set_style(area, theme.bar);
    let rest = inset(canvas.put(area, styled(" unstrand ", theme.brand)), 1);

    let counts = board.counts();
    let tally = |number: usize, word: &str, style: Style| match number {
        0 => Line::default(),
        _ => Line::from(vec![
            styled(number.to_string(), style),
            theme.faint(format!(" {word}")),
        ]),
    };
    let complete = board
        .feeds
        .iter()
        .all(|feed| feed.outline.is_some() && feed.trouble.is_none());
    let verdict = match counts.stranded {
        0 if complete => styled("✓ none stranded", theme.ok),
        0 => Span::raw(""),
        stranded => styled(format!(" {stranded} STRANDED "), theme.alarm),
    };
    // An unread store is never shown as zero runs.
    let read = board.feeds.iter().any(|feed| feed.outline.is_some());
    let runs = Some(count(counts.runs, "run"))
        .filter(|_| read)
        .unwrap_or_default();
    let (place, state) = whereabouts(theme, screen);
    let release = board
        .feeds
        .first()
        .filter(|_| !board.is_fleet())
        .and_then(Feed::report);
    let release = release
        .and_then(|report| report.context().release.as_deref())
        .unwrap_or_default();
    let about = joined(
        [
            theme.faint(words::excerpt(release, 16)).into(),
            state.into(),
        ],
        "  ",
    );
    let reserved = about.width() + place.len().min(12) + 4;
    let parts = vec![
        (1, Line::from(runs)),
        (3, tally(counts.running, "running", theme.active)),
        (4, tally(counts.queued, "queued", theme.waiting)),
        (2, tally(counts.suspect, "suspect", theme.suspect)),
        (0, verdict.into()),
        (0, age(theme, screen).into()),
    ];
    let rest = canvas.put_right(
        rest,
        fitted(
            parts,
            "  ",
            usize::from(rest.width).saturating_sub(reserved),
        ),
    );
    let room = usize::from(rest.width).saturating_sub(about.width() + 4);
    let place = styled(words::tail(&place, room), Style::new().bold());
    canvas.put(
        Rect {
            width: rest.width.saturating_sub(1),
            ..rest
        },
        joined([place.into(), about], "  "),
    );
}

fn whereabouts(theme: &Theme, screen: &Screen) -> (String, Span<'static>) {
    match &screen.board.feeds[..] {
        [only] => (
            only.name.clone(),
            only.report().map_or(Span::raw(""), |report| {
                theme.gateway(&report.context().gateway)
            }),
        ),
        feeds => {
            let down = feeds
                .iter()
                .filter_map(Feed::report)
                .filter(|report| report.context().gateway == Gateway::Down)
                .count();
            let state = if down == 0 {
                String::new()
            } else {
                format!("✕ {} down", count(down, "gateway"))
            };
            (count(feeds.len(), "source"), styled(state, theme.suspect))
        }
    }
}

/// How old the data is. A source that can be read is never more than a moment behind.
fn age(theme: &Theme, screen: &Screen) -> Span<'static> {
    let feeds = &screen.board.feeds;
    let stale: Vec<_> = feeds
        .iter()
        .filter_map(|feed| feed.trouble.as_ref())
        .collect();
    match (screen.frozen_at, &stale[..], screen.clock) {
        (Some(at), ..) => styled(
            format!("FROZEN {}", words::ticking(screen.now - at)),
            theme.suspect.bold(),
        ),
        (_, [trouble], _) if feeds.len() == 1 => styled(
            format!("STALE {}", words::ticking(screen.now - trouble.since)),
            theme.stranded,
        ),
        (_, [_, ..], _) => styled(format!("{} STALE", stale.len()), theme.stranded),
        _ if feeds.iter().any(|feed| feed.outline.is_none()) => styled("reading", theme.active),
        (.., Clock::Fixed(at)) => styled(format!("at {}", time_of_day(at)), theme.suspect),
        _ => theme.faint("fresh"),
    }
}

pub fn tabs(canvas: &mut Canvas, screen: &Screen, area: Rect, page: usize) {
    let (theme, board) = (canvas.theme, &screen.board);
    let lens = &board.lens;
    let flag = |on: bool, text: String, style| {
        if on {
            Line::from(styled(text, style))
        } else {
            Line::default()
        }
    };
    let admitted = board.feeds.iter().map(|feed| feed.admitted).sum::<usize>();
    let journal = &screen.journal.list;
    let (cursor, lines) = screen
        .list()
        .map_or((journal.cursor, journal.lines.len()), |list| {
            (list.cursor, list.lines.len())
        });
    let modes = vec![
        (
            0,
            flag(
                board.marked() > 0,
                format!("{} marked", board.marked()),
                theme.accent,
            ),
        ),
        (
            0,
            flag(
                !lens.filter.is_empty(),
                format!("/{}", words::excerpt(screen.prompt.input.value(), 24)),
                theme.accent,
            ),
        ),
        (
            0,
            flag(lens.stranded_only, "stranded only".into(), theme.accent),
        ),
        (
            1,
            flag(
                lens.narrows(),
                format!("{admitted} of {}", board.counts().runs),
                theme.muted,
            ),
        ),
        (2, flag(lens.history, "with history".into(), theme.accent)),
        (0, flag(screen.read_only, "read-only".into(), theme.suspect)),
        (
            3,
            flag(
                screen.tab.shows_tree(),
                screen.order.word().into(),
                theme.muted,
            ),
        ),
        (
            4,
            flag(lines > page, format!("{}/{lines}", cursor + 1), theme.muted),
        ),
    ];
    let tab = |tab: Tab| {
        let (key, title) = (screen.keymap.key_of(Action::Show(tab)), format!("{tab:?}"));
        let style = if tab == screen.tab {
            theme.accent.underlined()
        } else {
            Style::new()
        };
        let title = joined(
            [
                key.map_or_else(Line::default, |key| theme.faint(key.to_string()).into()),
                styled(title, style).into(),
            ],
            " ",
        );
        (u8::from(tab != screen.tab), title)
    };
    let line = inset(row(area, 0), 1);
    let wanted = joined(Tab::ALL.map(|one| tab(one).1), "  ").width() + 2;
    let rest = canvas.put_right(
        line,
        fitted(modes, "  ", usize::from(line.width).saturating_sub(wanted)),
    );
    canvas.put(
        rest,
        fitted(
            Tab::ALL.map(tab).into(),
            "  ",
            usize::from(rest.width.saturating_sub(2)),
        ),
    );
    canvas.fill(row(area, 1), "─", theme.border);
}

pub fn banners(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    let lines = screen
        .banners()
        .into_iter()
        .map(|banner| styled(format!("▲ {}", banner.text), theme.tone(banner.tone)).into());
    canvas.put_lines(inset(area, 1), lines);
}

pub fn loading(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    const TRACK: usize = 32;
    const SLIDER: usize = 8;
    let (theme, waited) = (canvas.theme, (screen.now - screen.started_at).max(0));
    let (place, _) = whereabouts(theme, screen);
    let middle = usize::from(area.height / 2).saturating_sub(1);
    canvas.put_centred(
        row(area, middle),
        vec![
            Span::raw(format!("Reading {place}")),
            theme.faint(format!("  {}", span(waited))),
        ],
    );
    let before = (waited as usize / 50 % (2 * (TRACK - SLIDER))).abs_diff(TRACK - SLIDER);
    let bar = [
        (TRACK - SLIDER - before, theme.border),
        (SLIDER, theme.accent),
        (before, theme.border),
    ];
    canvas.put_centred(
        row(area, middle + 1),
        bar.map(|(cells, style)| styled("━".repeat(cells), style))
            .to_vec(),
    );
}

/// What stands in place of a list that has no rows.
pub fn nothing(canvas: &mut Canvas, screen: &Screen, area: Rect, what: &str) {
    let theme = canvas.theme;
    let middle = usize::from(area.height / 2).max(1);
    if screen.board.lens.narrows() && screen.tab != Tab::Journal {
        canvas.put_centred(row(area, middle), "Nothing matches");
        canvas.put_centred(
            row(area, middle + 1),
            theme.hint(screen, Action::Back, "shows everything again"),
        );
    } else {
        canvas.put_centred(row(area, middle), theme.faint(what));
    }
}

pub fn footer(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    canvas.buffer.set_style(area, theme.bar);
    let area = canvas.put(area, " ");
    if screen.prompt.open {
        let help = match &screen.prompt.error {
            Some(error) => styled(error.clone(), theme.suspect),
            None => theme.faint("word  !word  is:stranded  on:host"),
        };
        let rest = canvas.put(area, styled("/", theme.accent));
        let rest = canvas.put(rest, editor::one_line(&screen.prompt.input, rest.width));
        canvas.put_right(inset(rest, 1), help);
    } else if let Some(notice) = &screen.notice {
        canvas.put(area, styled(&notice.text, theme.tone(notice.tone)));
    } else if let Some(running) = screen.dialog.as_ref().filter(|dialog| dialog.hidden) {
        canvas.put(area, dialog::progress(theme, running, 12));
    } else {
        canvas.put(area, fitted(hints(theme, screen), "  ", area.width.into()));
    }
}

/// The keys that matter here, each with how soon it gives way.
fn hints(theme: &Theme, screen: &Screen) -> Vec<(u8, Line<'static>)> {
    use Action as A;
    if let Some(dialog) = screen.shown_dialog() {
        return dialog::hints(theme, screen, dialog);
    }
    let (admit, kill) = (A::Remedy(Remedy::Admit), A::Remedy(Remedy::Kill));
    let here: &[(u8, Action, &str)] = match (&screen.cover, screen.tab) {
        (Some(Cover::Run(_)), _) => &[
            (1, A::NextTab, "next page"),
            (2, A::Copy, "copy"),
            (3, A::Recommended, "fix"),
            (3, admit, "admit"),
            (3, kill, "kill"),
            (0, A::Back, "back"),
        ],
        (Some(_), _) => &[(1, A::Move(Motion::Down), "scroll"), (0, A::Back, "back")],
        (None, Tab::Journal) => &[
            (1, A::Undo, "undo"),
            (2, A::Open, "detail"),
            (3, A::Nudge, "nudge parents"),
            (3, A::Copy, "copy id"),
        ],
        (None, Tab::Sources) => &[
            (1, A::Open, "detail"),
            (2, A::NextStranded, "next stranded"),
        ],
        (None, Tab::Inbox) => &[
            (1, A::Recommended, "fix"),
            (2, A::Remedy(Remedy::Redeliver), "redeliver"),
            (3, A::Remedy(Remedy::Dismiss), "dismiss"),
            (1, A::Fetch, "gateway memory"),
            (4, A::Filter, "filter"),
            (4, A::Open, "detail"),
        ],
        (None, Tab::Runs | Tab::Waterfall) => &[
            (3, A::Recommended, "fix"),
            (1, admit, "admit"),
            (1, kill, "kill"),
            (2, A::NextStranded, "next stranded"),
            (2, A::Filter, "filter"),
            (4, A::Open, "detail"),
            (5, A::Mark, "mark"),
            (6, A::StrandedOnly, "stranded only"),
            (7, A::History, "history"),
            (8, A::Acknowledge, "acknowledge"),
            (9, A::Freeze, "freeze"),
        ],
    };
    let always: &[_] = if screen.cover.is_none() {
        &[(0, A::Help, "help"), (1, A::Quit, "quit")]
    } else {
        &[]
    };
    here.iter()
        .chain(always)
        .map(|&(spare, action, what)| (spare, theme.hint(screen, action, what)))
        .collect()
}
