//! What is above and below every list: the header, the tabs and the banners.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, inset, joined, row, styled};
use super::words;
use crate::model::Gateway;
use crate::present::activity;
use crate::tui::model::banner::BannerLevel;

use crate::support::clock::{Clock, time_of_day};
use crate::support::text::count;
use crate::tui::action::{KeyAction, Tab};
use crate::tui::model::Screen;
use crate::tui::model::source_state::SourceState;
use crate::tui::theme::Theme;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    canvas.buffer.set_style(area, theme.bar);
    let rest = inset(canvas.put(area, styled(" unstrand ", theme.brand)), 1);

    let (name, state) = source_summary(theme, screen);
    let reserved = state.width() + name.len().min(12) + 4;
    let room = usize::from(rest.width).saturating_sub(reserved);
    let rest = canvas.put_right(rest, fitted(totals(theme, screen), "  ", room));

    let name = words::tail(
        &name,
        usize::from(rest.width).saturating_sub(state.width() + 4),
    );
    let release = match &screen.lists.sources[..] {
        [only] => only
            .report()
            .and_then(|report| report.context().release.as_deref()),
        _ => None,
    };
    let parts = vec![
        (0, styled(name, Style::new().bold()).into()),
        (
            1,
            theme
                .muted_text(words::excerpt(release.unwrap_or_default(), 16))
                .into(),
        ),
        (0, state.into()),
    ];
    let width = rest.width.saturating_sub(2);
    canvas.put(Rect { width, ..rest }, fitted(parts, "  ", width.into()));
}

/// The counts and sums over all sources, each with its drop order (see [`fitted`]).
fn totals(theme: &Theme, screen: &Screen) -> Vec<(u8, Line<'static>)> {
    let lists = &screen.lists;
    // A store that has not been read is never shown as having zero runs.
    if lists.outlines().next().is_none() {
        return vec![(0, age(theme, screen).into())];
    }
    let counts = lists.counts();
    let counted = |number: usize, word: &str, style: Style| match number {
        0 => Line::default(),
        _ => vec![
            styled(number.to_string(), style),
            theme.muted_text(format!(" {word}")),
        ]
        .into(),
    };
    let is_complete = lists
        .sources
        .iter()
        .all(|source_state| source_state.outline.is_some() && source_state.failure.is_none());
    let verdict = match counts.stranded {
        0 if !is_complete => Span::raw(""),
        0 if counts.cut_off > 0 => theme.muted_text("none stranded"),
        0 => styled("✓ none stranded", theme.ok),
        stranded => styled(format!(" {stranded} STRANDED "), theme.alarm),
    };
    let cut_off = match counts.cut_off {
        0 => Span::raw(""),
        cut_off => styled(format!(" {cut_off} cut off "), theme.alarm),
    };
    let failed = lists.outlines().map(|outline| outline.failed_runs).sum();
    let total = lists.total();
    let tokens = total
        .usage
        .tokens()
        .map(|tokens| format!("{} tokens", activity::tokens(tokens)));
    vec![
        (6, count(counts.runs, "run").into()),
        (
            5,
            counted(counts.running - counts.cut_off, "running", theme.active),
        ),
        (7, counted(counts.queued, "queued", theme.waiting)),
        (1, counted(failed, "failed", theme.suspect)),
        (2, counted(counts.suspect, "suspect", theme.suspect)),
        (8, theme.muted_text(tokens.unwrap_or_default()).into()),
        (3, activity::cost(total).unwrap_or_default().into()),
        (0, cut_off.into()),
        (0, verdict.into()),
        (0, age(theme, screen).into()),
    ]
}

