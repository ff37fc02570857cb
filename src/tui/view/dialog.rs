//! The box in which a remedy is reviewed, confirmed and followed.

use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, last_row, row, styled};
use super::sheet::Sheet;
use super::{editor, journal, plan, words};
use crate::model::plan::Action as Remedy;
use crate::support::text::count;
use crate::tui::action::{Action, Motion};
use crate::tui::model::Screen;
use crate::tui::model::dialog::{Dialog, Job, Phase};
use crate::tui::theme::Theme;

const MAX_WIDTH: u16 = 104;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, dialog: &Dialog) {
    let (theme, width) = (canvas.theme, (area.width - area.width / 40).min(MAX_WIDTH));
    let mut sheet = Sheet::new(theme, width.saturating_sub(4));
    let roomy = area.height >= 30;
    match (&dialog.phase, &dialog.job) {
        (Phase::Planning | Phase::Review, Job::Remedy(_)) => {
            plan::describe(&mut sheet, screen, dialog, roomy)
        }
        (Phase::Planning | Phase::Review, Job::Undo { entry, .. }) => {
            journal::describe_undo(&mut sheet, entry)
        }
        (Phase::Editing(input), _) => {
            let (lines, cursor) = editor::lines(input, sheet.width);
            let room = usize::from(area.height.saturating_sub(5)).max(1);
            sheet.lines.extend(
                lines
                    .into_iter()
                    .skip((cursor + 1).saturating_sub(room))
                    .take(room),
            );
            sheet
                .lines
                .resize(sheet.lines.len().max(room.min(5)), Line::default());
        }
        (Phase::Running | Phase::Finished, _) => results(&mut sheet, screen, dialog),
    }
    let padding = u16::from(sheet.lines.len() + 5 <= area.height.into());
    let height = u16::try_from(sheet.lines.len())
        .unwrap_or(u16::MAX)
        .saturating_add(4 + padding)
        .min(area.height);
    let frame = area.centered(Constraint::Length(width), Constraint::Length(height));
    let tone = match dialog.phase {
        Phase::Finished if dialog.succeeded() => theme.ok,
        Phase::Finished => theme.stranded,
        Phase::Review if !dialog.can_confirm() => theme.suspect,
        _ if dialog.intents().any(|intent| intent.action == Remedy::Kill) => theme.stranded,
        _ => theme.accent,
    };
    canvas.clear(frame.outer(Margin::new(2, 0)));
    let inner = canvas.frame(frame, tone.not_bold());
    let source = dialog
        .source()
        .map(|source| theme.faint(words::tail(&screen.board.feeds[source].name, 32)));
    canvas.caption(
        row(frame, 0),
        styled(title(screen, dialog), tone.bold()).into(),
        source.map(Line::from).unwrap_or_default(),
    );
    let body = Rect {
        y: inner.y + padding,
        height: inner.height.saturating_sub(2 + padding),
        ..inner
    };
    let more = dialog
        .scroll
        .window(sheet.lines.len(), body.height.into())
        .end
        < sheet.lines.len();
    canvas.put_page(body, sheet.lines, &dialog.scroll);
    let rest = canvas.put_right(last_row(inner), buttons(theme, screen, dialog, tone));
    let state = match dialog.phase {
        Phase::Running => progress(theme, dialog, 16),
        Phase::Finished if dialog.expected() > 1 => styled(dialog.tally(), tone).into(),
        _ => Line::default(),
    };
    let more = styled(if more { "↓ more below" } else { "" }, theme.suspect);
    canvas.put(
        Rect {
            width: rest.width.saturating_sub(2),
            ..rest
        },
        joined([state, more.into()], "   "),
    );
}

fn verb(dialog: &Dialog) -> &'static str {
    match dialog.intents().next().map(|intent| intent.action) {
        None => "Undo",
        Some(first) if !dialog.is_only(first) => "Repair",
        Some(Remedy::Admit) => "Admit",
        Some(Remedy::Kill) => "Kill",
        Some(Remedy::Redeliver) => "Redeliver",
        Some(Remedy::Resume) => "Resume",
        Some(Remedy::Dismiss) => "Dismiss",
    }
}

fn title(screen: &Screen, dialog: &Dialog) -> String {
    let what = match (&dialog.job, dialog.only()) {
        (Job::Undo { entry, .. }, _) => journal::summary(entry),
        (_, Some((source, intent))) => {
            let run = screen.board.feeds[source]
                .report()
                .and_then(|report| report.find(&intent.id));
            words::excerpt(run.map_or(&intent.id, |run| run.name()), 40)
        }
        _ => count(dialog.intents().count(), "run"),
    };
    match (&dialog.phase, verb(dialog)) {
        (Phase::Editing(_), _) => format!("The answer of {what}"),
        (_, "Admit") => format!("Force-admit {what}"),
        (_, verb) => format!("{verb} {what}"),
    }
}

