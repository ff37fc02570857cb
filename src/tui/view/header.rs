//! What is above every list: the header, the tabs and the banners.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, inset, joined, row, styled};
use crate::model::Gateway;
use crate::model::totals::UsageTotal;
use crate::present::facts::{Phrase, Tone};
use crate::present::order::SortOrder;
use crate::present::spending::{MAX_BARS, Spent};
use crate::present::words::{self, counted, excerpt, ticking};
use crate::present::{activity, source_facts};
use crate::support::clock::{Clock, SECOND, time_of_day};
use crate::support::text::count;
use crate::tui::action::{KeyAction, Tab};
use crate::tui::layout::WIDE;
use crate::tui::model::Screen;
use crate::tui::model::banner::BannerLevel;
use crate::tui::theme::Theme;

/// A part of a line, with its drop order (see [`fitted`]).
type Part = (u8, Line<'static>);

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    canvas.buffer.set_style(area, theme.bar);
    let rest = inset(canvas.put(area, styled(" unstrand ", theme.brand)), 1);
    // Where the runs come from matters less than what they do, unless a gateway is in trouble.
    let gateway = gateway(screen);
    let is_healthy = matches!(gateway.tone, Tone::Good | Tone::Plain);
    let reserved = if is_healthy {
        0
    } else {
        gateway.text.len() + 2
    };
    let room = usize::from(rest.width).saturating_sub(reserved);
    let rest = canvas.put_right(rest, fitted(totals(theme, screen, area.width), "  ", room));

    let room = usize::from(rest.width.saturating_sub(2));
    let name_room = room.saturating_sub(gateway.text.len() + 2).max(12);
    let name = Tone::Strong.of(words::tail(&screen.lists.name(), name_room));
    let runtime = match screen.lists.only_report() {
        Some(report) => source_facts::runtime(report.context()),
        None => String::new(),
    };
    let parts = vec![
        (2, theme.line(name)),
        (3, theme.muted_text(runtime).into()),
        (u8::from(is_healthy), theme.line(gateway)),
    ];
    canvas.put(rest, fitted(parts, "  ", room));
}

/// The counts and sums over all sources.
fn totals(theme: &Theme, screen: &Screen, width: u16) -> Vec<Part> {
    let lists = &screen.lists;
    let age = age(screen);
    let age = (if age.tone == Tone::Quiet { 6 } else { 0 }, theme.line(age));
    // A store that has not been read is never shown as having zero runs.
    if lists.outlines().next().is_none() {
        return vec![age];
    }
    if lists.outlines().any(|outline| outline.is_preview()) {
        return vec![(0, theme.muted_text("reading older sessions").into())];
    }
    let counts = lists.counts();
    let is_complete = lists
        .sources
        .iter()
        .all(|source_state| source_state.outline.is_some() && source_state.failure.is_none());
    let verdict = match counts.stranded {
        0 if !is_complete => (0, Line::default()),
        0 if counts.cut_off > 0 => (4, theme.muted_text("none stranded").into()),
        0 => (4, styled("✓ none stranded", theme.ok).into()),
        stranded => alarm(theme, stranded, "STRANDED"),
    };
    let total = lists.total();
    let tokens = activity::token_sum(total.usage);
    let tokens = tokens.map(|tokens| format!("{tokens} tokens"));
    let sessions = match counts.live_sessions {
        0 => Phrase::default(),
        live => count(live, "live session").into(),
    };
    let sessions_order = if counts.running == 0 { 2 } else { 8 };
    let [runs, running, queued, failed, suspect, ..] =
        counts.phrases().map(|phrase| theme.line(phrase));
    let [token_rate, dollar_rate] = rates(theme, screen, width);
    vec![
        (sessions_order, theme.line(sessions)),
        (10, runs),
        (if width < WIDE { 4 } else { 2 }, running),
        (11, queued),
        (7, failed),
        (1, suspect),
        (9, theme.muted_text(tokens.unwrap_or_default()).into()),
        (3, cost(theme, total, width)),
        (if width < WIDE { 3 } else { 5 }, token_rate),
        (if width < WIDE { 2 } else { 4 }, dollar_rate),
        alarm(theme, counts.approvals, "TO APPROVE"),
        alarm(theme, counts.cut_off, "cut off"),
        verdict,
        age,
    ]
}

/// The sum is over all that the sources hold, and not over a period.
fn cost(theme: &Theme, total: UsageTotal, width: u16) -> Line<'static> {
    let Some(cost) = activity::cost(total) else {
        return Line::default();
    };
    let period = if width >= WIDE { "in all" } else { "" };
    theme.join([cost.into(), Tone::Quiet.of(period)], " ")
}

fn alarm(theme: &Theme, number: usize, word: &str) -> Part {
    match number {
        0 => (0, Line::default()),
        _ => (0, styled(format!(" {number} {word} "), theme.alarm).into()),
    }
}

/// Tokens a minute after their sparkline, and dollars a minute. Both are empty while nothing is spent.
fn rates(theme: &Theme, screen: &Screen, width: u16) -> [Line<'static>; 2] {
    let bar_count = usize::from(width.saturating_sub(60) / 6).clamp(4, MAX_BARS);
    let mut bars = vec![0.0; bar_count];
    let mut rate = Spent::default();
    for outline in screen.lists.outlines() {
        // The rate moves in steps, so that an idle screen sends few bytes.
        let now = screen.time_of(&outline.report);
        let now = (now - now.rem_euclid(5 * SECOND)).max(outline.report.at);
        rate += outline.spending.rate(now);
        outline.spending.add_to_bars(&mut bars, now);
    }
    if bars.iter().all(|&bar| bar == 0.0) {
        return Default::default();
    }
    let unit = if width >= WIDE || rate.dollars == 0.0 {
        " tok/min"
    } else {
        ""
    };
    let tokens = format!(" {}{unit}", activity::tokens(rate.tokens as u64));
    let sparkline = styled(words::sparkline(&bars), theme.accent);
    let dollars = (rate.dollars > 0.0).then(|| format!("{}/min", rate.brief()));
    [
        vec![sparkline, Span::raw(tokens)].into(),
        dollars.unwrap_or_default().into(),
    ]
}

