//! The Report view: what happened in a period, a chart of its cost, and what that was spent on.

use std::collections::BTreeMap;

use ratatui::layout::{Constraint, Layout, Rect, Spacing};
use ratatui::widgets::{Bar, BarChart, Widget};

use super::canvas::{Canvas, inset, joined, row, styled};
use crate::history::{CostReport, Ranking};
use crate::model::totals::UsageTotal;
use crate::present::activity;
use crate::present::facts::{Phrase, Tone};
use crate::present::spending::Spent;
use crate::present::words::{self, counted};
use crate::support::clock::{self, DAY, HOUR, Millis, time_of_day};
use crate::tui::model::Screen;
use crate::tui::model::cost_report::PERIODS;

/// A name with what was spent on it.
type NamedTotal = (String, UsageTotal);

/// No screen is higher than this.
const MAX_LISTED: usize = 100;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    use Constraint::{Fill, Length};
    let theme = canvas.theme;
    let view = &screen.cost_report;
    let periods = PERIODS.iter().enumerate().map(|(position, (name, _))| {
        let is_chosen = position == view.period;
        let style = if is_chosen { theme.brand } else { theme.muted };
        styled(format!(" {name} "), style).into()
    });
    let [summary, body] = Layout::vertical([Length(3), Fill(1)]).areas(area);
    let summary = inset(summary, 1);
    let first_line = canvas.put_right(summary, joined(periods, ""));
    let Some(report) = view.shown() else {
        return canvas.put_in_middle(body, "Reading the transcripts…");
    };
    canvas.put(first_line, theme.join(total(report.total), "  "));
    canvas.put(row(summary, 1), theme.join(events(report), "  "));
    canvas.put(row(summary, 2), theme.line(caveat(report)));
    if report.total.usage.tokens().is_none() {
        return canvas.put_in_middle(body, report.explain_no_usage());
    }
    let [chart, upper, lower] = Layout::vertical([Fill(7), Fill(6), Fill(7)])
        .spacing(Spacing::Overlap(1))
        .areas(body);
    draw_chart(canvas, chart, report);
    let rankings = report.rankings(MAX_LISTED);
    draw_lists(canvas, upper, &rankings[..3]);
    draw_lists(canvas, lower, &rankings[3..]);
}

fn total(total: UsageTotal) -> [Phrase; 2] {
    let cost = activity::cost(total).unwrap_or("cost unknown".into());
    let tokens = activity::token_sum(total.usage);
    match tokens {
        Some(tokens) => [Tone::Strong.of(cost), format!("{tokens} tokens").into()],
        None => Default::default(),
    }
}

fn events(report: &CostReport) -> Vec<Phrase> {
    let ends = report.ends;
    let mut phrases = vec![
        Tone::Good.of(format!("{} done", ends.done)),
        counted(ends.failed, "failed", Tone::Warning),
        counted(ends.killed, "killed", Tone::Quiet),
        counted(ends.cut_off, "cut off", Tone::Bad),
    ];
    phrases.push(match report.crashes.zip(report.incidents) {
        Some((crashes, incidents)) => format!("crashes: {crashes}  incidents: {incidents}").into(),
        None => Tone::Quiet.of("nobody watched for incidents"),
    });
    phrases.push(format!("remedies: {}", report.remedies).into());
    phrases
}

/// What the figures lack or, if nothing, what kind of figures they are.
fn caveat(report: &CostReport) -> Phrase {
    if let Some((source, cause)) = report.failures.first() {
        return Tone::Warning.of(format!("▲ Without {source}: {cause}"));
    }
    if let Some(warning) = report.warnings.first() {
        return Tone::Warning.of(format!("▲ {warning}"));
    }
    let mut notes = Vec::new();
    if report.total.usage.is_estimated {
        notes.push("~ is an estimate at API prices.");
    }
    if report.total.is_partial && report.total.usage.cost_usd.is_some() {
        notes.push("+ lacks a price or a transcript.");
    }
    Tone::Quiet.of(notes.join(" "))
}

