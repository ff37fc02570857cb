//! `show` for a run that its runtime has deleted, and that only the ledger still has.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::output;
use crate::model::Lookup;
use crate::model::totals::UsageTotal;
use crate::monitor::Watched;
use crate::present::facts::Facts;
use crate::present::json::SCHEMA;
use crate::present::{activity, activity_json};
use crate::source::Source;
use crate::support::clock::date_time;

/// Returns false if the name fits no deleted run, or fits runs that are still there.
pub fn print(
    sources: &[Arc<dyn Source>],
    watched: &[Watched],
    name: &str,
    is_json: bool,
) -> Result<bool> {
    let mut reports = watched.iter().filter_map(|one| one.report.as_deref());
    if name.trim().is_empty() || reports.any(|report| report.lookup(name) != Lookup::Missing) {
        return Ok(false);
    }
    let mut found = Vec::new();
    for (source, _) in sources
        .iter()
        .zip(watched)
        .filter(|(_, one)| one.report.is_some())
    {
        found.extend(
            source
                .deleted_runs(name)?
                .into_iter()
                .map(|run| (source.address(), run)),
        );
    }
    let ids: String = found
        .iter()
        .map(|(_, run)| format!("\n  {}", run.facts.id))
        .collect();
    ensure!(
        found.len() < 2,
        "{name:?} is ambiguous; it matches these deleted runs:{ids}"
    );
    let Some((source, run)) = found.pop() else {
        return Ok(false);
    };
    let mut total = UsageTotal::default();
    run.parts.iter().for_each(|part| total += part.usage.into());
    let facts = run.facts;
    if is_json {
        output::json(&json!({
            "schema": SCHEMA,
            "id": facts.id,
            "source": source.to_string(),
            "deleted": true,
            "label": facts.label,
            "project": facts.project,
            "sessionKey": facts.session,
            "requesterSessionKey": facts.parent,
            "createdAt": facts.created_at,
            "end": facts.end.map(|(at, how)| json!({"at": at, "how": how})),
            "usage": activity_json::usage(total.usage),
        }))?;
        return Ok(true);
    }
    let title = format!(
        "{}: its runtime has deleted it, and this is from the ledger.",
        facts.name()
    );
    let mut shown = Facts::titled([title.into()]);
    shown.text("Id", &*facts.id);
    shown.text("Source", source.short());
    shown.each("Project", facts.project.as_deref());
    shown.each("Parent", facts.parent.as_deref());
    shown.text("Created", date_time(facts.created_at));
    if let Some((at, how)) = facts.end {
        shown.text("Ended", format!("{}, {}", <&str>::from(how), date_time(at)));
    }
    shown.each("Usage", activity::usage(total));
    output::say(&shown.to_text())?;
    Ok(true)
}
