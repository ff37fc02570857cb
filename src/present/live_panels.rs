//! The panels of a run or a session that is at work: its last calls, its last words and its model.

use super::activity;
use super::facts::{Facts, Phrase, Tone};
use super::run_facts::ShownRun;
use super::words::{self, excerpt};
use crate::model::activity::{Activity, Quota, ToolCall};
use crate::support::clock::{DAY, Millis, time_of_day};
use crate::support::text::span;

/// A context or a quota that is this full gets a warning colour.
const NEARLY_FULL: f64 = 0.8;
const METER_CELLS: usize = 5;

/// `None` unless the run is live and its activity is known. `room` is the number of lines that a
/// panel can show.
pub fn panels(shown: ShownRun, room: usize) -> Option<[Facts; 3]> {
    let activity = shown.report.activity(shown.row)?;
    shown.is_at_work().then(|| match &activity.command {
        Some(command) => [
            text_panel("Command", Some(excerpt(command, 1000))),
            text_panel("Last output", activity.last_words.as_deref().map(quote)),
            text_panel("Task", shown.detail.map(|detail| quote(&detail.task))),
        ],
        None => [
            last_calls(activity, room),
            text_panel("Last words", activity.last_words.as_deref().map(quote)),
            model(shown, activity),
        ],
    })
}

fn last_calls(activity: &Activity, room: usize) -> Facts {
    let mut facts = Facts::titled(["Last calls".into()]);
    let calls = &activity.recent_calls;
    if calls.is_empty() {
        facts.text("", Tone::Quiet.of("none yet"));
    }
    for call in &calls[calls.len().saturating_sub(room)..] {
        let mut state = match (call.ended_at, call.exit_code) {
            _ if ToolCall::is_stream(&call.tool) => Tone::Quiet.of(time_of_day(call.at)),
            (None, _) => Tone::Active.of("▸ open"),
            (_, Some(code)) if code != 0 => Tone::Warning.of(format!("exit {code}")),
            _ if call.is_error => Tone::Warning.of("✕ error"),
            (Some(ended_at), _) => Tone::Good.of(format!("✓ {}", span(ended_at - call.at))),
        };
        state.text = format!("{:7}", state.text);
        let what = activity::call(&call.tool, call.detail.as_deref());
        facts.line("", [state, what.into()]);
    }
    facts
}

fn text_panel(title: &'static str, text: Option<String>) -> Facts {
    let mut facts = Facts::titled([title.into()]);
    facts.text("", text.map_or(Tone::Quiet.of("none yet"), Phrase::from));
    facts
}

fn quote(text: &str) -> String {
    format!("“{}”", excerpt(text, 1000))
}

fn model(shown: ShownRun, activity: &Activity) -> Facts {
    let mut facts = Facts::titled(["Model".into()]);
    let recorded = shown.detail.and_then(|detail| detail.model.as_deref());
    match activity.model.as_deref().or(recorded) {
        Some(model) => facts.line("", [excerpt(model, 60).into()]),
        None => facts.text("", Tone::Quiet.of("unknown")),
    }
    let session = shown.report.context().sessions.get(&shown.run().session);
    let stored_window = session.and_then(|session| session.context_window.map(u64::from));
    match (
        activity.context_tokens,
        stored_window.or(activity.context_window),
    ) {
        (Some(used), Some(window @ 1..)) => {
            let share = used as f64 / window as f64;
            let mut full = percent(share);
            full.text += &format!(" {}", words::meter(share, METER_CELLS));
            let size = format!("of {}", activity::tokens(window));
            facts.line("context", [full, Tone::Quiet.of(size)]);
        }
        (Some(used), _) => facts.text("context", activity::tokens(used)),
        (None, _) => {}
    }
    // A small pane has room only for the first.
    let mut quotas = activity.quotas.clone();
    quotas.sort_by(|one, other| other.used_percent.total_cmp(&one.used_percent));
    for quota in &quotas {
        add_quota(&mut facts, quota, shown.now);
    }
    let total = shown.report.own_total(shown.row);
    facts.each("own cost", activity::cost(total));
    facts.each("tokens", activity::token_sum(total.usage));
    facts.each(
        "calls",
        total.usage.tool_calls.map(|calls| calls.to_string()),
    );
    facts
}

fn add_quota(facts: &mut Facts, quota: &Quota, now: Millis) {
    let name = match quota.window {
        Some(window) => format!("{} quota", span(window)),
        None => "quota".into(),
    };
    let used = percent(quota.used_percent / 100.0);
    match quota.resets_at {
        // The figure is from before the reset, so the present one is unknown.
        Some(at) if at <= now => facts.line(&name, [Tone::Quiet.of("was reset")]),
        Some(at) if at - now < DAY => {
            let time = time_of_day(at);
            let hour_and_minute = time.get(..5).unwrap_or(&time);
            let reset = Tone::Quiet.of(format!("resets {hour_and_minute}"));
            facts.line(&name, [used, reset]);
        }
        Some(at) => {
            let reset = Tone::Quiet.of(format!("resets in {}", span(at - now)));
            facts.line(&name, [used, reset]);
        }
        None => facts.line(&name, [used]),
    }
}

fn percent(share: f64) -> Phrase {
    let tone = if share >= NEARLY_FULL {
        Tone::Warning
    } else {
        Tone::Plain
    };
    tone.of(format!("{:.0}%", share * 100.0))
}
