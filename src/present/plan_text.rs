//! Plans and their outcomes, as facts and as text.

use foldhash::HashSet;

use super::facts::{Facts, Phrase, Tone};
use super::words::excerpt;
use crate::model::plan::{Call, Plan, Refusal, Route, Step};
use crate::source::entry::{EntryKind, RunResult};
use crate::support::text::{clip, count, line};

fn name(label: &str, id: &str) -> String {
    format!("{} ({})", line(&clip(label, 60)), line(id))
}

/// The whole plan, for the command line.
pub fn plan(source_name: &str, plan: &Plan) -> String {
    let steps = plan.steps.iter().map(|step| {
        let mut facts = step_in_full(step);
        let chosen = step.intent.answer.iter();
        for other in &step.candidates {
            if chosen.clone().any(|answer| answer.text != other.text) {
                let origin = other.origin.describe();
                facts.text("Or else", format!("{origin} (pass it with --result)"));
                facts.quote(&other.text);
            }
        }
        facts.to_text()
    });
    let parts: Vec<String> = steps.chain(plan.refusals.iter().map(refusal)).collect();
    format!("On {source_name}:\n\n{}", parts.join("\n"))
}

/// What will happen, without ids and without the text of our own notices.
pub fn step_in_brief(step: &Step) -> Facts {
    let mut facts = Facts::default();
    for touch in &step.touches {
        let label = Tone::Strong.of(excerpt(&touch.label, 40));
        facts.line("Changes", [label, touch.change.to_string().into()]);
    }
    add_route_and_risks(&mut facts, [step].into_iter());
    for next in &step.next {
        let action = next.action.word();
        let text = format!("{} The next step is to {action} {}.", next.why, next.label);
        facts.text("Then", Tone::Warning.of(text));
    }
    add_operators_text(&mut facts, step);
    if step.intent.message.is_none() && step.messages().next().is_some() {
        facts.text("Notice", "goes to an agent, which may act on it");
    }
    facts
}

/// A step with its ids, and with each message as it will be sent.
pub fn step_in_full(step: &Step) -> Facts {
    let action = step.intent.action.word();
    let title = format!("{action} {}", name(&step.label, &step.intent.id));
    let mut facts = Facts::titled([Tone::Strong.of(title)]);
    for touch in &step.touches {
        let run = name(&touch.label, &touch.id);
        facts.text("Changes", format!("{run}: {}", touch.change));
    }
    add_route_and_risks(&mut facts, [step].into_iter());
    facts.each(
        "Then",
        step.next
            .iter()
            .map(|next| Tone::Warning.of(next.describe())),
    );
    match step.route {
        Route::Direct => facts.each("Will", step.calls.iter().filter_map(direct_call)),
        _ => facts.each("Calls", operation_names(step)),
    }
    add_operators_text(&mut facts, step);
    for message in step.messages() {
        facts.text("Sends", "this message, which starts a model turn");
        facts.quote(Tone::Quiet.of(message));
    }
    facts.text("Done if", step.effect.describe());
    facts
}

/// What a call of the direct route does, for a plan and the journal. `None` for any other call.
pub fn direct_call(call: &Call) -> Option<String> {
    Some(match call {
        Call::Signal(signal) => format!("send SIGTERM to process {}", signal.process.pid),
        Call::Command(command) => format!("run `{}`", command.describe()),
        Call::Native(native) => native.what.clone(),
        Call::Dismiss { runs } => format!("record {} as dismissed", count(runs.len(), "run")),
        Call::Edit { .. } => "edit the program's store, with the program locked out".into(),
        _ => return None,
    })
}

/// The calls and edits under the names that they have in the JSON.
fn operation_names(step: &Step) -> Option<String> {
    let json = serde_json::to_value(step).ok()?;
    let mut names = Vec::new();
    for (list, tag) in [("calls", "call"), ("edits", "edit")] {
        let operations = json[list].as_array().into_iter().flatten();
        names.extend(operations.filter_map(|operation| operation[tag].as_str()));
    }
    names.dedup();
    (!names.is_empty()).then(|| names.join(", "))
}