/// The highlighted button is the one that enter presses, and that never carries out a plan.
fn buttons(theme: &Theme, screen: &Screen, dialog: &Dialog, tone: Style) -> Line<'static> {
    let default = |what: &str| Line::from(styled(format!(" {what} "), theme.brand));
    match (&dialog.phase, screen.keymap.key_of(Action::Confirm)) {
        (Phase::Review, Some(key)) if dialog.can_confirm() => {
            let verb = if dialog.is_staged() {
                "Stage"
            } else {
                verb(dialog)
            };
            joined(
                [
                    styled(format!("[{key}] {verb}"), tone.bold()).into(),
                    default("Cancel"),
                ],
                "   ",
            )
        }
        (Phase::Planning | Phase::Review, _) => default("Cancel"),
        (Phase::Editing(_), _) => default("Review"),
        (Phase::Running, _) => default("Hide"),
        (Phase::Finished, _) => default("Close"),
    }
}

pub fn progress(theme: &Theme, dialog: &Dialog, cells: usize) -> Line<'static> {
    let (done, all) = (dialog.results.len(), dialog.expected().max(1));
    let filled = (cells * done / all).min(cells);
    let bar = [
        styled("━".repeat(filled), theme.accent),
        styled("─".repeat(cells - filled), theme.border),
    ];
    bar.into_iter()
        .chain([
            Span::raw(format!(" {done} of {all}  ")),
            theme.faint(dialog.doing.clone()),
        ])
        .collect()
}

fn results(sheet: &mut Sheet, screen: &Screen, dialog: &Dialog) {
    let theme = sheet.theme;
    for (source, why) in &dialog.errors {
        sheet.field(
            "✕ failed",
            &format!("{}: {why}", screen.board.feeds[*source].name),
            theme.stranded,
        );
    }
    let mut results: Vec<_> = dialog.results.iter().map(|(_, result)| result).collect();
    if matches!(dialog.phase, Phase::Finished) {
        results.sort_by_key(|result| result.status.is_success());
    }
    for result in results {
        journal::describe_result(sheet, result, dialog.expected() > 3);
    }
    if matches!(dialog.phase, Phase::Running) {
        let doing = Some(&*dialog.doing).filter(|doing| !doing.is_empty());
        sheet.field("◇ working", doing.unwrap_or("starting"), theme.active);
    }
}

pub fn hints(theme: &Theme, screen: &Screen, dialog: &Dialog) -> Vec<(u8, Line<'static>)> {
    let hint = |spare, offered: bool, action, what| {
        (
            spare,
            if offered {
                theme.hint(screen, action, what)
            } else {
                Line::default()
            },
        )
    };
    let scroll = hint(
        3,
        dialog.scroll.can_move(),
        Action::Move(Motion::Down),
        "scroll",
    );
    match dialog.phase {
        Phase::Editing(_) => [
            ("enter", "review"),
            ("ctrl-j", "new line"),
            ("ctrl-u", "clear"),
            ("esc", "discard"),
        ]
        .map(|(key, what)| (1, theme.key(key, what)))
        .into(),
        Phase::Planning => vec![
            (0, styled("Making the plan…", theme.active).into()),
            hint(1, true, Action::Back, "stops"),
        ],
        Phase::Review => vec![
            hint(0, dialog.can_confirm(), Action::Confirm, "confirm"),
            hint(0, true, Action::Back, "cancel"),
            hint(
                1,
                dialog.can_edit(),
                Action::EditAnswer,
                if dialog.answer().is_some() {
                    "edit answer"
                } else {
                    "give an answer"
                },
            ),
            hint(
                1,
                dialog.next_answer().is_some(),
                Action::NextAnswer,
                "other answer",
            ),
            hint(
                2,
                dialog.can_stage(),
                Action::Stage,
                if dialog.is_staged() {
                    "do it now"
                } else {
                    "stage instead"
                },
            ),
            hint(
                2,
                !dialog.can_confirm() && !dialog.is_only(Remedy::Kill),
                Action::Remedy(Remedy::Kill),
                "kill instead",
            ),
            hint(
                2,
                !dialog.can_confirm()
                    && screen
                        .subject()
                        .is_some_and(|subject| subject.report.finding_of(subject.row).is_some()),
                Action::Recommended,
                "recommended remedy",
            ),
            scroll,
        ],
        Phase::Running => vec![
            hint(0, true, Action::Back, "hide; the remedy goes on"),
            scroll,
        ],
        Phase::Finished => {
            let untold = screen.journal.untold(screen.now).next().is_some();
            vec![
                hint(0, true, Action::Open, "close"),
                hint(1, untold, Action::Nudge, "nudge the parent"),
                scroll,
            ]
        }
    }
}
