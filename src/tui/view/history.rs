//! The History view: a chart by day, counts by code, and the list of incidents and gaps.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, inset, joined, row, styled};
use super::placeholder;
use super::table::{Column, ListTable, column};
use crate::history::{CodeCount, DayCount, Gap, Incident};
use crate::present::facts::{Facts, Tone};
use crate::present::words::{excerpt, tail, ticking};
use crate::support::clock::{DAY, Millis, date_time};
use crate::support::text::{count, span};
use crate::tui::layout::Areas;
use crate::tui::model::Screen;
use crate::tui::model::history::{HistoryCounts, HistoryLine, PERIOD};
use crate::tui::theme::Theme;

const COLUMNS: [Column; 6] = [
    column("OPENED", 19),
    column("RUN", 16).growing(),
    column("FINDING", 20),
    column("LASTED", 6).right(),
    column("RESOLVED", 13).growing(),
    column("SOURCE", 20).shown_from(130),
];
const BAR_STEPS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
const WIDE_SCREEN: u16 = 110;

pub fn draw(canvas: &mut Canvas, screen: &Screen, areas: &Areas) {
    let theme = canvas.theme;
    let [top, list] = areas.history();
    let counts = match &screen.history.counts {
        None => return placeholder::empty_list(canvas, screen, areas.list, "Reading…"),
        Some(Err(why)) => {
            return placeholder::empty_list(
                canvas,
                screen,
                areas.list,
                &format!("The history cannot be read: {why}"),
            );
        }
        Some(Ok(counts)) => counts,
    };
    draw_counts(canvas, screen, inset(top, 2), counts);
    let table = ListTable::new(list, COLUMNS);
    let now = screen
        .lists
        .outlines()
        .next()
        .map_or(screen.now, |outline| screen.row_time_of(&outline.report));
    table.draw(canvas, &screen.history.list, |canvas, area, line| {
        let cells = match line {
            HistoryLine::Incident(incident) => incident_cells(theme, incident, now),
            HistoryLine::Gap(gap) => gap_cells(theme, gap, counts),
        };
        table.put(canvas, area, cells.map(Line::from));
    });
    if screen.history.list.lines.is_empty() {
        placeholder::empty_list(canvas, screen, list, "No incident in this week.");
    }
}

fn incident_cells(theme: &Theme, incident: &Incident, now: Millis) -> [Span<'static>; 6] {
    let is_open = incident.resolved_at.is_none();
    let style = if is_open {
        theme.tone(incident.verdict)
    } else {
        Style::new()
    };
    let resolution = match (&incident.remedy, incident.run_end) {
        _ if is_open => styled(incident.resolution(), style),
        (Some(_), _) => styled(incident.resolution(), theme.ok),
        (None, Some(_)) => styled(incident.resolution(), theme.suspect),
        (None, None) => theme.muted_text(incident.resolution()),
    };
    [
        theme.muted_text(date_time(incident.opened_at)),
        styled(excerpt(incident.name(), 80), style),
        Span::raw(incident.code.name()),
        Span::raw(ticking(
            incident
                .time_to_resolve()
                .unwrap_or(now - incident.opened_at),
        )),
        resolution,
        theme.muted_text(tail(&incident.key.source.short(), 20)),
    ]
}

fn gap_cells(theme: &Theme, gap: &Gap, counts: &HistoryCounts) -> [Span<'static>; 6] {
    let source = gap.source.as_ref().map(|source| tail(&source.short(), 20));
    let cells = [
        gap_start(gap, counts),
        "░ nobody watched".into(),
        "unknown".into(),
        span(gap.until - gap.from),
        String::new(),
        source.unwrap_or_default(),
    ];
    cells.map(|text| theme.muted_text(text))
}

/// A gap that reaches back to the start of the period began at an unknown time.
fn gap_start(gap: &Gap, counts: &HistoryCounts) -> String {
    if counts
        .by_day
        .first()
        .is_some_and(|day| gap.from <= day.from)
    {
        "before this week".into()
    } else {
        date_time(gap.from)
    }
}

fn draw_counts(canvas: &mut Canvas, screen: &Screen, area: Rect, counts: &HistoryCounts) {
    let theme = canvas.theme;
    let total = format!(
        "{} in {} days",
        count(counts.incidents, "incident"),
        PERIOD / DAY
    );
    let unwatched = match counts.unwatched {
        0 => theme.muted_text("watched all the time"),
        time => styled(
            format!("░ nobody watched for {}", span(time)),
            theme.suspect,
        ),
    };
    let recording = if screen.history.is_recording {
        ""
    } else {
        "not recording now"
    };
    let parts = [
        styled(total, Style::new().bold()),
        unwatched,
        styled(recording, theme.suspect),
    ];
    canvas.put(area, joined(parts.map(Line::from), "   "));

    let margin = u16::from(area.height > 6);
    let [_, body, _] = Layout::vertical([
        Constraint::Length(1 + margin),
        Constraint::Fill(1),
        Constraint::Length(margin),
    ])
    .areas(area);
    let day_width = if area.width >= WIDE_SCREEN { 6 } else { 3 };
    let chart_width = Constraint::Length(day_width * counts.by_day.len() as u16);
    let [chart, codes] = Layout::horizontal([chart_width, Constraint::Fill(1)])
        .spacing(day_width - 1)
        .areas(body);
    draw_chart(canvas, chart, &counts.by_day, day_width.into());
    draw_codes(canvas, codes, &counts.by_code);
}

