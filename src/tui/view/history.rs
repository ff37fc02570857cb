//! The History view: a chart by day, counts by code, and the list of incidents, crashes, failures and gaps.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::widgets::{Bar, BarChart, Widget};

use super::canvas::{Canvas, inset, row, styled};
use super::placeholder;
use super::table::{Column, ListTable, column};
use crate::history::{DayCount, EVENT_TITLES};
use crate::present::facts::Tone;
use crate::present::words::{self, tail};
use crate::support::clock::{DAY, date_time};
use crate::support::text::span;
use crate::tui::layout::Areas;
use crate::tui::model::Screen;
use crate::tui::model::history::{HistoryCounts, PERIOD};

const WIDE_SCREEN: u16 = 110;

fn columns(is_wide: bool) -> [Column; 6] {
    [
        column(EVENT_TITLES[0], if is_wide { 19 } else { 11 }),
        column(EVENT_TITLES[1], 16).growing(),
        column(EVENT_TITLES[2], 18),
        column(EVENT_TITLES[3], 6).right(),
        column(EVENT_TITLES[4], 20).growing(),
        column(EVENT_TITLES[5], 20).shown_from(130),
    ]
}

pub fn draw(canvas: &mut Canvas, screen: &Screen, areas: &Areas) {
    let [top, list] = areas.history();
    let counts = match &screen.history.counts {
        None => return placeholder::empty_list(canvas, screen, areas.list, "Reading…"),
        Some(Err(why)) => {
            let text = format!("The history cannot be read: {why}");
            return placeholder::empty_list(canvas, screen, areas.list, &text);
        }
        Some(Ok(counts)) => counts,
    };
    draw_counts(canvas, screen, inset(top, 2), counts);
    let is_wide = list.width >= WIDE_SCREEN;
    let table = ListTable::new(list, columns(is_wide));
    let outline = screen.lists.outlines().next();
    let now = outline.map_or(screen.now, |outline| screen.row_time_of(&outline.report));
    table.draw(canvas, &screen.history.list, |canvas, area, event| {
        let mut cells = event.cells(now);
        let [when, name, .., source] = &mut cells;
        // The history keeps no label that was made from a person's prompt.
        if let Some((_, run)) = screen.run_of_event(event) {
            name.text = words::name(run);
        }
        // The start of the period moves, and an idle screen should not.
        if counts
            .by_day
            .first()
            .is_some_and(|day| event.began_at() == day.from)
        {
            when.text = "earlier".into();
        } else if !is_wide {
            // A narrow screen leaves out the year and the seconds.
            when.text = when.text.chars().skip(5).take(11).collect();
        }
        source.text = tail(&source.text, 20);
        table.put_phrases(canvas, area, cells);
    });
    if screen.history.list.lines.is_empty() {
        placeholder::empty_list(canvas, screen, list, "Nothing went wrong in this week.");
    }
}

fn draw_counts(canvas: &mut Canvas, screen: &Screen, area: Rect, counts: &HistoryCounts) {
    use Constraint::{Fill, Length};
    let mut phrases = vec![
        Tone::Strong.of(format!("{} in {} days", counts.in_words, PERIOD / DAY)),
        match (counts.unwatched, counts.first_watched_at) {
            (0, None) => Tone::Quiet.of("watched all the time"),
            (0, Some(at)) => Tone::Quiet.of(format!("watched since {}", date_time(at))),
            (time, _) => Tone::Warning.of(format!("░ nobody watched for {}", span(time))),
        },
    ];
    if !screen.history.is_recording {
        phrases.push(Tone::Warning.of("not recording now"));
    }
    canvas.put(area, canvas.theme.join(phrases, "  "));

    let margin = u16::from(area.height > 6);
    let [_, body, _] = Layout::vertical([Length(1 + margin), Fill(1), Length(margin)]).areas(area);
    let bar_width = if area.width >= WIDE_SCREEN { 5 } else { 2 };
    let chart_width = (bar_width + 1) * counts.by_day.len() as u16;
    let [chart, codes] = Layout::horizontal([Length(chart_width), Fill(1)])
        .spacing(bar_width)
        .areas(body);
    draw_chart(canvas, chart, &counts.by_day, bar_width);
    draw_codes(canvas, codes, &counts.by_code);
}

/// Under each day's bar, a line shows how much of that day nobody watched.
fn draw_chart(canvas: &mut Canvas, area: Rect, days: &[DayCount], bar_width: u16) {
    let theme = canvas.theme;
    let width = usize::from(bar_width);
    let mut bars = Vec::new();
    let mut names = String::new();
    for day in days {
        let share = day.unwatched as f64 / (day.until - day.from).max(1) as f64;
        let unwatched = "░".repeat((share * width as f64).ceil() as usize);
        let coverage = theme.muted_text(format!("{unwatched:─<width$}"));
        bars.push(Bar::with_label(coverage, day.opened as u64));
        names += &format!("{:^width$.width$} ", day.date.strftime("%a").to_string());
    }
    let [chart, name_row] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
    BarChart::new(bars)
        .bar_width(bar_width)
        .bar_style(theme.accent.not_bold())
        .value_style(theme.brand)
        .render(chart, &mut canvas.buffer);
    canvas.put(name_row, theme.muted_text(names));
}

fn draw_codes(canvas: &mut Canvas, area: Rect, lines: &[String]) {
    let theme = canvas.theme;
    let room = usize::from(area.height);
    for (offset, line) in lines.iter().enumerate().take(room) {
        let line = match offset {
            0 => styled(line, theme.muted.bold()),
            _ if offset + 1 == room && lines.len() > room => {
                let more = lines.len() - offset;
                theme.muted_text(format!("{more} more; `unstrand history` lists all"))
            }
            _ => line.into(),
        };
        canvas.put(row(area, offset), line);
    }
}
