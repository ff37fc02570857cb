//! The pane for the selected run: its finding, its four states, and what OpenClaw reports about it.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, fitted, inset, joined, last_row, row, styled};
use super::text_page::TextPage;
use super::{panels, words};
use crate::model::activity::Doing;
use crate::model::{Gateway, Needs};
use crate::present::{activity, cells};
use crate::support::clock::time_of_day;
use crate::tui::action::KeyAction;
use crate::tui::model::{Screen, SelectedRun};
use crate::tui::theme::Theme;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, selected: SelectedRun) {
    let theme = canvas.theme;
    let inner = canvas.frame(area, theme.border);
    canvas.caption(
        row(area, 0),
        title(theme, screen, selected),
        advice(theme, screen, selected),
    );
    canvas.caption(
        last_row(area),
        surfaces(theme, selected, area.width.saturating_sub(4)),
        Line::default(),
    );

    let mut why = TextPage::new(theme, inner.width);
    explain(&mut why, selected);
    if inner.height < 7 {
        return canvas.put_lines(inner, why.cut_to(inner.height.into()));
    }
    // A long explanation takes lines from the panels, so that its end is not cut off.
    let explanation_height =
        (why.lines.len() as u16).clamp(if inner.height > 8 { 3 } else { 2 }, inner.height - 3);
    if why.lines.len() < explanation_height.into()
        && let Some(Ok(command)) = recovery(screen, selected)
    {
        canvas.put(
            row(inner, usize::from(explanation_height) - 1),
            theme.muted_text(format!("$ {command}")),
        );
    }
    canvas.put_lines(inner, why.cut_to(explanation_height.into()));

    let rule = row(area, usize::from(explanation_height) + 1);
    canvas.fill(rule, "─", theme.border);
    canvas.put(rule, styled("├", theme.border));
    canvas.put_right(rule, styled("┤", theme.border));
    let below = Rect {
        y: rule.y,
        height: inner.height - explanation_height,
        width: area.width - 1,
        ..area
    };
    draw_panels(canvas, below, selected);
}

/// Draws the four panels side by side. The first row of `area` is the line that holds their titles.
fn draw_panels(canvas: &mut Canvas, area: Rect, selected: SelectedRun) {
    let theme = canvas.theme;
    let places: [Rect; 4] = Layout::horizontal([Constraint::Fill(1); 4]).areas(area);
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
        let mut text_page = TextPage::new(theme, text.width);
        panel(&mut text_page, selected, text.height.into());
        canvas.put_lines(text, text_page.cut_to(text.height.into()));
    }
}

pub fn title(theme: &Theme, screen: &Screen, selected: SelectedRun) -> Line<'static> {
    let SelectedRun {
        source,
        report,
        row,
        now,
        ..
    } = selected;
    let source_state = &screen.lists.sources[source];
    let place = source_state
        .address
        .host
        .clone()
        .unwrap_or_else(|| words::tail(&source_state.name, 16));
    let place = theme.muted_text(if screen.lists.is_fleet() {
        format!("{} ", words::excerpt(&place, 20))
    } else {
        String::new()
    });
    let name = Line::from(vec![
        place,
        styled(
            words::excerpt(selected.run().name(), 40),
            Style::new().bold(),
        ),
    ]);
    let Some(finding) = report.finding_of(row) else {
        return joined(
            [name, theme.cell(cells::verdict(report, row, now)).into()],
            "  ",
        );
    };
    let verdict = report.rows[row].verdict;
    let age = words::ticking(now - finding.since);
    let badge = styled(format!("{} {age}", verdict.word()), theme.verdict(verdict));
    let code = theme.muted_text(report.rows[row].code.unwrap_or(finding.code).name());
    let acknowledged = styled(
        screen
            .ack(source, report, finding)
            .map_or("", |ack| ack.word()),
        theme.waiting,
    );
    joined([name, badge.into(), code.into(), acknowledged.into()], "  ")
}