pub fn source_summary(theme: &Theme, screen: &Screen) -> (String, Span<'static>) {
    match &screen.lists.sources[..] {
        [only] => (
            only.name.clone(),
            only.report()
                .map_or(Span::raw(""), |report| theme.gateway(screen, report)),
        ),
        sources => {
            let down = sources
                .iter()
                .filter_map(SourceState::report)
                .filter(|report| report.context().gateway == Gateway::Down)
                .count();
            let state = if down == 0 {
                String::new()
            } else {
                format!("✕ {} down", count(down, "gateway"))
            };
            (count(sources.len(), "source"), styled(state, theme.suspect))
        }
    }
}

/// The age of the data. A source that can be read is always up to date.
fn age(theme: &Theme, screen: &Screen) -> Span<'static> {
    let sources = &screen.lists.sources;
    let stale: Vec<_> = sources
        .iter()
        .filter_map(|source_state| source_state.failure.as_ref())
        .collect();
    match (screen.frozen_at, &stale[..], screen.clock) {
        (Some(at), ..) => styled(
            format!("FROZEN {}", words::ticking(screen.now - at)),
            theme.suspect.bold(),
        ),
        (_, [failure], _) if sources.len() == 1 => styled(
            format!("STALE {}", words::ticking(screen.now - failure.since)),
            theme.stranded,
        ),
        (_, [_, ..], _) => styled(format!("{} STALE", stale.len()), theme.stranded),
        _ if sources
            .iter()
            .any(|source_state| source_state.outline.is_none()) =>
        {
            styled("reading", theme.active)
        }
        (.., Clock::Fixed(at)) => styled(format!("at {}", time_of_day(at)), theme.suspect),
        _ => theme.muted_text("fresh"),
    }
}

pub fn tabs(canvas: &mut Canvas, screen: &Screen, area: Rect, page: usize) {
    let theme = canvas.theme;
    let lists = &screen.lists;
    let filter = &lists.filter;
    let flag = |on: bool, text: String, style| {
        if on {
            Line::from(styled(text, style))
        } else {
            Line::default()
        }
    };
    let matching_runs = lists
        .sources
        .iter()
        .map(|source_state| source_state.matching_runs)
        .sum::<usize>();
    let (cursor, lines) = screen.cursor();
    let modes = vec![
        (
            0,
            flag(
                lists.marked() > 0,
                format!("{} marked", lists.marked()),
                theme.accent,
            ),
        ),
        (
            0,
            flag(
                !filter.query.is_empty(),
                format!("/{}", words::excerpt(screen.prompt.input.value(), 24)),
                theme.accent,
            ),
        ),
        (
            0,
            flag(filter.stranded_only, "stranded only".into(), theme.accent),
        ),
        (
            1,
            flag(
                filter.is_active(),
                format!("{matching_runs} of {}", lists.counts().runs),
                theme.muted,
            ),
        ),
        (
            2,
            flag(
                filter.show_settled,
                "with settled runs".into(),
                theme.accent,
            ),
        ),
        (0, flag(screen.read_only, "read-only".into(), theme.suspect)),
        (
            3,
            flag(
                screen.tab.shows_tree(),
                <&str>::from(screen.order).into(),
                theme.muted,
            ),
        ),
        (
            4,
            flag(lines > page, format!("{}/{lines}", cursor + 1), theme.muted),
        ),
    ];
    let tab = |tab: Tab| {
        let key = screen.keymap.key_of(KeyAction::Show(tab));
        let title = format!("{tab:?}");
        let style = if tab == screen.tab {
            theme.accent.underlined()
        } else {
            Style::new()
        };
        let title = joined(
            [
                key.map_or_else(Line::default, |key| {
                    theme.muted_text(key.to_string()).into()
                }),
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
    for (offset, banner) in screen.banners().into_iter().enumerate() {
        let place = row(area, offset);
        let style = match banner.level {
            BannerLevel::Alarm => theme.alarm,
            BannerLevel::Error => theme.stranded,
            BannerLevel::Warning => theme.suspect,
        };
        if banner.level == BannerLevel::Alarm {
            canvas.buffer.set_style(place, style);
        }
        canvas.put(inset(place, 1), styled(format!("▲ {}", banner.text), style));
    }
}
