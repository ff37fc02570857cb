//! The last row: the filter's prompt, a notice, the progress of a job, or hints for keys.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::canvas::{Canvas, fitted, inset, styled};
use super::{dialog, editor};
use crate::model::plan::Action as Remedy;
use crate::present::order::Urgency;
use crate::present::words::excerpt;
use crate::tui::action::{KeyAction, KeyAction as A, Motion, Tab};
use crate::tui::model::dialog::{Dialog, DialogPhase};
use crate::tui::model::{Overlay, Screen};
use crate::tui::theme::Theme;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let theme = canvas.theme;
    canvas.buffer.set_style(area, theme.bar);
    let area = canvas.put(area, " ");
    if screen.active_prompt().open {
        let help = match &screen.active_prompt().error {
            Some(error) => styled(error.clone(), theme.suspect),
            None if screen.overlay.is_some() => {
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

/// A key to show: its drop order (see [`fitted`]), its action, and what that does.
type KeyHint = (u8, KeyAction, &'static str);

const ADMIT: KeyAction = A::Remedy(Remedy::Admit);
const KILL: KeyAction = A::Remedy(Remedy::Kill);
const RETRY: KeyAction = A::Remedy(Remedy::Retry);
const SEND: KeyAction = A::Remedy(Remedy::Send);
const SCROLL: KeyHint = (3, A::Move(Motion::Down), "scroll");
const BACK: KeyHint = (0, A::Back, "back");

fn hints(theme: &Theme, screen: &Screen, can_scroll: bool) -> Vec<(u8, Line<'static>)> {
    let (mut parts, mut hints) = match (screen.shown_dialog(), &screen.overlay) {
        (Some(dialog), _) => (
            dialog_texts(theme, screen, dialog),
            dialog_hints(screen, dialog),
        ),
        (None, Some(overlay)) => (Vec::new(), overlay_hints(overlay)),
        (None, None) => (Vec::new(), tab_hints(screen)),
    };
    if screen.shown_dialog().is_none() {
        hints.retain(|&(_, action, _)| is_useful(screen, action));
    }
    for hint @ (drop_order, action, what) in hints {
        if can_scroll || hint != SCROLL {
            parts.push((drop_order, theme.hint(screen, action, what)));
        }
    }
    parts
}

fn overlay_hints(overlay: &Overlay) -> Vec<KeyHint> {
    match overlay {
        Overlay::Run(_) => vec![
            (1, A::NextTab, "next page"),
            (2, A::OpenLog, "log"),
            (2, A::Copy, "copy"),
            (3, A::Recommended, "remedy"),
            (3, ADMIT, "admit"),
            (3, KILL, "kill"),
            (3, RETRY, "retry"),
            (3, SEND, "send"),
            BACK,
        ],
        Overlay::Log(log_view) if log_view.feed.is_some() => vec![
            (1, A::Open, "unfold"),
            (1, A::Filter, "search"),
            (1, A::Freeze, "pause or follow"),
            (1, A::OpenLog, "this run alone"),
            (2, A::Copy, "copy"),
            BACK,
        ],
        Overlay::Log(log_view) => vec![
            if log_view.is_selected_unfolded() {
                (1, A::Open, "fold")
            } else {
                (1, A::Open, "unfold")
            },
            (1, A::Filter, "search"),
            if log_view.is_following {
                (1, A::Freeze, "pause")
            } else {
                (1, A::Freeze, "follow")
            },
            (2, A::Copy, "copy"),
            (3, KILL, "kill"),
            (3, SEND, "send"),
            BACK,
        ],
        Overlay::Help { legend_first, .. } => vec![
            SCROLL,
            match legend_first {
                true => (0, A::NextTab, "keys"),
                false => (0, A::NextTab, "legend: what the words mean"),
            },
            BACK,
        ],
        Overlay::Pane(_) => vec![SCROLL, BACK],
    }
}

fn tab_hints(screen: &Screen) -> Vec<KeyHint> {
    let mut hints = match screen.tab {
        Tab::Journal => vec![
            (1, A::Undo, "undo"),
            (2, A::Open, "detail"),
            (3, A::Nudge, "tell parents"),
            (3, A::Copy, "copy id"),
        ],
        Tab::Report => vec![(1, A::Expand, "another period")],
        Tab::History => vec![(1, A::Open, "open the run"), (2, A::Copy, "copy id")],
        Tab::Sources => vec![
            (1, A::Open, "detail"),
            (2, A::NextStranded, "next stranded"),
        ],
        Tab::Inbox => vec![
            (1, A::Recommended, "remedy"),
            (2, A::Remedy(Remedy::Redeliver), "redeliver"),
            (3, A::Remedy(Remedy::Dismiss), "dismiss"),
            (1, A::FetchMemory, "ask the gateway"),
            (4, A::Filter, "filter"),
            (4, A::Open, "detail"),
        ],
        Tab::Runs | Tab::Waterfall => vec![
            (1, A::Recommended, "remedy"),
            (1, ADMIT, "admit"),
            (1, KILL, "kill"),
            (1, RETRY, "retry"),
            (1, SEND, "send"),
            (2, A::NextStranded, "next"),
            (2, A::Filter, "filter"),
            (2, A::OpenLog, "log"),
            (4, A::Open, "detail"),
            (3, A::OpenFeed, "feed"),
            (3, A::Zoom, "zoom"),
            (3, A::Top, "top"),
            (5, A::Mark, "mark"),
            (6, A::Sort, "sort"),
            (6, A::HidePane, "pane"),
            (7, A::StrandedOnly, "stranded only"),
            (7, A::ShowSettled, "settled"),
            (5, A::Acknowledge, "acknowledge"),
            (9, A::Freeze, "freeze"),
        ],
    };
    hints.extend([(0, A::Help, "help"), (1, A::Quit, "quit")]);
    hints
}

/// The parts of a dialog's footer that are not in the table of actions.
fn dialog_texts(theme: &Theme, screen: &Screen, dialog: &Dialog) -> Vec<(u8, Line<'static>)> {
    const EDITOR_KEYS: [(&str, &str); 4] = [
        ("enter", "review"),
        ("ctrl-j", "new line"),
        ("ctrl-u", "clear"),
        ("esc", "discard"),
    ];
    let next_step = match (&dialog.phase, &screen.possible_next_steps(dialog)[..]) {
        (DialogPhase::Editing(..), _) => {
            return EDITOR_KEYS
                .map(|(key, what)| (1, theme.key(key, what)))
                .into();
        }
        (DialogPhase::Planning, _) => {
            return vec![(0, styled("Making the plan…", theme.active).into())];
        }
        (DialogPhase::Finished, [(_, next)]) => {
            let label = excerpt(&next.label, 24);
            format!("next step: {} {label}", next.action.word())
        }
        (DialogPhase::Finished, many @ [_, ..]) => format!("the {} next steps", many.len()),
        _ => return Vec::new(),
    };
    vec![(0, theme.hint(screen, A::Recommended, next_step))]
}

fn dialog_hints(screen: &Screen, dialog: &Dialog) -> Vec<KeyHint> {
    match dialog.phase {
        DialogPhase::Editing(..) => Vec::new(),
        DialogPhase::Planning => vec![(1, A::Back, "stops")],
        DialogPhase::Review => review_hints(screen, dialog),
        DialogPhase::Running => vec![(0, A::Back, "hide; the remedy goes on"), SCROLL],
        DialogPhase::Finished if screen.can_nudge() => {
            vec![
                (0, A::Open, "close"),
                (1, A::Nudge, "tell the parent"),
                SCROLL,
            ]
        }
        DialogPhase::Finished => vec![(0, A::Open, "close"), SCROLL],
    }
}

fn review_hints(screen: &Screen, dialog: &Dialog) -> Vec<KeyHint> {
    let can_confirm = dialog.can_confirm();
    let edit = match (dialog.message(), dialog.answer()) {
        (Some(_), _) => "edit message",
        (_, Some(_)) => "edit answer",
        _ => "give an answer",
    };
    let stage = if dialog.is_staged() {
        "do it now"
    } else {
        "stage"
    };
    let calls = if dialog.shows_calls {
        "in brief"
    } else {
        "calls, ids"
    };
    let selected = screen.selected();
    let has_finding = selected.is_some_and(|selected| selected.shown().finding().is_some());
    let offers = [
        (can_confirm, (0, A::Confirm, "confirm")),
        (true, (0, A::Back, "cancel")),
        (dialog.editable().is_some(), (1, A::EditAnswer, edit)),
        (
            dialog.next_answer().is_some(),
            (1, A::NextAnswer, "other answer"),
        ),
        (dialog.steps().next().is_some(), (1, A::ShowCalls, calls)),
        (can_confirm, (2, A::GiveReason, "reason")),
        (dialog.can_stage(), (2, A::Stage, stage)),
        (
            !can_confirm && !dialog.is_only(Remedy::Kill),
            (2, KILL, "kill instead"),
        ),
        (
            !can_confirm && has_finding,
            (2, A::Recommended, "recommended remedy"),
        ),
        (true, SCROLL),
    ];
    offers
        .into_iter()
        .filter_map(|(is_offered, hint)| is_offered.then_some(hint))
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
    let is_heading = screen.open_run().is_none() && screen.is_on_heading();
    let has_finding = selected.is_some_and(|selected| selected.shown().finding().is_some());
    match action {
        KeyAction::NextStranded => screen
            .lists
            .outlines()
            .any(|outline| outline.rank >= Urgency::Suspect),
        KeyAction::Nudge => screen.can_nudge(),
        KeyAction::Acknowledge => {
            has_finding || selected.is_some_and(|selected| selected.run().has_failed())
        }
        KeyAction::FetchMemory => accepts_calls && !screen.read_only,
        KeyAction::OpenLog => is_heading || selected.is_some(),
        KeyAction::Recommended | ADMIT | KILL if has_marks => true,
        KeyAction::Recommended | KeyAction::Remedy(_)
            if source.is_some_and(|source| screen.lists.sources[source].is_watched_only) =>
        {
            false
        }
        KeyAction::Recommended => selected
            .and_then(|selected| selected.shown().finding())
            .is_some_and(|finding| finding.needs.is_ok()),
        KILL if is_heading && screen.has_open_runs_below() => true,
        KeyAction::Remedy(remedy) => selected.is_some_and(|selected| {
            let run = selected.run();
            let is_running = run.is_running();
            let makes_sense = match remedy {
                Remedy::Admit => has_finding && !is_running,
                Remedy::Kill => !selected.report.rows[selected.row].settled && !run.is_idle(),
                Remedy::Retry => run.has_failed(),
                Remedy::Send => run.is_live(),
                _ => true,
            };
            makes_sense && screen.obstacle(selected, remedy).is_none()
        }),
        _ => true,
    }
}
