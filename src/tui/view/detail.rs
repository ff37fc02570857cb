//! The detail view of one run: an overview, its task, its result, its log and its record.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, last_row, row, styled};
use super::text_page::TextPage;
use super::{inspector, panels};
use crate::model::detail::Detail;
use crate::model::totals::UsageTotal;
use crate::model::{KillMark, Role, Run};
use crate::present::cells;
use crate::support::clock::{Millis, date_time, time_of_day};
use crate::support::text::span;
use crate::tui::model::detail::{DetailPage, DetailView};
use crate::tui::model::{Screen, SelectedRun};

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
        (DetailPage::Task, Some(Ok(detail))) => task(&mut text_page, detail),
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
        text_page.field(
            "Recovery",
            &inspector::recovery(screen, selected).unwrap_or_default(),
            theme.active,
        );
        if let Some(code) = finding.audit_code {
            text_page.field(
                "Audit",
                &format!("`openclaw tasks audit` calls it {code}"),
                plain,
            );
        }
        if let Some(ack) = screen.ack(selected.source, finding) {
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
            .map(|result| ("Result", result))
            .or(detail
                .answers
                .first()
                .map(|answer| ("Last said", &answer.text)));
        for (label, text) in [("Task", &detail.task)].into_iter().chain(answer) {
            text_page.field(
                label,
                &super::words::excerpt(text, text_page.width * 2),
                plain,
            );
        }

        detail
            .notes
            .iter()
            .for_each(|note| text_page.field("Unread", note, theme.suspect));
    }

    states(text_page, selected);
    text_page.heading("TIMELINE");
    let moments = moments(run, selected);
    for (at, what) in &moments {
        let offset = theme.muted_text(format!("{:>7}  ", format!("+{}", span(at - moments[0].0))));
        text_page.line(vec![
            theme.muted_text(date_time(*at)),
            offset,
            styled("● ", theme.border),
            what.clone(),
        ]);
    }

    text_page.heading("IDENTITY");
    let role = match &run.role {
        Role::Collector(collector) if collector.has_schema => {
            "collector with an outputSchema; its parent fetches the result"
        }
        Role::Collector(_) => "collector; its parent fetches the result",
        Role::Announce => "announces its result to its parent",
        Role::Quiet => "announces nothing",
    };
    let resumed_as = Some(("Run id", &*run.run_id)).filter(|_| run.run_id != run.id);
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

/// The four panels, side by side as far as there is room. The pending tree is shown to 200 runs.
fn states(text_page: &mut TextPage, selected: SelectedRun) {
    let across = if text_page.width >= 110 { 4 } else { 2 };
    for panels in panels::ALL.chunks(across) {
        let pages = panels.iter().map(|(title, panel)| {
            let mut page = TextPage::new(
                text_page.theme,
                (text_page.width / across).saturating_sub(2) as u16,
            );
            page.heading(title);
            panel(&mut page, selected, 200);
            page.lines
        });
        let pages: Vec<_> = pages.collect();
        text_page.gap();
        text_page.columns(&pages, text_page.width / across);
    }
}

/// The events in the run's record, oldest first.
fn moments(run: &Run, selected: SelectedRun) -> Vec<(Millis, Span<'static>)> {
    let attempts = run.attempts();
    let kill = run
        .kill
        .map(|(KillMark::Requested(at) | KillMark::Reconciling(at))| at);
    let ending = match cells::execution(run).text {
        word if run.is_yielded() => word,
        word => format!("ended: {word}"),
    };
    let finding = selected.report.finding_of(selected.row);
    let all = [
        (
            run.session_started_at.filter(|_| run.generation > 1),
            "first started".to_owned(),
        ),
        (Some(run.created_at), "created".into()),
        (run.started_at(), "started".into()),
        (kill, "kill asked for".into()),
        (run.ended_at(), ending),
        (run.completion.captured_at, "result captured".into()),
        (attempts.leased_at, "claimed by a turn".into()),
        (
            attempts.last_at,
            format!("delivery attempt {}", attempts.count.max(1)),
        ),
        (attempts.suspended_at, "delivery suspended".into()),
        (run.delivery.delivered_at, "delivered".into()),
        (run.cleaned_at, "cleaned up".into()),
        (
            finding.map(|finding| finding.since),
            format!(
                "{} since here",
                selected.report.rows[selected.row].verdict.word()
            ),
        ),
        (
            attempts
                .next_at
                .filter(|_| selected.report.is_owed(selected.row)),
            "next attempt due".into(),
        ),
    ];
    let mut moments: Vec<_> = all
        .into_iter()
        .filter_map(|(at, what)| Some((at?, Span::raw(what))))
        .collect();
    moments.sort_by_key(|(at, _)| *at);
    moments
}

fn task(text_page: &mut TextPage, detail: &Detail) {
    text_page.text(&detail.task, Style::new());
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
    detail
        .notes
        .iter()
        .for_each(|note| text_page.text(note, theme.suspect));
    if detail.transcript.is_empty() {
        text_page.line(theme.muted_text("No transcript was found."));
    }
    for said in &detail.transcript {
        let (who, text) = match &*said.role {
            "assistant" => (theme.ok, Style::new()),
            "user" => (theme.active, Style::new()),
            "call" => (theme.waiting, Style::new()),
            _ => (theme.muted, theme.muted),
        };
        let lead = format!(
            "{:8} {:>9} │ ",
            said.at.map(time_of_day).unwrap_or_default(),
            super::words::excerpt(&said.role, 9)
        );
        text_page.hanging(
            styled(lead, who),
            styled(format!("{:19}│ ", ""), who),
            &said.text,
            text,
        );
    }
}