fn advice(theme: &Theme, screen: &Screen, selected: SelectedRun) -> Line<'static> {
    let Some(finding) = selected.report.finding_of(selected.row) else {
        return Line::default();
    };
    let mut what = finding.action.word().to_owned();
    if finding.index != selected.row {
        what += &format!(
            " {}",
            words::excerpt(selected.report.run(finding.index).name(), 24)
        );
    }
    let up = screen.accepts_calls(selected.source);
    what += match finding.needs {
        Ok(Needs::GatewayUp) if !up => " (needs the gateway)",
        Ok(Needs::GatewayDown) if up => " (staged)",
        Err(_) => " (not possible here)",
        _ => "",
    };
    theme.hint(screen, KeyAction::Recommended, what)
}

/// Like [`Screen::recovery`], with the source under its name on the screen.
pub fn recovery(screen: &Screen, selected: SelectedRun) -> Option<Result<String, String>> {
    let source_state = &screen.lists.sources[selected.source];
    let address = source_state.address.to_string();
    let recovery = screen.recovery(selected)?;
    Some(recovery.map(|command| command.replace(&address, &source_state.name)))
}

/// Writes the finding's explanation or, without a finding, the run's error, activity and task.
pub fn explain(text_page: &mut TextPage, selected: SelectedRun) {
    let report = selected.report;
    match report.finding_of(selected.row) {
        Some(finding) if finding.index == selected.row => {
            text_page.text(&finding.summary, Style::new())
        }
        Some(finding) => {
            let cause = words::excerpt(report.run(finding.index).name(), 40);
            let relation = if report.rows[selected.row].code == Some(finding.code) {
                "As with"
            } else {
                "It waits on"
            };
            text_page.text(
                &format!("{relation} {cause}: {}", finding.summary),
                Style::new(),
            );
        }
        None => explain_without_finding(text_page, selected),
    }
}

fn explain_without_finding(text_page: &mut TextPage, selected: SelectedRun) {
    let theme = text_page.theme;
    let mut field = |label: &str, text: &str, style| {
        let text = words::excerpt(text, text_page.width * 3);
        text_page.hanging(
            theme.muted_text(format!("{label:7}")),
            Span::raw(" ".repeat(7)),
            &text,
            style,
        );
    };
    if let Some(at) = selected.report.rows[selected.row].cut_off_at {
        let text = format!(
            "The gateway is down, so nothing runs this. It last moved at {}.",
            time_of_day(at)
        );
        field("State", &text, theme.stranded);
    }
    if let Some(error) = selected.run().error() {
        field("Error", error, theme.suspect);
    }
    if let Some(doing) = describe_activity(selected) {
        field("Doing", &doing, theme.active);
    }
    if let Some(remedy) = selected.history.and_then(words::last_remedy) {
        field("Remedy", &remedy.describe(), theme.ok);
    }
    if let Some(task) = selected.task() {
        field("Task", task, Style::new());
    }
    if let Some(Err(why)) = selected.detail {
        field("Unread", why, theme.suspect);
    }
}

/// What a running run is doing and since when, or why that is unknown.
pub fn describe_activity(selected: SelectedRun) -> Option<String> {
    let report = selected.report;
    if !selected.run().is_unended() {
        return None;
    }
    let Some((doing, _)) = activity::doing(report, selected.row) else {
        let why = report.why_activity_is_unknown(selected.row)?;
        return Some(format!("unknown: {why}"));
    };
    let facts = report.activity(selected.row)?;
    let since = facts.since.map_or_else(String::new, |since| {
        format!(", since {}", time_of_day(since))
    });
    match &facts.doing {
        Some(Doing::Approval { command, .. }) => Some(format!("{doing}{since}: {command}")),
        _ => Some(format!("{doing}{since}")),
    }
}

pub fn surfaces(theme: &Theme, selected: SelectedRun, width: u16) -> Line<'static> {
    if selected.report.context().gateway == Gateway::NotNeeded {
        return Line::default();
    }
    let surfaces = crate::runtimes::surfaces(selected.report, selected.row);
    let disagree = surfaces.disagree();
    let style = if disagree {
        theme.suspect
    } else {
        Style::new()
    };
    let answer = |surface: &str, answer: Option<String>| {
        let answer = answer.map_or(theme.muted_text("-"), |answer| styled(answer, style));
        (
            0,
            Line::from(vec![theme.muted_text(format!("{surface}: ")), answer]),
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
