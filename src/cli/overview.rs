//! What `list` and `audit` both say of their sources.

use serde::Serialize;

use super::App;
use crate::model::{Gateway, Report};
use crate::monitor::Watched;
use crate::present::json;
use crate::source::Address;
use crate::support::clock::Millis;
use crate::support::text::count;

/// What `list` and `audit` print as JSON, around their own field.
#[derive(Serialize)]
pub struct Envelope<Body> {
    schema: u32,
    at: Millis,
    sources: Vec<serde_json::Value>,
    #[serde(flatten)]
    body: Body,
}

impl<Body> Envelope<Body> {
    pub fn new(app: &App, watched: &[Watched], body: Body) -> Self {
        Self {
            schema: json::SCHEMA,
            at: app.clock.now(),
            sources: watched.iter().map(json::source).collect(),
            body,
        }
    }
}

pub fn reports(watched: &[Watched]) -> impl Iterator<Item = (&Address, &Report)> {
    watched
        .iter()
        .filter_map(|one| Some((&one.address, one.report.as_deref()?)))
}

pub fn headline(address: &Address, report: &Report) -> String {
    let (context, counts) = (report.context(), report.counts);
    let gateway = (context.gateway != Gateway::NotNeeded)
        .then(|| format!("gateway {}", context.gateway.word()));
    let numbers = [
        (counts.running, "running"),
        (counts.queued, "queued"),
        (counts.suspect, "suspect"),
        (counts.stranded, "STRANDED"),
    ];
    let numbers = numbers
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, word)| format!("{number} {word}"));
    let facts = [
        Some(address.short()),
        context.release.clone(),
        gateway,
        Some(count(counts.runs, "run")),
    ];
    facts
        .into_iter()
        .flatten()
        .chain(numbers)
        .collect::<Vec<_>>()
        .join("  ")
}
