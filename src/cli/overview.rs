//! The facts about each source that both `list` and `audit` print.

use serde::Serialize;

use super::App;
use crate::model::{Gateway, Report};
use crate::monitor::Watched;
use crate::present::{json, outage};
use crate::source::Address;
use crate::support::clock::Millis;
use crate::support::text::{count, line};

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

/// One line of facts about a source, and a second one if its gateway has cut runs off.
pub fn headline(address: &Address, report: &Report) -> String {
    let context = report.context();
    let counts = report.counts;
    let mut facts = vec![address.short()];
    facts.extend(context.release.clone());
    if context.is_starting() {
        facts.push("gateway starting".into());
    } else if context.gateway != Gateway::NotNeeded {
        facts.push(format!("gateway {}", context.gateway.word()));
    }
    facts.push(count(counts.runs, "run"));
    let failed = report.runs().iter().filter(|row| row.run.has_failed());
    let numbers = [
        (counts.cut_off, "CUT OFF"),
        (counts.running - counts.cut_off, "running"),
        (counts.queued, "queued"),
        (failed.count(), "failed"),
        (counts.suspect, "suspect"),
        (counts.stranded, "STRANDED"),
    ];
    for (number, word) in numbers {
        if number > 0 {
            facts.push(format!("{number} {word}"));
        }
    }
    if !report.findings.is_empty() {
        facts.push(format!("({})", count(report.findings.len(), "finding")));
    }
    let facts = facts.join("  ");
    match outage::sentence(report) {
        Some(sentence) => format!("{facts}\n{}", line(&sentence)),
        None => facts,
    }
}