fn add_operators_text(facts: &mut Facts, step: &Step) {
    if let Some(answer) = &step.intent.answer {
        let candidates = &step.candidates;
        let place = match candidates.iter().position(|other| other == answer) {
            Some(at) if candidates.len() > 1 => format!(" ({} of {})", at + 1, candidates.len()),
            _ => String::new(),
        };
        facts.text("Answer", format!("{}{place}", answer.origin.describe()));
        facts.quote(Tone::Good.of(&answer.text));
    }
    if let Some(message) = &step.intent.message {
        facts.text("Message", "from you, to an agent");
        facts.quote(message);
    }
}

/// Adds each route and each risk once, however many steps have it.
fn add_route_and_risks<'a>(facts: &mut Facts, steps: impl Iterator<Item = &'a Step> + Clone) {
    let mut seen = HashSet::default();
    let routes = steps
        .clone()
        .map(|step| step.route.describe(step.intent.action));
    facts.each("Route", routes.filter(|route| seen.insert(*route)));
    // A next step is also among the risks, with its command.
    let risks = steps.flat_map(|step| {
        step.risks
            .iter()
            .filter(|&risk| step.next.iter().all(|next| next.describe() != *risk))
    });
    let risks = risks.filter(|risk| seen.insert(risk.as_str()));
    facts.each("Risk", risks.map(|risk| Tone::Warning.of(risk)));
}

/// What the plans of one request do together.
pub fn totals(plans: &[&Plan]) -> Facts {
    let steps = plans.iter().flat_map(|plan| &plan.steps);
    let changed = steps.clone().map(|step| step.touches.len()).sum();
    let mut text = format!(
        "{} in {}, in the order below",
        count(changed, "run"),
        count(steps.clone().count(), "step")
    );
    let refused: usize = plans.iter().map(|plan| plan.refusals.len()).sum();
    if refused > 0 {
        text += &format!("; {refused} refused");
    }
    let mut facts = Facts::default();
    facts.text("Changes", Tone::Strong.of(text));
    add_route_and_risks(&mut facts, steps.clone());
    let next_steps = steps.clone().flat_map(|step| &step.next).count();
    if next_steps > 0 {
        let text = format!(
            "{} will be needed after this",
            count(next_steps, "further step")
        );
        facts.text("Then", Tone::Warning.of(text));
    }
    let turns = steps.flat_map(Step::messages).count();
    if turns > 0 {
        let messages = count(turns, "message");
        facts.text("Notice", format!("{messages} will go to agents with tools"));
    }
    facts
}

/// One line for each run that a plan changes or refuses.
pub fn run_list(plan: &Plan) -> Facts {
    let mut facts = Facts::default();
    for step in &plan.steps {
        let action = step.intent.action.word();
        let mut phrases = vec![padded_label("", &step.label)];
        if let Some(answer) = &step.intent.answer {
            phrases.extend(
                answer
                    .origin
                    .is_guess()
                    .then(|| Tone::Warning.of("a guess")),
            );
            phrases.push(Tone::Quiet.of(format!("“{}”", excerpt(&answer.text, 200))));
        }
        phrases.extend(step.intent.message.as_deref().map(Phrase::from));
        facts.line(action, phrases);
        for touch in &step.touches {
            if touch.id != step.intent.id {
                let change = Tone::Quiet.of(touch.change.to_string());
                facts.line(action, [padded_label("╰ ", &touch.label), change]);
            }
        }
    }
    for refusal in &plan.refusals {
        let why = format!("{}: {}", excerpt(&refusal.label, 40), refusal.why);
        facts.text("refused", Tone::Quiet.of(why));
    }
    facts
}

fn padded_label(lead: &str, label: &str) -> Phrase {
    Tone::Strong.of(format!("{lead}{:<18}", excerpt(label, 40)))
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

/// One outcome, for the command line.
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
