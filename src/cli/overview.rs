//! The facts about each source that both `list` and `audit` print.

use serde::Serialize;

use super::App;
use crate::model::Report;
use crate::monitor::Watched;
use crate::present::json;
pub use crate::present::source_facts::headline;
use crate::source::Address;
use crate::support::clock::Millis;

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
