//! The facts that `show` prints about one run. They are not yet safe for a terminal.

use super::state_words::StateWord;
use super::{activity, cells, run_table};
use crate::model::activity::{Doing, Usage};
use crate::model::detail::Detail;
use crate::model::inbox::Inbox;
use crate::model::{Execution, Report, Run};
use crate::source::Address;
use crate::support::clock::{Millis, date_time};
use crate::support::text::{count, span};

const PENDING_SHOWN: usize = 20;

/// A title and its text. The title is empty if the text continues the fact above it.
type RunFact = (&'static str, String);

pub fn facts(address: &Address, report: &Report, index: usize, detail: &Detail) -> Vec<RunFact> {
    let run = report.run(index);
    let ids = format!(
        "{} (generation {}, run id {})",
        run.id, run.generation, run.run_id
    );
    let optional = |title, text: Option<String>| text.map(|text| (title, text));
    let mut facts = vec![
        ("Run", run.name().into()),
        ("Id", ids),
        ("Source", address.to_string()),
        ("Parent", parent(report, index)),
    ];
    facts.extend(optional("Group", group(report, index)));
    facts.push(("Execution", execution(run)));
    facts.extend(optional("Error", run.error().map(Into::into)));
    facts.extend(optional("Doing", doing(report, index)));
    facts.push(("Completion", completion(run)));
    facts.push(("Inbox", delivery(report, index)));
    facts.extend(own_inbox(report, index));
    facts.extend(pending(report, index));
    facts.extend(optional("Reported as", status_views(report, index)));
    facts.extend(optional("Model", detail.model.clone()));
    if detail.usage != Usage::default() {
        facts.push(("Usage", usage_words(detail.usage)));
    }
    facts.push(("Verdict", run_table::verdict_word(report, index).into()));
    facts
}

fn parent(report: &Report, index: usize) -> String {
    let session = &report.run(index).requester;
    match report.parent_run(index) {
        Some(parent) => format!("{} ({session})", parent.name()),
        None => session.to_string(),
    }
}

fn group(report: &Report, index: usize) -> Option<String> {
    let id = report.run(index).group()?;
    let mut groups = report.groups().into_iter();
    let group = groups.find(|group| group.members.contains(&index))?;
    let counts = activity::group_progress(group.progress).into_iter();
    let counts: Vec<String> = counts.map(|(count, _)| count).collect();
    Some(format!("{id}: {}", counts.join(", ")))
}

fn execution(run: &Run) -> String {
    let times = [
        ("created", Some(run.created_at)),
        ("started", run.started_at()),
        ("ended", run.ended_at()),
    ];
    let times: Vec<String> = times
        .into_iter()
        .filter_map(|(name, at)| Some(format!("{name} {}", date_time(at?))))
        .collect();
    format!("{}; {}", cells::execution(run).text, times.join(", "))
}

fn doing(report: &Report, index: usize) -> Option<String> {
    if !matches!(report.run(index).execution, Execution::Running { .. }) {
        return None;
    }
    let Some(activity) = report.activity(index) else {
        let cause = report.why_activity_is_unknown(index)?;
        return Some(format!("unknown, because {cause}"));
    };
    let age = |at: Millis| span(report.at - at);
    let mut text = match &activity.doing {
        Some(Doing::Tool { name, .. }) => format!("in the tool {name}"),
        Some(Doing::Model) => "waiting for the model".into(),
        Some(Doing::Approval { command, .. }) => format!("waiting for approval of `{command}`"),
        None => "nothing that we can see".into(),
    };
    if let Some(since) = activity.since {
        text += &format!(" for {}", age(since));
    }
    if let Some(at) = activity.last_active_at {
        text += &format!("; last active {} ago", age(at));
    }
    if let Some(calls) = &activity.repetition {
        text += &format!(
            "; its last {} calls of {} were identical",
            calls.count, calls.tool
        );
    }
    Some(text)
}

fn completion(run: &Run) -> String {
    let state = cells::completion(run).text;
    let record = run.completion.record.as_deref();
    match record.and_then(|record| record.schema_error.as_deref()) {
        Some(error) if run.error() != Some(error) => format!("{state}; {error}"),
        _ => state,
    }
}

fn delivery(report: &Report, index: usize) -> String {
    let row = &report.rows[index];
    let cell = cells::inbox(report, index, report.at);
    let mut parts = match cell.word {
        StateWord::NothingOwed => vec![cell.word.meaning().to_owned()],
        word => vec![format!("{} ({})", cell.text, word.meaning())],
    };
    let attempts = row.run.attempts();
    if attempts.count > 0 {
        parts.push(count(attempts.count as usize, "attempt"));
    }
    if let Some(deadline) = row.delivery_deadline {
        parts.push(format!("given up in {}", span(deadline - report.at)));
    }
    // OpenClaw also stores an ordinary hand-off, or a try before the one that worked, as an error.
    if row.finding.is_some() || cell.word == StateWord::Retry {
        parts.extend(attempts.last_error.as_deref().map(String::from));
    }
    parts.join("; ")
}

/// What waits for the run itself.
fn own_inbox(report: &Report, index: usize) -> Vec<RunFact> {
    let inbox = Inbox::of(report, &report.run(index).session);
    let mut facts = Vec::new();
    for item in &inbox.items {
        let mut what = item.kind.word().to_owned();
        if let Some(id) = item.from.as_deref() {
            what += &format!(" from {}", report.find(id).map_or(id, Run::name));
        }
        let waited = span(report.at - item.since);
        facts.push(("", format!("{what}: {}, for {waited}", item.state)));
    }
    if inbox.memory_unknown {
        let text = "messages that the gateway has not stored cannot be seen";
        facts.push(("", text.into()));
    }
    facts
}

fn pending(report: &Report, index: usize) -> Vec<RunFact> {
    let row = &report.rows[index];
    let total = count(row.pending_descendants as usize, "descendant");
    let mut facts = vec![("Pending", total)];
    for below in report.pending_below(index).take(PENDING_SHOWN) {
        let indent = "  ".repeat((report.rows[below].depth - row.depth) as usize);
        let run = report.run(below);
        let state = cells::execution(run).text;
        facts.push(("", format!("{indent}{} ({state})", run.name())));
    }
    facts
}

/// What the runtime's own status views would answer.
fn status_views(report: &Report, index: usize) -> Option<String> {
    let surfaces = crate::runtimes::surfaces(report, index);
    let views = ["list", "tasks", "agents_wait"].into_iter();
    let answers: Vec<String> = (views.zip(surfaces.texts()))
        .filter_map(|(view, answer)| Some(format!("{view}: {}", answer?)))
        .collect();
    if answers.is_empty() {
        return None;
    }
    let mut text = answers.join("   ");
    if surfaces.disagree() {
        text += "   <- they disagree";
    }
    Some(text)
}

fn usage_words(usage: Usage) -> String {
    let mut parts = Vec::new();
    if let Some(calls) = usage.tool_calls {
        parts.push(count(calls as usize, "tool call"));
    }
    parts.push(match usage.input_tokens.zip(usage.output_tokens) {
        Some((input, output)) => format!("{input} tokens in, {output} out"),
        None => "tokens unknown".into(),
    });
    parts.push(match usage.cost_usd {
        Some(cost) => format!("${cost:.4}"),
        None => "cost unknown".into(),
    });
    parts.join(", ")
}
