//! The detail view of one run: an overview, its task, its result, its log and its record.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, last_row, row, styled};
use super::text_page::TextPage;
use super::{inspector, panels};
use crate::history::{MomentKind, RunHistory};
use crate::model::detail::Detail;
use crate::model::totals::UsageTotal;
use crate::model::{KillMark, Role};
use crate::support::clock::{Millis, date_time, time_of_day};
use crate::support::text::span;
use crate::tui::model::detail::{DetailPage, DetailView};
use crate::tui::model::{Screen, SelectedRun};
use crate::tui::theme::Theme;

const MAX_PANEL_LINES: usize = 200;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, detail_view: &DetailView) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let Some(selected) = screen.selected() else {
        return canvas.put_centred(
            row(inner, usize::from(inner.height / 2)),
            theme.muted_text("This run is gone from the store."),
        );
    };
    canvas.caption(
        row(area, 0),
        inspector::title(theme, screen, selected),
        Line::default(),
    );
    canvas.caption(
        last_row(area),
        inspector::surfaces(theme, selected, area.width.saturating_sub(4)),
        Line::default(),
    );
    let tab = |page: DetailPage| {
        let style = if page == detail_view.page {
            theme.brand
        } else {
            theme.muted
        };
        (
            u8::from(page != detail_view.page),
            Line::from(styled(format!(" {page:?} "), style)),
        )
    };
    canvas.put(
        inner,
        fitted(DetailPage::ALL.map(tab).into(), " ", inner.width.into()),
    );

    let mut text_page = TextPage::new(theme, inner.width);
    match (detail_view.page, selected.detail) {
        (DetailPage::Overview, _) => overview(&mut text_page, screen, selected),
        (_, None) => text_page.line(theme.muted_text("Reading…")),
        (_, Some(Err(why))) => text_page.text(why, theme.suspect),
        (DetailPage::Task, Some(Ok(detail))) => task(&mut text_page, selected, detail),
        (DetailPage::Result, Some(Ok(detail))) => result(&mut text_page, detail),
        (DetailPage::Transcript, Some(Ok(detail))) => transcript(&mut text_page, detail),
        (DetailPage::Record, Some(Ok(detail))) => text_page.text(&detail.raw, Style::new()),
    }
    canvas.put_page(
        Rect {
            y: inner.y + 2,
            height: inner.height.saturating_sub(2),
            ..inner
        },
        text_page.lines,
        &detail_view.scroll,
    );
}

fn overview(text_page: &mut TextPage, screen: &Screen, selected: SelectedRun) {
    let theme = text_page.theme;
    let run = selected.run();
    let plain = Style::new();
    let source_state = &screen.lists.sources[selected.source];
    if let Some(finding) = selected.report.finding_of(selected.row) {
        inspector::explain(text_page, selected);
        text_page.gap();
        match inspector::recovery(screen, selected) {
            Some(Ok(command)) => text_page.field("Recovery", &command, theme.active),
            Some(Err(why)) => text_page.field("Recovery", &why, plain),
            None => {}
        }
        if let Some(code) = finding.audit_code {
            text_page.field(
                "Audit",
                &format!("`openclaw tasks audit` calls it {code}"),
                plain,
            );
        }
        if let Some(ack) = screen.ack(selected.source, selected.report, finding) {
            let until = ack.until.map_or_else(String::new, |until| {
                format!(" until {}", time_of_day(until))
            });
            text_page.field(
                "Alerts",
                &format!("{} by {}{until}", ack.word(), ack.by.who),
                theme.waiting,
            );
        }
    }
    if let Some(error) = run.error() {
        text_page.field("Error", error, theme.suspect);
    }
    if let Some(doing) = inspector::describe_activity(selected) {
        text_page.field("Doing", &doing, theme.active);
    }
    let own_usage = selected.report.usage(selected.row).map(|usage| UsageTotal {
        usage,
        is_partial: false,
    });
    if let Some(usage) = own_usage.and_then(super::words::usage) {
        text_page.field("Usage", &usage, plain);
    }
    if let Some(detail) = selected.loaded_detail() {
        let answer = detail
            .result
            .as_ref()
            .map(|result| ("Result", result.as_str()))
            .or(detail
                .answers
                .first()
                .map(|answer| ("Last said", answer.text.as_str())));
        for (label, text) in [("Task", selected.task().unwrap_or_default())]
            .into_iter()
            .chain(answer)
        {
            text_page.field(
                label,
                &super::words::excerpt(text, text_page.width * 2),
                plain,
            );
        }

        for note in &detail.notes {
            text_page.field("Unread", note, theme.suspect);
        }
    }

    states(text_page, selected);
    text_page.heading("TIMELINE");
    let events = timeline(theme, selected);
    for (at, what) in &events {
        let offset = format!("+{}", span(at - events[0].0));
        let lead = theme.muted_text(format!("{}{offset:>7}  ● ", date_time(*at)));
        let indent = Span::raw(" ".repeat(lead.width()));
        text_page.hanging(lead, indent, &what.content, what.style);
    }

    text_page.heading("IDENTITY");
    let role = match &run.role {
        Role::Collector(collector) if collector.has_schema => {
            "collector with an outputSchema; its parent fetches the result"
        }
        Role::Collector(_) => "collector; its parent fetches the result",
        Role::Announce => "announces its result to its parent",
        Role::Quiet => "announces nothing",
        Role::Session { .. } => "top-level session",
    };
    let resumed_as = (run.run_id != run.id).then_some(("Run id", &*run.run_id));
    let backend = selected
        .loaded_detail()
        .and_then(|detail| detail.cli_backend.as_deref())
        .map(|backend| ("Backend", backend));
    let fields = [
        ("Session", &*run.session),
        ("Parent", &run.requester),
        ("Role", role),
        ("Source", &source_state.name),
    ];
    for (label, value) in [("Id", &*run.id)]
        .into_iter()
        .chain(resumed_as)
        .chain(fields)
        .chain(run.group().map(|group| ("Group", group)))
        .chain(backend)
    {
        text_page.field(label, value, plain);
    }
}

