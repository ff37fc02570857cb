//! Brings the `state.json` of an older bundle to today's format.

use serde::Deserialize;
use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

const OPENCLAW_RUN_FIELDS: [&str; 5] = ["controller", "wake", "kill", "held_by_turn", "tasks"];
const OPENCLAW_CONTEXT_FIELDS: [&str; 8] = [
    "announce_timeout",
    "ledger",
    "killed",
    "ended_cron_runs",
    "booted_at",
    "readiness",
    "last_stop",
    "relayed",
];

/// The file in version 1 of the format.
#[derive(Deserialize)]
struct FirstState {
    runs: Vec<Object>,
    context: Object,
    looping_calls: Value,
    silent_after: Value,
    activity: Object,
    usage: Object,
    details: Object,
    logs: Object,
    journal: Value,
}

/// Returns the JSON of a [`SourceCopy`](super::contents::SourceCopy).
pub fn from_version_1(state: Value) -> serde_json::Result<Value> {
    let mut old: FirstState = serde_json::from_value(state)?;
    old.context.insert(
        "thresholds".into(),
        json!({"looping_calls": old.looping_calls, "silent_after": old.silent_after}),
    );
    old.context.insert(
        "activities".into(),
        json!({"running": old.activity, "usage": old.usage}),
    );
    move_to_native(&mut old.context, &OPENCLAW_CONTEXT_FIELDS);
    for run in &mut old.runs {
        move_to_native(run, &OPENCLAW_RUN_FIELDS);
        let closed_at = run.remove("cleaned_at").unwrap_or_default();
        run.insert("closed_at".into(), closed_at);
    }
    for detail in old.details.values_mut() {
        if let Some(usage) = detail.get_mut("usage") {
            *usage = usage_of_detail(usage);
        }
    }
    Ok(json!({
        "snapshot": {"runs": old.runs, "context": old.context},
        "details": old.details,
        "logs": old.logs,
        "journal": old.journal,
    }))
}

/// Version 2 may have the gateway's starts and stops outside `native`.
pub fn from_version_2(mut state: Value) -> serde_json::Result<Value> {
    if let Some(Value::Object(context)) = state.pointer_mut("/snapshot/context") {
        move_to_native(context, &OPENCLAW_CONTEXT_FIELDS);
    }
    Ok(state)
}

fn move_to_native(object: &mut Object, fields: &[&str]) {
    let known = object
        .get("native")
        .and_then(|native| native["openclaw"].as_object());
    let mut moved = known.cloned().unwrap_or_default();
    moved.extend(
        fields
            .iter()
            .filter_map(|&field| object.remove_entry(field)),
    );
    object.insert("native".into(), json!({"openclaw": moved}));
}

/// Version 1 has `null` for unknown tokens, and zero for an unknown cost.
fn usage_of_detail(old: &Value) -> Value {
    json!({
        "tool_calls": old["toolCalls"],
        "input_tokens": old["inputTokens"],
        "output_tokens": old["outputTokens"],
        "cost_usd": old["costUsd"].as_f64().filter(|&cost| cost > 0.0),
    })
}
