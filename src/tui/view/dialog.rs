//! The box in which a remedy is reviewed, confirmed and followed.

use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, last_row, row, styled};
use super::text_page::TextPage;
use super::{editor, journal, plan, words};
use crate::model::plan::Action as Remedy;
use crate::runtimes::openclaw::release::untested_edit_warning;
use crate::source::entry::Status;
use crate::support::text::count;
use crate::tui::action::{KeyAction, Motion};
use crate::tui::model::Screen;
use crate::tui::model::dialog::{Dialog, DialogJob, DialogPhase, EditedText};
use crate::tui::theme::Theme;

const MAX_WIDTH: u16 = 104;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, dialog: &Dialog) {
    let theme = canvas.theme;
    let width = (area.width - area.width / 40).min(MAX_WIDTH);
    let mut text_page = TextPage::new(theme, width.saturating_sub(4));
    let roomy = area.height >= 30;
    if let (DialogPhase::Review, Some(reason)) = (&dialog.phase, &dialog.reason) {
        text_page.field("Reason", reason, Style::new());
    }
    match (&dialog.phase, &dialog.job) {
        (DialogPhase::Planning | DialogPhase::Review, DialogJob::Remedy(_)) => {
            plan::describe(&mut text_page, screen, dialog, roomy)
        }
        (DialogPhase::Planning | DialogPhase::Review, DialogJob::Undo { entry, source }) => {
            let report = screen.lists.sources[*source].report();
            let warning = report.and_then(|report| untested_edit_warning(report.context()));
            if let (Some(warning), Some(_)) = (warning, &entry.backup) {
                text_page.field("Risk", warning, Style::new());
            }
            journal::describe_undo(&mut text_page, entry)
        }
        (DialogPhase::Editing(_, input), _) => {
            let (lines, cursor) = editor::lines(input, text_page.width);
            let room = usize::from(area.height.saturating_sub(5)).max(1);
            text_page.lines.extend(
                lines
                    .into_iter()
                    .skip((cursor + 1).saturating_sub(room))
                    .take(room),
            );
            text_page
                .lines
                .resize(text_page.lines.len().max(room.min(5)), Line::default());
        }
        (DialogPhase::Running | DialogPhase::Finished, _) => {
            results(&mut text_page, screen, dialog)
        }
    }
    let padding = u16::from(text_page.lines.len() + 5 <= area.height.into());
    let height = u16::try_from(text_page.lines.len())
        .unwrap_or(u16::MAX)
        .saturating_add(4 + padding)
        .min(area.height);
    let frame = area.centered(Constraint::Length(width), Constraint::Length(height));
    let tone = match dialog.phase {
        DialogPhase::Finished if dialog.succeeded() => theme.ok,
        DialogPhase::Finished => theme.stranded,
        DialogPhase::Review if !dialog.can_confirm() => theme.suspect,
        _ if dialog.intents().any(|intent| intent.action == Remedy::Kill) => theme.stranded,
        _ => theme.accent,
    };
    canvas.clear(frame.outer(Margin::new(2, 0)));
    let inner = canvas.frame(frame, tone.not_bold());
    let source = dialog
        .source()
        .map(|source| theme.muted_text(words::tail(&screen.lists.sources[source].name, 32)));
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
        .window(text_page.lines.len(), body.height.into())
        .end
        < text_page.lines.len();
    canvas.put_page(body, text_page.lines, &dialog.scroll);
    canvas.facts.shows_plan = matches!(dialog.phase, DialogPhase::Review) && !body.is_empty();
    let rest = canvas.put_right(last_row(inner), buttons(theme, screen, dialog, tone));
    let state = match dialog.phase {
        DialogPhase::Running => progress(theme, dialog, 16),
        DialogPhase::Finished if dialog.expected() > 1 => {
            styled(dialog.result_counts(), tone).into()
        }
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
        Some(first) if !dialog.is_only(first) => "Remedy",
        Some(Remedy::Admit) => "Admit",
        Some(Remedy::Kill) => "Kill",
        Some(Remedy::Redeliver) => "Redeliver",
        Some(Remedy::Resume) => "Resume",
        Some(Remedy::Dismiss) => "Dismiss",
        Some(Remedy::Retry) => "Retry",
        Some(Remedy::Send) => "Send",
    }
}

fn title(screen: &Screen, dialog: &Dialog) -> String {
    let what = match (&dialog.job, dialog.only()) {
        (DialogJob::Undo { entry, .. }, _) => journal::summary(entry),
        (_, Some((source, intent))) => {
            let run = screen.lists.sources[source]
                .report()
                .and_then(|report| report.find(&intent.id));
            words::excerpt(run.map_or(&intent.id, |run| run.name()), 40)
        }
        _ if dialog.can_confirm() => count(dialog.accepted_runs(), "run"),
        _ => count(dialog.intents().count(), "run"),
    };
    match (&dialog.phase, verb(dialog)) {
        (DialogPhase::Editing(EditedText::Answer, _), _) => format!("The answer of {what}"),
        (DialogPhase::Editing(EditedText::Message, _), _) => format!("The message to {what}"),
        (DialogPhase::Editing(EditedText::Reason, _), _) => "The reason, for the journal".into(),
        _ if dialog.message().is_some() => format!("Send a message to {what}"),

        (_, verb) => format!("{verb} {what}"),
    }
}