/// Writes the four panels side by side, or two by two on a narrow screen.
fn states(text_page: &mut TextPage, selected: SelectedRun) {
    let across = if text_page.width >= 110 { 4 } else { 2 };
    for panels in panels::ALL.chunks(across) {
        let pages = panels.iter().map(|(title, panel)| {
            let mut page = TextPage::new(
                text_page.theme,
                (text_page.width / across).saturating_sub(2) as u16,
            );
            page.heading(title);
            panel(&mut page, selected, MAX_PANEL_LINES);
            page.lines
        });
        let pages: Vec<_> = pages.collect();
        text_page.gap();
        text_page.columns(&pages, text_page.width / across);
    }
}

/// What the history has recorded of the run, and the steps of its present delivery, oldest first.
fn timeline(theme: &Theme, selected: SelectedRun) -> Vec<(Millis, Span<'static>)> {
    let unrecorded = RunHistory::unrecorded(selected.report, selected.row);
    let mut events = Vec::new();
    for moment in &selected.history.unwrap_or(&unrecorded).moments {
        let style = match moment.kind {
            MomentKind::Transition(_) => Style::new(),
            MomentKind::Opened { verdict, .. } => theme.verdict(verdict),
            MomentKind::Remedy(_) | MomentKind::Resolved { .. } => theme.ok,
        };
        events.push((moment.at, styled(moment.describe(), style)));
    }
    let run = selected.run();
    let attempts = run.attempts();
    let kill_at = run
        .kill
        .map(|(KillMark::Requested(at) | KillMark::Reconciling(at))| at);
    let next_attempt_at = if selected.report.is_owed(selected.row) {
        attempts.next_at
    } else {
        None
    };
    let steps = [
        (kill_at, "kill requested".to_owned()),
        (
            selected.report.rows[selected.row].cut_off_at,
            "last active before it was cut off".into(),
        ),
        (run.completion.captured_at, "result captured".into()),
        (attempts.leased_at, "claimed by a turn".into()),
        (
            attempts.last_at,
            format!("delivery attempt {}", attempts.count.max(1)),
        ),
        (run.cleaned_at, "cleaned up".into()),
        (next_attempt_at, "next attempt due".into()),
    ];
    events.extend(
        steps
            .into_iter()
            .filter_map(|(at, what)| Some((at?, Span::raw(what)))),
    );
    events.sort_by_key(|(at, _)| *at);
    events
}

fn task(text_page: &mut TextPage, selected: SelectedRun, detail: &Detail) {
    let task = selected.task().unwrap_or_default();
    text_page.text(task, Style::new());
    if task != detail.task {
        text_page.heading("THE MESSAGE THAT RESUMED IT");
        text_page.text(&detail.task, Style::new());
    }
    if let Some(schema) = &detail.schema {
        text_page.heading("OUTPUT SCHEMA");
        text_page.text(&format!("{schema:#}"), Style::new());
    }
}

fn result(text_page: &mut TextPage, detail: &Detail) {
    match &detail.result {
        Some(result) => text_page.text(result, Style::new()),
        None => text_page.line(
            text_page
                .theme
                .muted_text("No result is kept in its record."),
        ),
    }
    for answer in detail
        .answers
        .iter()
        .filter(|answer| Some(&answer.text) != detail.result.as_ref())
    {
        text_page.gap();
        text_page.field(
            "Recovered",
            answer.origin.describe(),
            text_page.theme.accent,
        );
        text_page.quote(&answer.text, Style::new());
    }
}

fn transcript(text_page: &mut TextPage, detail: &Detail) {
    let theme = text_page.theme;
    for note in &detail.notes {
        text_page.text(note, theme.suspect);
    }
    if detail.transcript.is_empty() {
        text_page.line(theme.muted_text("No transcript was found."));
    }
    for message in &detail.transcript {
        let (who, text) = match &*message.role {
            "assistant" => (theme.ok, Style::new()),
            "user" => (theme.active, Style::new()),
            "call" => (theme.waiting, Style::new()),
            _ => (theme.muted, theme.muted),
        };
        let lead = format!(
            "{:8} {:>9} │ ",
            message.at.map(time_of_day).unwrap_or_default(),
            super::words::excerpt(&message.role, 9)
        );
        text_page.hanging(
            styled(lead, who),
            styled(format!("{:19}│ ", ""), who),
            &message.text,
            text,
        );
    }
}