/// Each day has a count, a bar, a line that shows how much of it was watched, and its name.
/// ratatui's bar chart cannot show a day whose count is unknown.
fn draw_chart(canvas: &mut Canvas, area: Rect, days: &[DayCount], day_width: usize) {
    let theme = canvas.theme;
    let width = day_width - 1;
    let bar_rows = usize::from(area.height.saturating_sub(3));
    let most = days.iter().map(|day| day.opened).max().unwrap_or(0).max(1);
    let mut lines = vec![Line::default(); bar_rows + 3];
    for day in days {
        let unwatched = (day.unwatched as f64 / (day.until - day.from).max(1) as f64 * width as f64)
            .ceil() as usize;
        let number = match day.opened {
            0 if day.unwatched > 0 => theme.muted_text(format!("{:^width$}", "?")),
            opened if opened.to_string().len() > width => {
                Span::raw(format!("{}+", "9".repeat(width - 1)))
            }
            opened => Span::raw(format!("{opened:^width$}")),
        };
        let eighths = (day.opened * bar_rows * 8).div_ceil(most);
        let bar = (0..bar_rows).rev().map(|level| {
            let step = BAR_STEPS[eighths.saturating_sub(level * 8).min(8)];
            styled(step.repeat(width), theme.accent)
        });
        let coverage = "░".repeat(unwatched) + &"─".repeat(width.saturating_sub(unwatched));
        let name: String = day
            .date
            .strftime("%a")
            .to_string()
            .chars()
            .take(width)
            .collect();
        let labels = [
            theme.muted_text(coverage),
            theme.muted_text(format!("{name:^width$}")),
        ];
        for (line, cell) in lines
            .iter_mut()
            .zip([number].into_iter().chain(bar).chain(labels))
        {
            line.extend([cell, Span::raw(" ")]);
        }
    }
    canvas.put_lines(area, lines);
}

fn draw_codes(canvas: &mut Canvas, area: Rect, codes: &[CodeCount]) {
    let theme = canvas.theme;
    let line = |[code, all, open, median, longest]: [&str; 5]| {
        format!("{code:<21}{all:>6}{open:>6}{median:>8}{longest:>9}")
    };
    let titles = line(["TIME TO RESOLVE", "COUNT", "OPEN", "MEDIAN", "LONGEST"]);
    canvas.put(area, styled(titles, theme.muted.bold()));
    let room = usize::from(area.height.saturating_sub(1));
    let shown = if codes.len() > room {
        room.saturating_sub(1)
    } else {
        codes.len()
    };
    for (offset, code) in codes.iter().take(shown).enumerate() {
        let time = |time: Option<Millis>| time.map_or("-".into(), span);
        let text = line([
            code.code.name(),
            &code.incidents.to_string(),
            &code.open.to_string(),
            &time(code.median_to_resolve),
            &time(code.longest_to_resolve),
        ]);
        canvas.put(row(area, offset + 1), text);
    }
    if shown < codes.len() {
        let more = format!("{} more; `unstrand history` lists all", codes.len() - shown);
        canvas.put(row(area, shown + 1), theme.muted_text(more));
    }
}

/// The selected incident or gap.
pub fn facts(screen: &Screen) -> Facts {
    match screen.history.list.selected() {
        Some(HistoryLine::Incident(incident)) => incident_facts(incident),
        Some(HistoryLine::Gap(gap)) => {
            let mut facts = Facts::titled([Tone::Strong.of("nobody watched")]);
            let text = format!(
                "Until {}, for {}, neither the monitor nor `unstrand watch` followed this source. Incidents from that time may be missing.",
                date_time(gap.until),
                span(gap.until - gap.from)
            );
            facts.text("", text);
            facts.each("Source", gap.source.as_ref().map(|source| source.short()));
            facts
        }
        None => Facts::default(),
    }
}

fn incident_facts(incident: &Incident) -> Facts {
    let tone = Tone::from(incident.verdict);
    let mut facts = Facts::titled([
        Tone::Strong.of(excerpt(incident.name(), 40)),
        tone.of(incident.verdict.word()),
        Tone::Quiet.of(incident.code.name()),
    ]);
    facts.text("Opened", date_time(incident.opened_at));
    facts.text("Finding", &incident.summary);
    if let Some(at) = incident.resolved_at {
        let text = format!("{}, after {}", date_time(at), span(at - incident.opened_at));
        facts.text("Resolved", Tone::Good.of(text));
    }
    if let Some(remedy) = &incident.remedy {
        facts.text(
            "Remedy",
            format!("{} by {}", remedy.action.word(), remedy.who),
        );
        facts.each("Reason", &remedy.reason);
    }
    let run = format!("{} on {}", incident.key.run, incident.key.source.short());
    facts.text("Run", Tone::Quiet.of(run));
    facts
}
