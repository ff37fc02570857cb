//! The selected run: why it is stranded, its four states, and what OpenClaw would say of it.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, inset, joined, last_row, row, styled};
use super::sheet::Sheet;
use super::{panels, words};
use crate::model::{Gateway, Needs, Verdict};
use crate::tui::action::Action;
use crate::tui::model::{Screen, Subject};
use crate::tui::theme::Theme;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, subject: Subject) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    canvas.caption(
        row(area, 0),
        title(theme, screen, subject),
        advice(theme, screen, subject),
    );
    canvas.caption(
        last_row(area),
        surfaces(theme, subject, area.width.saturating_sub(4)),
        Line::default(),
    );

    let mut why = Sheet::new(theme, inner.width);
    explain(&mut why, subject);
    if inner.height < 7 {
        return canvas.put_lines(inner, why.cut_to(inner.height.into()));
    }
    // A long diagnosis takes a line from the panels rather than lose its end.
    let told =
        (why.lines.len() as u16).clamp(if inner.height > 8 { 3 } else { 2 }, inner.height - 3);
    if let Some(command) = recovery(screen, subject).filter(|_| why.lines.len() < told.into()) {
        canvas.put(
            row(inner, usize::from(told) - 1),
            theme.faint(format!("$ {command}")),
        );
    }
    canvas.put_lines(inner, why.cut_to(told.into()));

    let rule = row(area, usize::from(told) + 1);
    canvas.fill(rule, "─", theme.border);
    canvas.put(rule, styled("├", theme.border));
    canvas.put_right(rule, styled("┤", theme.border));
    let below = Rect {
        y: rule.y,
        height: inner.height - told,
        width: area.width - 1,
        ..area
    };
    let places: [Rect; 4] = Layout::horizontal([Constraint::Fill(1); 4]).areas(below);
    for (at, (place, (title, panel))) in places.into_iter().zip(panels::ALL).enumerate() {
        if at > 0 {
            canvas.fill(
                Rect {
                    width: place.width.min(1),
                    ..place
                },
                "│",
                theme.border,
            );
            canvas.put(place, styled("┬", theme.border));
        }
        let title = if title.len() + 3 > place.width.into() {
            title.split(' ').next().unwrap_or(title)
        } else {
            title
        };
        canvas.caption(
            Rect {
                width: place.width + 1,
                ..row(place, 0)
            },
            styled(title, theme.accent).into(),
            Line::default(),
        );
        let text = inset(
            Rect {
                y: place.y + 1,
                width: place.width + 1,
                height: place.height - 1,
                ..place
            },
            2,
        );
        let text = Rect {
            width: text.width + u16::from(area.width < 100),
            ..text
        };
        let mut sheet = Sheet::new(theme, text.width);
        panel(&mut sheet, subject, text.height.into());
        canvas.put_lines(text, sheet.cut_to(text.height.into()));
    }
}

pub fn title(theme: &Theme, screen: &Screen, subject: Subject) -> Line<'static> {
    let Subject {
        source,
        report,
        row,
        now,
        ..
    } = subject;
    let feed = &screen.board.feeds[source];
    let place = feed
        .address
        .host
        .clone()
        .unwrap_or_else(|| words::tail(&feed.name, 16));
    let place = theme.faint(if screen.board.is_fleet() {
        format!("{} ", words::excerpt(&place, 20))
    } else {
        String::new()
    });
    let name = Line::from(vec![
        place,
        styled(
            words::excerpt(subject.run().name(), 40),
            Style::new().bold(),
        ),
    ]);
    let Some(finding) = report.finding_of(row) else {
        return joined([name, styled("ok", theme.ok).into()], "  ");
    };
    let verdict = report.rows[row].verdict;
    let badge = if verdict == Verdict::Stranded {
        theme.stranded
    } else {
        theme.suspect
    };
    let badge = styled(
        format!("{} {}", verdict.word(), words::ticking(now - finding.since)),
        badge,
    );
    let code = theme.faint(report.rows[row].code.unwrap_or(finding.code).name());
    let hushed = styled(
        screen.ack(source, finding).map_or("", |ack| ack.word()),
        theme.waiting,
    );
    joined([name, badge.into(), code.into(), hushed.into()], "  ")
}

fn advice(theme: &Theme, screen: &Screen, subject: Subject) -> Line<'static> {
    let Some(finding) = subject.report.finding_of(subject.row) else {
        return Line::default();
    };
    let mut what = finding.action.word().to_owned();
    if finding.index != subject.row {
        what += &format!(
            " {}",
            words::excerpt(subject.report.run(finding.index).name(), 24)
        );
    }
    let up = subject.report.context().gateway.is_up();
    what += match finding.needs {
        Ok(Needs::GatewayUp) if !up => " (needs the gateway)",
        Ok(Needs::GatewayDown) if up => " (staged)",
        Err(_) => " (not possible here)",
        _ => "",
    };
    theme.hint(screen, Action::Recommended, what)
}

/// The recovery command, with `~` for the home directory.
pub fn recovery(screen: &Screen, subject: Subject) -> Option<String> {
    let feed = &screen.board.feeds[subject.source];
    Some(
        screen
            .recovery(subject)?
            .replace(&feed.address.to_string(), &feed.name),
    )
}

/// The finding's sentence or, for a healthy run, its task.
pub fn explain(sheet: &mut Sheet, subject: Subject) {
    let (theme, report) = (sheet.theme, subject.report);
    match (report.finding_of(subject.row), subject.detail) {
        (Some(finding), _) if finding.index == subject.row => {
            sheet.text(&finding.summary, Style::new())
        }
        (Some(finding), _) => {
            let cause = words::excerpt(report.run(finding.index).name(), 40);
            let tie = if report.rows[subject.row].code == Some(finding.code) {
                "As with"
            } else {
                "It waits on"
            };
            sheet.text(&format!("{tie} {cause}: {}", finding.summary), Style::new());
        }
        (None, Some(Ok(detail))) => {
            let task = words::excerpt(&detail.task, sheet.width * 2);
            sheet.hanging(
                theme.faint("Task  "),
                Span::raw("      "),
                &task,
                Style::new(),
            );
        }
        (None, Some(Err(why))) => sheet.text(why, theme.suspect),
        (None, None) => {}
    }
}

pub fn surfaces(theme: &Theme, subject: Subject, width: u16) -> Line<'static> {
    if subject.report.context().gateway == Gateway::NotNeeded {
        return Line::default();
    }
    let surfaces = crate::runtimes::surfaces(subject.report, subject.row);
    let disagree = surfaces.disagree();
    let style = if disagree {
        theme.suspect
    } else {
        Style::new()
    };
    let answer = |surface: &str, answer: Option<String>| {
        let answer = answer.map_or(theme.faint("-"), |answer| styled(answer, style));
        (
            0,
            Line::from(vec![theme.faint(format!("{surface}: ")), answer]),
        )
    };
    let [list, task, wait] = surfaces.texts().map(|text| text.map(String::from));
    let answers = [
        answer("list", list),
        answer("tasks", task),
        answer("agents_wait", wait),
    ];
    let marked = (
        0,
        styled(if disagree { "≠ disagree" } else { "" }, theme.stranded).into(),
    );
    let line = |who: &'static str| {
        [(1, Line::from(who))]
            .into_iter()
            .chain(answers.clone())
            .chain([marked.clone()])
            .collect::<Vec<_>>()
    };
    match fitted(line("OpenClaw says"), "  ", usize::MAX >> 1) {
        whole if whole.width() <= width.into() => whole,
        _ => fitted(line("OpenClaw"), "  ", width.into()),
    }
}
