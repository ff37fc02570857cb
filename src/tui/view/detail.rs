//! The detail view of one run: an overview, its task, its result, its transcript and its record.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, row, styled};
use super::inspector;
use super::text_page::TextPage;
use crate::history::RunHistory;
use crate::model::detail::Detail;
use crate::present::facts::{Facts, Tone};
use crate::present::words::excerpt;
use crate::present::{live_panels, panels};
use crate::support::clock::{date_time, time_of_day};
use crate::support::text::span;
use crate::tui::model::detail::{DetailPage, DetailView};
use crate::tui::model::{Screen, SelectedRun};

const MAX_PANEL_LINES: usize = 200;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, detail_view: &DetailView) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let Some(selected) = screen.selected() else {
        return canvas.put_in_middle(inner, "This run is gone from the store.");
    };
    let title = inspector::title(theme, screen, selected);
    canvas.caption(row(area, 0), title, Line::default());
    let tabs = DetailPage::ALL.map(|page| {
        let is_open = page == detail_view.page;
        let style = if is_open { theme.brand } else { theme.muted };
        let title = styled(format!(" {page:?} "), style);
        (u8::from(!is_open), title.into())
    });
    let [tab_row, body] =
        Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]).areas(inner);
    canvas.put(tab_row, fitted(tabs.into(), " ", inner.width.into()));

    let mut page = TextPage::new(theme, inner.width);
    match (detail_view.page, selected.detail) {
        (DetailPage::Overview, _) => overview(&mut page, screen, selected),
        (_, None) => page.text("Reading…", theme.muted),
        (_, Some(Err(why))) => page.text(why, theme.suspect),
        (DetailPage::Task, Some(Ok(detail))) => task(&mut page, selected, detail),
        (DetailPage::Result, Some(Ok(detail))) => page.facts(&result(detail)),
        (DetailPage::Transcript, Some(Ok(detail))) => transcript(&mut page, detail),
        (DetailPage::Record, Some(Ok(detail))) => page.text(&detail.raw, Style::new()),
    }
    canvas.put_page(body, page.lines, &detail_view.scroll);
}

fn overview(page: &mut TextPage, screen: &Screen, selected: SelectedRun) {
    let shown = selected.shown();
    if let Some(explanation) = shown.explanation() {
        page.text(&explanation, Style::new());
        page.gap();
    }
    let mut facts = Facts::default();
    add_recovery(&mut facts, screen, selected);
    shown.add_state(&mut facts);
    let outline = screen.lists.sources[selected.source].outline.as_ref();
    let total = outline
        .and_then(|outline| Some(outline.total_of(&outline.nodes[outline.node(&shown.run().id)?])));
    shown.add_usage(&mut facts, total);
    let ack = screen.ack(selected.source, selected.report, selected.row);
    facts.each("Alerts", ack.map(|ack| Tone::Waiting.of(ack.describe())));
    if let Some(detail) = shown.detail {
        let columns = page.width * 2;
        facts.each("Task", selected.task().map(|task| excerpt(task, columns)));
        match (&detail.result, detail.answers.first()) {
            (Some(result), _) => facts.text("Result", excerpt(result, columns)),
            (None, Some(answer)) => facts.text("Last said", excerpt(&answer.text, columns)),
            (None, None) => {}
        }
        let notes = detail.notes.iter();
        facts.each("Unread", notes.map(|note| Tone::Warning.of(note)));
    }
    shown.add_own_views(&mut facts);
    page.facts(&facts);
    if let Some(live) = live_panels::panels(shown, MAX_PANEL_LINES) {
        page.panels(&live);
    }
    page.panels(&panels::states(shown, MAX_PANEL_LINES));

    page.heading("TIMELINE");
    let unrecorded = RunHistory::unrecorded(shown.report, shown.row);
    let events = (selected.history.unwrap_or(&unrecorded)).in_words(shown.report, shown.row);
    for (at, what) in &events {
        let offset = format!("+{}", span(at - events[0].0));
        let lead = format!("{}{offset:>7}  ● ", date_time(*at));
        let style = page.theme.tone(what.tone);
        page.indented(page.theme.muted_text(lead), &what.text, style);
    }

    page.heading("IDENTITY");
    let mut identity = Facts::default();
    shown.add_identity(&mut identity, &screen.lists.sources[selected.source].name);
    page.facts(&identity);
}

fn add_recovery(facts: &mut Facts, screen: &Screen, selected: SelectedRun) {
    let Some(finding) = selected.shown().finding() else {
        return;
    };
    match screen.recovery(selected) {
        Some(Ok(command)) => facts.text("Recovery", Tone::Active.of(command)),
        Some(Err(why)) => facts.text("Recovery", why),
        None => {}
    }
    if let Some(code) = finding.audit_code {
        facts.text("Audit", format!("the runtime's own audit calls it {code}"));
    }
}

fn task(page: &mut TextPage, selected: SelectedRun, detail: &Detail) {
    let task = selected.task().unwrap_or_default();
    page.text(task, Style::new());
    if task != detail.task {
        page.heading("THE MESSAGE THAT RESUMED IT");
        page.text(&detail.task, Style::new());
    }
    if let Some(schema) = &detail.schema {
        page.heading("OUTPUT SCHEMA");
        page.text(&format!("{schema:#}"), Style::new());
    }
}

fn result(detail: &Detail) -> Facts {
    let mut facts = Facts::default();
    match &detail.result {
        Some(result) => facts.text("", result),
        None => facts.text("", Tone::Quiet.of("No result is kept in its record.")),
    }
    for answer in &detail.answers {
        if Some(&answer.text) != detail.result.as_ref() {
            facts.text("", "");
            facts.text("Recovered", Tone::Strong.of(answer.origin.describe()));
            facts.quote(&answer.text);
        }
    }
    facts
}

fn transcript(page: &mut TextPage, detail: &Detail) {
    let theme = page.theme;
    for note in &detail.notes {
        page.text(note, theme.suspect);
    }
    if detail.transcript.is_empty() {
        page.text("No transcript was found.", theme.muted);
    }
    for message in &detail.transcript {
        let (who, text) = match &*message.role {
            "assistant" => (theme.ok, Style::new()),
            "user" => (theme.active, Style::new()),
            "call" => (theme.waiting, Style::new()),
            _ => (theme.muted, theme.muted),
        };
        let time = message.at.map(time_of_day).unwrap_or_default();
        let first = format!("{time:8} {:>9} │ ", excerpt(&message.role, 9));
        let rest: Span = styled(format!("{:19}│ ", ""), who);
        page.hanging(styled(first, who), rest, &message.text, text);
    }
}