/// Enter presses the highlighted button, so that button never carries out a plan.
fn buttons(theme: &Theme, screen: &Screen, dialog: &Dialog, tone: Style) -> Line<'static> {
    let default = |what: &str| Line::from(styled(format!(" {what} "), theme.brand));
    match (&dialog.phase, screen.keymap.key_of(KeyAction::Confirm)) {
        (DialogPhase::Review, Some(key)) if dialog.can_confirm() => {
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
        (DialogPhase::Planning | DialogPhase::Review, _) => default("Cancel"),
        (DialogPhase::Editing(..), _) => default("Review"),
        (DialogPhase::Running, _) => default("Hide"),
        (DialogPhase::Finished, _) => default("Close"),
    }
}

pub fn progress(theme: &Theme, dialog: &Dialog, cells: usize) -> Line<'static> {
    let done = dialog.results.len();
    let all = dialog.expected().max(1);
    let filled = (cells * done / all).min(cells);
    let bar = [
        styled("━".repeat(filled), theme.accent),
        styled("─".repeat(cells - filled), theme.border),
    ];
    bar.into_iter()
        .chain([
            Span::raw(format!(" {done} of {all}  ")),
            theme.muted_text(dialog.doing.clone()),
        ])
        .collect()
}

fn results(text_page: &mut TextPage, screen: &Screen, dialog: &Dialog) {
    let theme = text_page.theme;
    for (source, why) in &dialog.errors {
        text_page.field(
            "✕ failed",
            &format!("{}: {why}", screen.lists.sources[*source].name),
            theme.stranded,
        );
    }
    let mut results: Vec<_> = dialog.results.iter().map(|(_, result)| result).collect();
    if matches!(dialog.phase, DialogPhase::Finished) {
        // A failure needs attention. A refusal was in the plan already, so it comes last.
        results
            .sort_by_key(|result| (result.status == Status::Refused, result.status.is_success()));
    }
    for result in results {
        journal::describe_result(text_page, result, dialog.expected() > 3);
    }
    if matches!(dialog.phase, DialogPhase::Running) {
        let doing = Some(&*dialog.doing).filter(|doing| !doing.is_empty());
        text_page.field("◇ working", doing.unwrap_or("starting"), theme.active);
    }
}

pub fn hints(
    theme: &Theme,
    screen: &Screen,
    dialog: &Dialog,
    can_scroll: bool,
) -> Vec<(u8, Line<'static>)> {
    let hint = |drop_order, offered: bool, action, what| {
        (
            drop_order,
            if offered {
                theme.hint(screen, action, what)
            } else {
                Line::default()
            },
        )
    };
    let scroll = hint(3, can_scroll, KeyAction::Move(Motion::Down), "scroll");
    match dialog.phase {
        DialogPhase::Editing(..) => [
            ("enter", "review"),
            ("ctrl-j", "new line"),
            ("ctrl-u", "clear"),
            ("esc", "discard"),
        ]
        .map(|(key, what)| (1, theme.key(key, what)))
        .into(),
        DialogPhase::Planning => vec![
            (0, styled("Making the plan…", theme.active).into()),
            hint(1, true, KeyAction::Back, "stops"),
        ],
        DialogPhase::Review => vec![
            hint(0, dialog.can_confirm(), KeyAction::Confirm, "confirm"),
            hint(0, true, KeyAction::Back, "cancel"),
            hint(
                1,
                dialog.editable().is_some(),
                KeyAction::EditAnswer,
                if dialog.message().is_some() {
                    "edit message"
                } else if dialog.answer().is_some() {
                    "edit answer"
                } else {
                    "give an answer"
                },
            ),
            hint(
                1,
                dialog.next_answer().is_some(),
                KeyAction::NextAnswer,
                "other answer",
            ),
            hint(2, dialog.can_confirm(), KeyAction::GiveReason, "reason"),
            hint(
                2,
                dialog.can_stage(),
                KeyAction::Stage,
                if dialog.is_staged() {
                    "do it now"
                } else {
                    "stage instead"
                },
            ),
            hint(
                2,
                !dialog.can_confirm() && !dialog.is_only(Remedy::Kill),
                KeyAction::Remedy(Remedy::Kill),
                "kill instead",
            ),
            hint(
                2,
                !dialog.can_confirm()
                    && screen
                        .selected()
                        .is_some_and(|selected| selected.report.finding_of(selected.row).is_some()),
                KeyAction::Recommended,
                "recommended remedy",
            ),
            scroll,
        ],
        DialogPhase::Running => vec![
            hint(0, true, KeyAction::Back, "hide; the remedy goes on"),
            scroll,
        ],
        DialogPhase::Finished => {
            vec![
                hint(0, true, KeyAction::Open, "close"),
                (0, next_step_hint(theme, screen, dialog)),
                hint(1, screen.can_nudge(), KeyAction::Nudge, "tell the parent"),
                scroll,
            ]
        }
    }
}

fn next_step_hint(theme: &Theme, screen: &Screen, dialog: &Dialog) -> Line<'static> {
    let what = match screen.possible_next_steps(dialog)[..] {
        [] => return Line::default(),
        [(_, next)] => format!(
            "next step: {} {}",
            next.action.word(),
            words::excerpt(&next.label, 24)
        ),
        ref many => format!("the {} next steps", many.len()),
    };
    theme.hint(screen, KeyAction::Recommended, what)
}
