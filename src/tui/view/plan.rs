//! The text of a plan, which the operator reads before confirming it.

use foldhash::HashSet;
use ratatui::style::Style;
use ratatui::text::Span;

use super::canvas::styled;
use super::text_page::TextPage;
use super::words::excerpt;
use crate::model::detail::Answer;
use crate::model::plan::{NextStep, Step};
use crate::support::text::count;
use crate::tui::model::Screen;
use crate::tui::model::dialog::Dialog;

/// Writes the changes and risks first, because the answer and the messages can be long.
pub fn describe(text_page: &mut TextPage, screen: &Screen, dialog: &Dialog, roomy: bool) {
    let theme = text_page.theme;
    let gap = |text_page: &mut TextPage| {
        if roomy {
            text_page.gap();
        }
    };
    for part in dialog.parts() {
        if let Err(why) = &part.plan {
            text_page.field(
                "No plan",
                &format!("{}: {why}", screen.lists.sources[part.source].name),
                theme.stranded,
            );
        }
    }
    let steps: Vec<_> = dialog.steps().collect();
    let single = dialog.only().is_some();
    if single {
        dialog
            .refusals()
            .for_each(|refusal| text_page.field("Refused", &refusal.why, theme.suspect));
        steps.iter().for_each(|step| touches(text_page, step));
    } else {
        let changed_runs = steps.iter().map(|step| step.touches.len()).sum();
        let refused = Some(dialog.refusals().count()).filter(|&refused| refused > 0);
        let refused = refused.map_or_else(String::new, |refused| format!("; {refused} refused"));
        text_page.field(
            "Changes",
            &format!(
                "{} in {}, in the order below{refused}",
                count(changed_runs, "run"),
                count(steps.len(), "step")
            ),
            Style::new().bold(),
        );
    }
    gap(text_page);
    each_once(
        text_page,
        "Route",
        steps.iter().map(|step| step.route.describe()),
        Style::new(),
    );
    gap(text_page);
    let impossible = steps_that_the_demo_cannot_take(screen, dialog);
    let risks = steps
        .iter()
        .flat_map(|step| &step.risks)
        .filter(|risk| !impossible.contains(risk));
    each_once(text_page, "Risk", risks.map(String::as_str), theme.suspect);
    gap(text_page);
    if !single {
        list(text_page, screen, dialog);
    } else if let Some(answer) = dialog.answer() {
        describe_answer(text_page, dialog, answer);
    }
    if let Some(message) = dialog.message()
        && steps.iter().all(|step| step.messages().next().is_none())
    {
        text_page.field("Message", "from you", Style::new());
        text_page.quote(message, theme.muted);
    }
    let turns = steps.iter().flat_map(|step| step.messages()).count();
    for (number, message) in steps
        .iter()
        .flat_map(|step| step.messages())
        .take(if single { usize::MAX } else { 1 })
        .enumerate()
    {
        gap(text_page);
        let what = match (single, turns) {
            (true, _) | (_, 1) => "goes to an agent that has tools, which may act on it".into(),
            _ => {
                format!("the first of {turns}; each goes to an agent that has tools")
            }
        };
        text_page.field(
            if number == 0 { "Message" } else { "Then" },
            &what,
            Style::new(),
        );
        text_page.quote(message, theme.muted);
    }
}

/// The descriptions of the next steps that need a gateway. In the demo, nobody can start one.
fn steps_that_the_demo_cannot_take(screen: &Screen, dialog: &Dialog) -> Vec<String> {
    if !screen.is_demo {
        return Vec::new();
    }
    let mut descriptions = Vec::new();
    for part in dialog.parts() {
        let steps = part.plan.iter().flat_map(|plan| &plan.steps);
        let next_steps = steps.flat_map(|step| &step.next);
        let impossible = next_steps.filter(|next| !screen.can_take(part.source, next));
        descriptions.extend(impossible.map(NextStep::describe));
    }
    descriptions
}

fn touches(text_page: &mut TextPage, step: &Step) {
    for (number, touch) in step.touches.iter().enumerate() {
        let spans = [
            styled(excerpt(&touch.label, 40), Style::new().bold()),
            Span::raw(format!("  {}  ", touch.change)),
            text_page.theme.muted_text(excerpt(&touch.id, 36)),
        ];
        text_page.short_field(if number == 0 { "Changes" } else { "" }, spans);
    }
}

fn each_once<'a>(
    text_page: &mut TextPage,
    mut label: &str,
    texts: impl Iterator<Item = &'a str>,
    style: Style,
) {
    let mut seen = HashSet::default();
    for text in texts.filter(|text| seen.insert(*text)) {
        text_page.field(std::mem::take(&mut label), text, style);
    }
}

fn describe_answer(text_page: &mut TextPage, dialog: &Dialog, answer: &Answer) {
    let position = dialog
        .candidates
        .iter()
        .position(|candidate| candidate == answer);
    let place = match position {
        Some(at) if dialog.candidates.len() > 1 => {
            format!(" ({} of {})", at + 1, dialog.candidates.len())
        }
        _ => String::new(),
    };
    text_page.field(
        "Answer",
        &format!("{}{place}", answer.origin.describe()),
        Style::new(),
    );
    text_page.quote(&answer.text, text_page.theme.ok);
}

/// Writes one line for each run of a plan with several runs.
fn list(text_page: &mut TextPage, screen: &Screen, dialog: &Dialog) {
    let theme = text_page.theme;
    for part in dialog.parts() {
        let Ok(plan) = &part.plan else { continue };
        if dialog.source().is_none() {
            text_page.gap();
            text_page.line(styled(
                screen.lists.sources[part.source].name.clone(),
                theme.accent,
            ));
        }

        for step in &plan.steps {
            let name =
                |label: &str| styled(format!("{:<18} ", excerpt(label, 40)), Style::new().bold());
            let answer = step.intent.answer.as_ref().map(|answer| {
                let guess = styled(
                    if answer.origin.is_guess() {
                        "a guess: "
                    } else {
                        ""
                    },
                    theme.suspect,
                );
                [
                    guess,
                    theme.muted_text(format!("“{}”", excerpt(&answer.text, text_page.width))),
                ]
            });
            text_page.short_field(
                step.intent.action.word(),
                [name(&step.label)]
                    .into_iter()
                    .chain(answer.into_iter().flatten()),
            );
            for touch in step
                .touches
                .iter()
                .filter(|touch| touch.id != step.intent.id)
            {
                let change = theme.muted_text(touch.change.to_string());
                text_page.short_field("", [styled("╰ ", theme.border), name(&touch.label), change]);
            }
        }
        for refusal in &plan.refusals {
            let why = format!("{}: {}", excerpt(&refusal.label, 40), refusal.why);
            text_page.field("refused", &why, theme.muted);
        }
    }
}
