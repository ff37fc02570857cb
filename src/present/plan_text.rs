//! Plans and their outcomes, as text.

use crate::model::plan::{Plan, Refusal, Step};
use crate::source::Address;
use crate::source::entry::{EntryKind, RunResult};
use crate::support::text::indent;
use crate::support::text::{clip, line};

fn name(label: &str, id: &str) -> String {
    format!("{} ({})", line(&clip(label, 60)), line(id))
}

pub fn plan(address: &Address, plan: &Plan) -> String {
    let steps = plan.steps.iter().map(step);
    let parts: Vec<String> = steps.chain(plan.refusals.iter().map(refusal)).collect();
    format!("On {}:\n\n{}", address.short(), parts.join("\n"))
}

fn step(step: &Step) -> String {
    let field = |name: &str, value: &str| format!("  {name:<8} {}\n", line(value));
    let mut text = format!(
        "{} {}\n",
        step.intent.action.word(),
        name(&step.label, &step.intent.id)
    );
    text += &field("route", step.route.describe());
    for touch in &step.touches {
        text += &field(
            "touches",
            &format!("{}: {}", name(&touch.label, &touch.id), touch.change),
        );
    }
    if let Some(answer) = &step.intent.answer {
        text += &(field("answer", answer.origin.describe()) + &indent(&answer.text));
        for other in step
            .candidates
            .iter()
            .filter(|other| other.text != answer.text)
        {
            text += &(field(
                "or else",
                &format!("{} (pass it with --result)", other.origin.describe()),
            ) + &indent(&other.text));
        }
    }
    for message in step.messages() {
        text += &(field("message", "starts a model turn") + &indent(message));
    }
    for risk in &step.risks {
        text += &field("risk", risk);
    }
    text + &field("done if", step.effect.describe())
}

fn refusal(refusal: &Refusal) -> String {
    let intent = &refusal.intent;
    format!(
        "cannot {} {}: {}\n",
        intent.action.word(),
        name(&refusal.label, &intent.id),
        line(&refusal.why)
    )
}

pub fn result(kind: EntryKind, result: &RunResult) -> String {
    let undo = if kind == EntryKind::Undo { "undo " } else { "" };
    let intent = &result.intent;
    let status = result.status.word();
    let warnings: String = result
        .warnings
        .iter()
        .map(|warning| format!("\n  warning: {}", line(warning)))
        .collect();
    format!(
        "{status}: {undo}{} {}: {}{warnings}",
        intent.action.word(),
        name(&result.label, &intent.id),
        line(&result.seen)
    )
}
