//! The box in which a remedy is reviewed, confirmed and followed.

use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, joined, last_row, row, styled};
use super::editor;
use super::text_page::TextPage;
use crate::model::detail::Origin;
use crate::model::plan::Action as Remedy;
use crate::present::facts::{Facts, Tone};
use crate::present::{journal_facts, plan_text, words};
use crate::runtimes::untested_edit_warning;
use crate::source::entry::Status;
use crate::support::text::count;
use crate::tui::action::KeyAction;
use crate::tui::model::Screen;
use crate::tui::model::dialog::{Dialog, DialogJob, DialogPhase, EditedText};
use crate::tui::theme::Theme;

const MAX_WIDTH: u16 = 104;
/// The text is wrapped again for each frame. `--dry-run` prints a longer plan in full.
const MAX_STEPS_IN_FULL: usize = 200;

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect, dialog: &Dialog) {
    let theme = canvas.theme;
    let width = (area.width - area.width / 40).min(MAX_WIDTH);
    let mut text_page = TextPage::new(theme, width.saturating_sub(4)).with_name_width(11);
    if let (DialogPhase::Review, Some(reason)) = (&dialog.phase, &dialog.reason) {
        let mut facts = Facts::default();
        facts.text("Reason", reason);
        text_page.facts(&facts);
    }
    match (&dialog.phase, &dialog.job) {
        (DialogPhase::Planning | DialogPhase::Review, DialogJob::Remedy(_)) => {
            write_plans(&mut text_page, screen, dialog)
        }
        (DialogPhase::Planning | DialogPhase::Review, DialogJob::Undo { entry, source }) => {
            let mut facts = journal_facts::undo(entry);
            let report = screen.lists.sources[*source].report();
            let report = report.filter(|_| entry.backup.is_some());
            let warning = report.and_then(|report| untested_edit_warning(report.context()));
            facts.each("Risk", warning.map(|warning| Tone::Warning.of(warning)));
            text_page.facts(&facts);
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
            text_page.facts(&results(screen, dialog))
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

fn verb(dialog: &Dialog) -> String {
    match dialog.intents().next().map(|intent| intent.action) {
        None => "Undo".into(),
        Some(first) if dialog.is_only(first) => format!("{first:?}"),
        Some(_) => "Remedy".into(),
    }
}

fn title(screen: &Screen, dialog: &Dialog) -> String {
    let what = match (&dialog.job, dialog.only()) {
        (DialogJob::Undo { entry, .. }, _) => journal_facts::summary(entry),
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
                "Stage".into()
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
    let meter = words::meter(done as f64 / all as f64, cells);
    Line::from(vec![
        styled(meter, theme.accent),
        Span::raw(format!(" {done} of {all}  ")),
        theme.muted_text(&dialog.doing),
    ])
}

/// Changes and risks come first, because answers and messages can be long.
fn write_plans(page: &mut TextPage, screen: &Screen, dialog: &Dialog) {
    let sources = &screen.lists.sources;
    let mut problems = Facts::default();
    for part in dialog.parts() {
        if let Err(why) = &part.plan {
            let text = format!("{}: {why}", sources[part.source].name);
            problems.text("No plan", Tone::Bad.of(text));
        }
    }
    let is_single = dialog.only().is_some();
    if is_single {
        let refusals = dialog.refusals();
        problems.each("Refused", refusals.map(|one| Tone::Warning.of(&one.why)));
    }
    page.facts(&problems);
    if dialog.shows_calls {
        for step in dialog.steps().take(MAX_STEPS_IN_FULL) {
            page.gap();
            page.facts(&plan_text::step_in_full(step));
        }
    } else if is_single {
        for step in dialog.steps() {
            page.facts(&plan_text::step_in_brief(step));
        }
    } else {
        page.facts(&plan_text::totals(&Vec::from_iter(dialog.plans())));
        for part in dialog.parts() {
            let Ok(plan) = &part.plan else { continue };
            page.gap();
            if dialog.source().is_none() {
                page.heading(&sources[part.source].name);
            }
            page.facts(&plan_text::run_list(plan));
        }
    }
    if !dialog.can_confirm() {
        // The operator can still change a text that was refused.
        let mut refused = Facts::default();
        let answer = dialog.answer().map(|answer| answer.text.as_str());
        if let Some(text) = answer.or(dialog.message()) {
            let origin = dialog
                .answer()
                .map_or(Origin::Operator, |answer| answer.origin);
            refused.text("Text", origin.describe());
            refused.quote(text);
        }
        page.facts(&refused);
    }
}

fn results(screen: &Screen, dialog: &Dialog) -> Facts {
    let mut facts = Facts::default();
    for (source, why) in &dialog.errors {
        let name = &screen.lists.sources[*source].name;
        facts.text("failed", Tone::Bad.of(format!("{name}: {why}")));
    }
    let mut results: Vec<_> = dialog.results.iter().map(|(_, result)| result).collect();
    if matches!(dialog.phase, DialogPhase::Finished) {
        // A failure needs attention. A refusal was in the plan already, so it comes last.
        results
            .sort_by_key(|result| (result.status == Status::Refused, result.status.is_success()));
    }
    for result in results {
        journal_facts::add_result(&mut facts, result, dialog.expected() > 3);
    }
    if matches!(dialog.phase, DialogPhase::Running) {
        let doing = Some(&*dialog.doing).filter(|doing| !doing.is_empty());
        facts.text("working", Tone::Active.of(doing.unwrap_or("starting")));
    }
    facts
}