/// The state of the only gateway, or how many of several are down.
fn gateway(screen: &Screen) -> Phrase {
    if let [only] = &screen.lists.sources[..] {
        return only.gateway();
    }
    let down = screen
        .lists
        .outlines()
        .filter(|outline| outline.report.context().gateway == Gateway::Down);
    match down.count() {
        0 => Phrase::default(),
        down => Tone::Warning.of(format!("{} down", count(down, "gateway"))),
    }
}

/// The age of the data. A source that can be read is always up to date.
fn age(screen: &Screen) -> Phrase {
    let sources = &screen.lists.sources;
    let stale: Vec<_> = sources
        .iter()
        .filter_map(|source_state| source_state.failure.as_ref())
        .collect();
    let is_reading = screen.lists.outlines().count() < sources.len();
    match (screen.frozen_at, &stale[..], screen.clock) {
        (Some(at), ..) => Tone::Warning.of(format!("FROZEN {}", ticking(screen.now - at))),
        (_, [failure], _) if sources.len() == 1 => {
            Tone::Bad.of(format!("STALE {}", ticking(screen.now - failure.since)))
        }
        (_, [_, ..], _) => counted(stale.len(), "STALE", Tone::Bad),
        _ if is_reading => Tone::Active.of("reading"),
        (.., Clock::Fixed(at)) => Tone::Warning.of(format!("at {}", time_of_day(at))),
        _ => Tone::Quiet.of("fresh"),
    }
}

pub fn tabs(canvas: &mut Canvas, screen: &Screen, area: Rect, page: usize) {
    let theme = canvas.theme;
    let tabs = Tab::ALL.map(|tab| {
        let key = screen.keymap.key_of(KeyAction::Show(tab));
        let key = theme.muted_text(key.map(|key| key.to_string()).unwrap_or_default());
        let style = if tab == screen.tab {
            theme.accent.underlined()
        } else {
            Style::new()
        };
        let title = joined([key.into(), styled(format!("{tab:?}"), style).into()], " ");
        (u8::from(tab != screen.tab), title)
    });
    let line = inset(row(area, 0), 1);
    let tabs_width: usize = tabs.iter().map(|(_, title)| title.width() + 2).sum();
    let room = usize::from(line.width).saturating_sub(tabs_width);
    let rest = canvas.put_right(line, fitted(modes(theme, screen, page), "  ", room));
    let room = usize::from(rest.width.saturating_sub(2));
    canvas.put(rest, fitted(tabs.into(), "  ", room));
    canvas.fill(row(area, 1), "─", theme.border);
}

/// What narrows or orders the list, and where the cursor is.
fn modes(theme: &Theme, screen: &Screen, page: usize) -> Vec<Part> {
    let lists = &screen.lists;
    let filter = &lists.filter;
    let mut modes = Vec::new();
    let mut add = |drop_order, text: String, style| {
        modes.push((drop_order, styled(text, style).into()));
    };
    if lists.marked() > 0 {
        add(0, format!("{} marked", lists.marked()), theme.accent);
    }
    if let Some(zoom) = &filter.zoom {
        add(0, format!("in {}", excerpt(&zoom.name, 24)), theme.accent);
    }
    if !filter.query.is_empty() {
        let query = excerpt(screen.prompt.input.value(), 24);
        add(0, format!("/{query}"), theme.accent);
    }
    if filter.stranded_only {
        add(0, "stranded only".into(), theme.accent);
    }
    if filter.is_active() {
        let matching: usize = lists.sources.iter().map(|state| state.matching_runs).sum();
        let all = lists.counts().runs;
        add(1, format!("{matching} of {all}"), theme.muted);
    }
    if filter.show_settled {
        add(2, "with settled runs".into(), theme.accent);
    }
    if screen.read_only {
        add(0, "read-only".into(), theme.suspect);
    }
    let order = <&str>::from(screen.order).into();
    match screen.order {
        _ if !screen.tab.shows_tree() => {}
        SortOrder::Harm => add(4, order, theme.muted),
        _ => add(0, order, theme.accent),
    }
    let (cursor, lines) = screen.cursor();
    if lines > page {
        add(3, format!("{}/{lines}", cursor + 1), theme.muted);
    }
    modes
}

pub fn banners(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    for (offset, banner) in screen.banners().into_iter().enumerate() {
        let mut place = inset(row(area, offset), 1);
        let style = match banner.level {
            BannerLevel::Alarm => theme.alarm,
            BannerLevel::Error => theme.stranded,
            BannerLevel::Warning => theme.suspect,
        };
        if banner.level == BannerLevel::Alarm {
            canvas.buffer.set_style(row(area, offset), style);
        }
        if banner.can_be_cleared {
            let hint = theme.hint(screen, KeyAction::ClearNotices, "clears");
            place = canvas.put_right(place, hint);
            place.width = place.width.saturating_sub(1);
        }
        canvas.put(place, styled(format!("▲ {}", banner.text), style));
    }
}