/// One item for each hour of a short period, or else for each day. Empty ones are included.
fn chart_items(report: &CostReport) -> (&'static str, Vec<NamedTotal>) {
    let until = report.period.until;
    let mut at = report.period.from.unwrap_or(until);
    let mut items = Vec::new();
    if until - at <= DAY {
        for hour in (at - at.rem_euclid(HOUR)..=until).step_by(HOUR as usize) {
            let label = time_of_day(hour).chars().take(5).collect();
            items.push((label, sum(&report.quarter_hours, hour..hour + HOUR)));
        }
        return ("HOUR", items);
    }
    let format = if until - at <= 7 * DAY { "%a" } else { "%d" };
    while let Some((date, next_day)) = clock::local_day(at).filter(|_| at <= until) {
        let total = report.days.get(&date).copied().unwrap_or_default();
        items.push((date.strftime(format).to_string(), total));
        at = next_day;
    }
    ("DAY", items)
}

fn sum(quarter_hours: &BTreeMap<Millis, UsageTotal>, time: std::ops::Range<Millis>) -> UsageTotal {
    let mut sum = UsageTotal::default();
    for (_, &total) in quarter_hours.range(time) {
        sum += total;
    }
    sum
}

fn draw_chart(canvas: &mut Canvas, area: Rect, report: &CostReport) {
    let theme = canvas.theme;
    let (unit, items) = chart_items(report);
    let has_cost = report.total.usage.cost_usd.is_some();
    let inside = canvas.panels(area, &[""], &[1])[0];
    let step = (inside.width + 1) / items.len().max(1) as u16;
    let width = usize::from(step.saturating_sub(1).max(1));
    let mut highest = Spent::default();
    let mut bars = Vec::new();
    for (label, total) in items {
        let spent = Spent::of(total.usage);
        let value = size(spent, has_cost);
        if value > size(highest, has_cost) {
            highest = spent;
        }
        // An hour's label gives up its minutes if the bar is narrow.
        let label = label
            .get(..if width < 5 { width.min(2) } else { 5 })
            .unwrap_or(&label);
        let label = if width < 2 { "" } else { label };
        let figure = if value > 0.0 {
            spent.brief()
        } else {
            String::new()
        };
        let bar = Bar::with_label(theme.muted_text(label), (value * 1e6) as u64);
        bars.push(bar.text_value(figure));
    }
    BarChart::new(bars)
        .bar_width(width as u16)
        .bar_style(theme.accent.not_bold())
        .value_style(theme.brand)
        .render(inside, &mut canvas.buffer);
    let from = clock::date_time(report.period.from.unwrap_or(0));
    let most = theme.muted_text(format!("from {from}, highest {}", highest.brief()));
    let what = if has_cost { "COST" } else { "TOKENS" };
    let title = styled(format!("{what} BY {unit}"), theme.accent);
    canvas.caption(row(area, 0), title.into(), most.into());
}

fn size(spent: Spent, has_cost: bool) -> f64 {
    if has_cost {
        spent.dollars
    } else {
        spent.tokens
    }
}

fn draw_lists(canvas: &mut Canvas, area: Rect, lists: &[Ranking]) {
    let theme = canvas.theme;
    let titles = Vec::from_iter(lists.iter().map(|list| list.title));
    for (Ranking { title, items, .. }, inside) in
        lists.iter().zip(canvas.panels(area, &titles, &[1; 3]))
    {
        let costliest = items.first().and_then(|(_, total)| total.usage.cost_usd);
        for (offset, (name, total)) in items.iter().take(inside.height.into()).enumerate() {
            let mut figures = vec![theme.span(format!("{:>8}", activity::cost_cell(*total).text))];
            if inside.width >= 36 {
                let tokens = activity::token_sum(total.usage);
                figures.insert(
                    0,
                    theme.muted_text(format!("{:>6}", tokens.unwrap_or_default())),
                );
            }
            if let (Some(cost), Some(costliest), 56..) =
                (total.usage.cost_usd, costliest, inside.width)
            {
                let meter = words::meter(cost / costliest, usize::from(inside.width / 4));
                figures.insert(0, styled(format!(" {meter}"), theme.accent.not_bold()));
            }
            let rest = canvas.put_right(row(inside, offset), figures);
            // The end of a project's path tells it from the others.
            if *title == "PROJECT" {
                canvas.put(rest, words::tail(name, rest.width.into()));
            } else {
                canvas.put(rest, words::session(name));
            }
        }
    }
}
