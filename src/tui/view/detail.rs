//! One run in full: its story, task, result, transcript and record.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, last_row, row, styled};
use super::sheet::Sheet;
use super::{inspector, panels};
use crate::model::detail::Detail;
use crate::model::{KillMark, Role, Run};
use crate::present::cells;
use crate::support::clock::{Millis, date_time, time_of_day};
use crate::support::text::span;
use crate::tui::model::reading::{Opened, Page};
use crate::tui::model::{Screen, Subject};

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, opened: &Opened) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    let Some(subject) = screen.subject() else {
        return canvas.put_centred(
            row(inner, usize::from(inner.height / 2)),
            theme.faint("This run is gone from the store."),
        );
    };
    canvas.caption(
        row(area, 0),
        inspector::title(theme, screen, subject),
        Line::default(),
    );
    canvas.caption(
        last_row(area),
        inspector::surfaces(theme, subject, area.width.saturating_sub(4)),
        Line::default(),
    );
    let tab = |page: Page| {
        let style = if page == opened.page {
            theme.brand
        } else {
            theme.muted
        };
        (
            u8::from(page != opened.page),
            Line::from(styled(format!(" {page:?} "), style)),
        )
    };
    canvas.put(
        inner,
        fitted(Page::ALL.map(tab).into(), " ", inner.width.into()),
    );

    let mut sheet = Sheet::new(theme, inner.width);
    match (opened.page, subject.detail) {
        (Page::Overview, _) => overview(&mut sheet, screen, subject),
        (_, None) => sheet.line(theme.faint("Reading…")),
        (_, Some(Err(why))) => sheet.text(why, theme.suspect),
        (Page::Task, Some(Ok(detail))) => task(&mut sheet, detail),
        (Page::Result, Some(Ok(detail))) => result(&mut sheet, detail),
        (Page::Transcript, Some(Ok(detail))) => transcript(&mut sheet, detail),
        (Page::Record, Some(Ok(detail))) => sheet.text(&detail.raw, Style::new()),
    }
    canvas.put_page(
        Rect {
            y: inner.y + 2,
            height: inner.height.saturating_sub(2),
            ..inner
        },
        sheet.lines,
        &opened.scroll,
    );
}

fn overview(sheet: &mut Sheet, screen: &Screen, subject: Subject) {
    let (theme, run, plain) = (sheet.theme, subject.run(), Style::new());
    let feed = &screen.board.feeds[subject.source];
    if let Some(finding) = subject.report.finding_of(subject.row) {
        inspector::explain(sheet, subject);
        sheet.gap();
        sheet.field(
            "Recovery",
            &inspector::recovery(screen, subject).unwrap_or_default(),
            theme.active,
        );
        if let Some(code) = finding.audit_code {
            sheet.field(
                "Audit",
                &format!("`openclaw tasks audit` calls it {code}"),
                plain,
            );
        }
        if let Some(ack) = screen.ack(subject.source, finding) {
            let until = ack.until.map_or_else(String::new, |until| {
                format!(" until {}", time_of_day(until))
            });
            sheet.field(
                "Alerts",
                &format!("{} by {}{until}", ack.word(), ack.by.who),
                theme.waiting,
            );
        }
    }
    if let Some(detail) = subject.text() {
        let answer = detail
            .result
            .as_ref()
            .map(|result| ("Result", result))
            .or(detail
                .answers
                .first()
                .map(|answer| ("Last said", &answer.text)));
        for (label, text) in [("Task", &detail.task)].into_iter().chain(answer) {
            sheet.field(label, &super::words::excerpt(text, sheet.width * 2), plain);
        }
        if let Some(usage) = &detail.usage {
            let cost = Some(format!(", ${:.4}", usage.cost_usd))
                .filter(|_| usage.cost_usd > 0.0)
                .unwrap_or_default();
            sheet.field(
                "Usage",
                &format!(
                    "{} tokens in, {} out{cost}",
                    usage.input_tokens, usage.output_tokens
                ),
                plain,
            );
        }
        detail
            .notes
            .iter()
            .for_each(|note| sheet.field("Unread", note, theme.suspect));
    }

    states(sheet, subject);
    sheet.heading("TIMELINE");
    let moments = moments(run, subject);
    for (at, what) in &moments {
        let offset = theme.faint(format!("{:>7}  ", format!("+{}", span(at - moments[0].0))));
        sheet.line(vec![
            theme.faint(date_time(*at)),
            offset,
            styled("● ", theme.border),
            what.clone(),
        ]);
    }

    sheet.heading("IDENTITY");
    let role = match &run.role {
        Role::Collector(collector) if collector.has_schema => {
            "collector with an outputSchema; its parent pulls the result"
        }
        Role::Collector(_) => "collector; its parent pulls the result",
        Role::Announce => "announces its result to its parent",
        Role::Quiet => "announces nothing",
    };
    let resumed_as = Some(("Run id", &*run.run_id)).filter(|_| run.run_id != run.id);
    let backend = subject
        .text()
        .and_then(|detail| detail.cli_backend.as_deref())
        .map(|backend| ("Backend", backend));
    let fields = [
        ("Session", &*run.session),
        ("Requester", &run.requester),
        ("Role", role),
        ("Source", &feed.name),
    ];
    for (label, value) in [("Id", &*run.id)]
        .into_iter()
        .chain(resumed_as)
        .chain(fields)
        .chain(backend)
    {
        sheet.field(label, value, plain);
    }
}

