//! A plan, as the operator reads it before saying yes.

use foldhash::HashSet;
use ratatui::style::Style;
use ratatui::text::Span;

use super::canvas::styled;
use super::sheet::Sheet;
use super::words::excerpt;
use crate::model::detail::Answer;
use crate::model::plan::Step;
use crate::support::text::count;
use crate::tui::model::Screen;
use crate::tui::model::dialog::Dialog;

/// What changes and what it risks come first, then the texts, which can be of any length.
pub fn describe(sheet: &mut Sheet, screen: &Screen, dialog: &Dialog, roomy: bool) {
    let theme = sheet.theme;
    let gap = |sheet: &mut Sheet| {
        if roomy {
            sheet.gap();
        }
    };
    for part in dialog.parts() {
        if let Err(why) = &part.plan {
            sheet.field(
                "No plan",
                &format!("{}: {why}", screen.board.feeds[part.source].name),
                theme.stranded,
            );
        }
    }
    let steps: Vec<_> = dialog.steps().collect();
    let single = dialog.only().is_some();
    if single {
        dialog
            .refusals()
            .for_each(|refusal| sheet.field("Refused", &refusal.why, theme.suspect));
        steps.iter().for_each(|step| touches(sheet, step));
    } else {
        let touched = steps.iter().map(|step| step.touches.len()).sum();
        let refused = Some(dialog.refusals().count()).filter(|&refused| refused > 0);
        let refused = refused.map_or_else(String::new, |refused| format!("; {refused} refused"));
        sheet.field(
            "Changes",
            &format!(
                "{} in {}, deepest first{refused}",
                count(touched, "run"),
                count(steps.len(), "step")
            ),
            Style::new().bold(),
        );
    }
    gap(sheet);
    each_once(
        sheet,
        "Route",
        steps.iter().map(|step| step.route.describe()),
        Style::new(),
    );
    gap(sheet);
    each_once(
        sheet,
        "Risk",
        steps
            .iter()
            .flat_map(|step| &step.risks)
            .map(String::as_str),
        theme.suspect,
    );
    gap(sheet);
    if !single {
        list(sheet, screen, dialog);
    } else if let Some(answer) = dialog.answer() {
        describe_answer(sheet, dialog, answer);
    }
    let turns = steps.iter().flat_map(|step| step.messages()).count();
    for (number, message) in steps
        .iter()
        .flat_map(|step| step.messages())
        .take(if single { usize::MAX } else { 1 })
        .enumerate()
    {
        gap(sheet);
        let what = match (single, turns) {
            (true, _) | (_, 1) => "starts a model turn in an agent that has tools".into(),
            _ => {
                format!("the first of {turns}; each starts a model turn in an agent that has tools")
            }
        };
        sheet.field(
            if number == 0 { "Message" } else { "Then" },
            &what,
            Style::new(),
        );
        sheet.quote(message, theme.muted);
    }
}

fn touches(sheet: &mut Sheet, step: &Step) {
    for (number, touch) in step.touches.iter().enumerate() {
        let spans = [
            styled(excerpt(&touch.label, 40), Style::new().bold()),
            Span::raw(format!("  {}  ", touch.change)),
            sheet.theme.faint(excerpt(&touch.id, 36)),
        ];
        sheet.brief(if number == 0 { "Changes" } else { "" }, spans);
    }
}

fn each_once<'a>(
    sheet: &mut Sheet,
    mut label: &str,
    texts: impl Iterator<Item = &'a str>,
    style: Style,
) {
    let mut seen = HashSet::default();
    for text in texts.filter(|text| seen.insert(*text)) {
        sheet.field(std::mem::take(&mut label), text, style);
    }
}

fn describe_answer(sheet: &mut Sheet, dialog: &Dialog, answer: &Answer) {
    let place = dialog
        .candidates
        .iter()
        .position(|candidate| candidate == answer)
        .filter(|_| dialog.candidates.len() > 1);
    let place = place.map_or_else(String::new, |at| {
        format!(" ({} of {})", at + 1, dialog.candidates.len())
    });
    sheet.field(
        "Answer",
        &format!("{}{place}", answer.origin.describe()),
        Style::new(),
    );
    sheet.quote(&answer.text, sheet.theme.ok);
}

/// A line for every run of a bulk plan.
fn list(sheet: &mut Sheet, screen: &Screen, dialog: &Dialog) {
    let theme = sheet.theme;
    for part in dialog.parts() {
        let Ok(plan) = &part.plan else { continue };
        if dialog.source().is_none() {
            sheet.gap();
            sheet.line(styled(
                screen.board.feeds[part.source].name.clone(),
                theme.accent,
            ));
        }
        for refusal in &plan.refusals {
            sheet.field(
                "refused",
                &format!("{}: {}", excerpt(&refusal.label, 40), refusal.why),
                theme.suspect,
            );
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
                    theme.faint(format!("“{}”", excerpt(&answer.text, sheet.width))),
                ]
            });
            sheet.brief(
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
                sheet.brief(
                    "",
                    [
                        styled("╰ ", theme.border),
                        name(&touch.label),
                        theme.faint(touch.change.clone()),
                    ],
                );
            }
        }
    }
}
