//! The last row: the filter's prompt, a notice, the progress of a job, or hints for keys.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::canvas::{Canvas, fitted, inset, styled};
use super::{dialog, editor};
use crate::model::plan::Action as Remedy;
use crate::model::{Execution, Gateway};
use crate::tui::action::{KeyAction, Motion, Tab};
use crate::tui::model::{Overlay, Screen};
use crate::tui::theme::Theme;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    canvas.buffer.set_style(area, theme.bar);
    let area = canvas.put(area, " ");
    if screen.active_prompt().open {
        let help = match &screen.active_prompt().error {
            Some(error) => styled(error.clone(), theme.suspect),
            None if screen.open_run().is_some() => {
                theme.muted_text("searches tools, arguments and results")
            }
            None => theme.muted_text("word  !word  is:failed  is:stranded  on:host"),
        };
        let rest = canvas.put(area, styled("/", theme.accent));
        let rest = canvas.put(
            rest,
            editor::one_line(&screen.active_prompt().input, rest.width),
        );
        canvas.put_right(inset(rest, 1), help);
    } else if let Some(notice) = &screen.notice {
        canvas.put(area, styled(&notice.text, theme.tone(notice.tone)));
    } else if let Some(running) = screen.dialog.as_ref().filter(|dialog| dialog.hidden) {
        canvas.put(area, dialog::progress(theme, running, 12));
    } else {
        canvas.put(
            area,
            fitted(
                hints(theme, screen, canvas.facts.max_scroll > 0),
                "  ",
                area.width.into(),
            ),
        );
    }
}

/// The hints for the current view, each with its drop order (see [`fitted`]).
fn hints(theme: &Theme, screen: &Screen, can_scroll: bool) -> Vec<(u8, Line<'static>)> {
    use KeyAction as A;
    if let Some(dialog) = screen.shown_dialog() {
        return dialog::hints(theme, screen, dialog, can_scroll);
    }
    let admit = A::Remedy(Remedy::Admit);
    let kill = A::Remedy(Remedy::Kill);
    let retry = A::Remedy(Remedy::Retry);
    let send = A::Remedy(Remedy::Send);
    let here: &[(u8, KeyAction, &str)] = match (&screen.overlay, screen.tab) {
        (Some(Overlay::Run(_)), _) => &[
            (1, A::NextTab, "next page"),
            (2, A::OpenLog, "log"),
            (2, A::Copy, "copy"),
            (3, A::Recommended, "remedy"),
            (3, admit, "admit"),
            (3, kill, "kill"),
            (3, retry, "retry"),
            (3, send, "send"),
            (0, A::Back, "back"),
        ],
        (Some(Overlay::Log(log_view)), _) => &[
            (
                1,
                A::Open,
                if log_view.is_selected_unfolded() {
                    "fold"
                } else {
                    "unfold"
                },
            ),
            (1, A::Filter, "search"),
            (
                1,
                A::Freeze,
                if log_view.is_following {
                    "pause"
                } else {
                    "follow"
                },
            ),
            (2, A::Copy, "copy"),
            (3, kill, "kill"),
            (3, send, "send"),
            (0, A::Back, "back"),
        ],
        (Some(Overlay::Help { legend_first, .. }), _) => &[
            (1, A::Move(Motion::Down), "scroll"),
            (
                0,
                A::NextTab,
                if *legend_first {
                    "keys"
                } else {
                    "legend: what the words mean"
                },
            ),
            (0, A::Back, "back"),
        ],
        (Some(_), _) => &[(1, A::Move(Motion::Down), "scroll"), (0, A::Back, "back")],
        (None, Tab::Journal) => &[
            (1, A::Undo, "undo"),
            (2, A::Open, "detail"),
            (3, A::Nudge, "tell parents"),
            (3, A::Copy, "copy id"),
        ],
        (None, Tab::History) => &[(1, A::Open, "detail"), (2, A::Copy, "copy id")],
        (None, Tab::Sources) => &[
            (1, A::Open, "detail"),
            (2, A::NextStranded, "next stranded"),
        ],
        (None, Tab::Inbox) => &[
            (1, A::Recommended, "remedy"),
            (2, A::Remedy(Remedy::Redeliver), "redeliver"),
            (3, A::Remedy(Remedy::Dismiss), "dismiss"),
            (1, A::FetchMemory, "ask the gateway"),
            (4, A::Filter, "filter"),
            (4, A::Open, "detail"),
        ],
        (None, Tab::Runs | Tab::Waterfall) => &[
            (3, A::Recommended, "remedy"),
            (1, admit, "admit"),
            (1, kill, "kill"),
            (1, retry, "retry"),
            (1, send, "send"),
            (2, A::NextStranded, "next stranded"),
            (2, A::Filter, "filter"),
            (2, A::OpenLog, "log"),
            (4, A::Open, "detail"),
            (5, A::Mark, "mark"),
            (6, A::Sort, "sort"),
            (6, A::StrandedOnly, "stranded only"),
            (7, A::ShowSettled, "settled"),
            (8, A::Acknowledge, "acknowledge"),
            (9, A::Freeze, "freeze"),
        ],
    };
    let always: &[_] = if screen.overlay.is_none() {
        &[(0, A::Help, "help"), (1, A::Quit, "quit")]
    } else {
        &[]
    };
    here.iter()
        .chain(always)
        .filter(|(_, action, _)| is_useful(screen, *action))
        .map(|&(drop_order, action, what)| (drop_order, theme.hint(screen, action, what)))
        .collect()
}

/// Whether an action has a use for the selected line. The footer has room for only a few hints.
fn is_useful(screen: &Screen, action: KeyAction) -> bool {
    let selected = screen.selected();
    let source = selected
        .map(|selected| selected.source)
        .or(screen.line().map(|line| line.source));
    let accepts_calls = source.is_some_and(|source| screen.accepts_calls(source));
    let has_marks = screen.lists.marked() > 0;
    let has_finding =
        selected.is_some_and(|selected| selected.report.finding_of(selected.row).is_some());
    let is_running = selected
        .is_some_and(|selected| matches!(selected.run().execution, Execution::Running { .. }));
    let can_retry = selected.is_some_and(|selected| {
        // A gateway takes no second result from a collector.
        let takes_result = selected.run().collector().is_none()
            || selected.report.context().gateway == Gateway::NotNeeded;
        selected.run().has_failed() && takes_result
    });
    match action {
        KeyAction::Nudge => screen.can_nudge(),
        KeyAction::FetchMemory => accepts_calls && !screen.read_only,
        KeyAction::OpenLog => selected.is_some(),
        KeyAction::Recommended => has_marks || has_finding,
        KeyAction::Remedy(Remedy::Admit) => has_marks || (has_finding && !is_running),
        KeyAction::Remedy(Remedy::Kill) => {
            has_marks || selected.is_none_or(|selected| !selected.report.rows[selected.row].settled)
        }
        KeyAction::Remedy(Remedy::Retry) => accepts_calls && can_retry,
        KeyAction::Remedy(Remedy::Send) => accepts_calls && is_running,
        _ => true,
    }
}