/// The four panels, side by side as far as there is room. The pending tree is shown to 200 runs.
fn states(sheet: &mut Sheet, subject: Subject) {
    let across = if sheet.width >= 110 { 4 } else { 2 };
    for panels in panels::ALL.chunks(across) {
        let pages = panels.iter().map(|(title, panel)| {
            let mut page = Sheet::new(sheet.theme, (sheet.width / across).saturating_sub(2) as u16);
            page.heading(title);
            panel(&mut page, subject, 200);
            page.lines
        });
        let pages: Vec<_> = pages.collect();
        sheet.gap();
        sheet.columns(&pages, sheet.width / across);
    }
}

/// Every moment that its record tells of, in order.
fn moments(run: &Run, subject: Subject) -> Vec<(Millis, Span<'static>)> {
    let attempts = run.attempts();
    let kill = run
        .kill
        .map(|(KillMark::Requested(at) | KillMark::Reconciling(at))| at);
    let ending = match cells::execution(run).text {
        word if run.is_yielded() => word,
        word => format!("ended: {word}"),
    };
    let finding = subject.report.finding_of(subject.row);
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
                subject.report.rows[subject.row].verdict.word()
            ),
        ),
        (
            attempts
                .next_at
                .filter(|_| subject.report.is_owed(subject.row)),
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

fn task(sheet: &mut Sheet, detail: &Detail) {
    sheet.text(&detail.task, Style::new());
    if let Some(schema) = &detail.schema {
        sheet.heading("OUTPUT SCHEMA");
        sheet.text(&format!("{schema:#}"), Style::new());
    }
}

fn result(sheet: &mut Sheet, detail: &Detail) {
    match &detail.result {
        Some(result) => sheet.text(result, Style::new()),
        None => sheet.line(sheet.theme.faint("No result is kept in its record.")),
    }
    for answer in detail
        .answers
        .iter()
        .filter(|answer| Some(&answer.text) != detail.result.as_ref())
    {
        sheet.gap();
        sheet.field("Recovered", answer.origin.describe(), sheet.theme.accent);
        sheet.quote(&answer.text, Style::new());
    }
}

fn transcript(sheet: &mut Sheet, detail: &Detail) {
    let theme = sheet.theme;
    detail
        .notes
        .iter()
        .for_each(|note| sheet.text(note, theme.suspect));
    if detail.transcript.is_empty() {
        sheet.line(theme.faint("No transcript was found."));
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
        sheet.hanging(
            styled(lead, who),
            styled(format!("{:19}│ ", ""), who),
            &said.text,
            text,
        );
    }
}
