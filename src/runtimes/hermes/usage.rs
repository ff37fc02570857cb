//! What a run has used of each model. Hermes keeps only sums.
//!
//! A row of `sessions` has one sum for the conversation. The table `session_model_usage` divides that
//! sum by model, and adds the calls that Hermes makes for itself, as for a compression.

use std::ops::RangeInclusive;

use anyhow::Result;
use rusqlite::{Connection, Row};

use super::columns::{Table, count, text, time, value};
use crate::model::Id;
use crate::support::clock::Millis;
use crate::transcript::{AgentEvent, EventKind, ModelTotal, ReplyUsage, Tokens};

pub const MODEL_USAGE: Table = Table {
    name: "session_model_usage",
    required: &["session_id", "model", "input_tokens", "output_tokens"],
    optional: &[
        "task",
        "cache_read_tokens",
        "cache_write_tokens",
        "estimated_cost_usd",
        "actual_cost_usd",
        "cost_status",
        "first_seen",
        "last_seen",
    ],
};

/// The sum in a row of either table.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelSum {
    pub model: Option<String>,
    pub tokens: Tokens,
    cost_usd: Option<f64>,
    /// Hermes made the calls for itself, so the session's own sum lacks them.
    is_auxiliary: bool,
    first_call_at: Option<Millis>,
    last_call_at: Option<Millis>,
}

impl ModelSum {
    /// `None` if this schema does not count tokens.
    pub fn read(row: &Row) -> Option<Self> {
        value::<i64>(row, "input_tokens")?;
        // Without a price, Hermes stores a cost of 0.
        let has_price = text(row, "cost_status").is_some_and(|status| status != "unknown");
        let billed = value(row, "actual_cost_usd").filter(|cost| *cost > 0.0);
        let estimated = value(row, "estimated_cost_usd").filter(|cost| has_price || *cost > 0.0);
        Some(Self {
            model: text(row, "model"),
            tokens: Tokens {
                input: count(row, "input_tokens"),
                output: count(row, "output_tokens"),
                cache_read: count(row, "cache_read_tokens"),
                cache_write: count(row, "cache_write_tokens"),
                cache_write_1h: 0,
            },
            cost_usd: billed.or(estimated),
            is_auxiliary: false,
            first_call_at: None,
            last_call_at: None,
        })
    }

    fn of_model_row(row: &Row) -> Option<Self> {
        Some(Self {
            is_auxiliary: text(row, "task").is_some_and(|task| !task.is_empty()),
            first_call_at: time(row, "first_seen"),
            last_call_at: time(row, "last_seen"),
            ..Self::read(row)?
        })
    }

    /// Divides a session's sum by model, and adds the auxiliary calls. `select` reads [`MODEL_USAGE`].
    pub fn by_model(
        &self,
        connection: &Connection,
        select: &str,
        session: &str,
    ) -> Result<Vec<Self>> {
        let mut query =
            connection.prepare_cached(&format!("{select} WHERE stored.session_id = ?"))?;
        let rows = query.query_map([session], |row| Ok(Self::of_model_row(row)))?;
        let mut sums: Vec<Self> = rows
            .filter_map(Result::transpose)
            .collect::<Result<_, _>>()?;
        let mut conversation = sums.iter().filter(|sum| !sum.is_auxiliary);
        let first_model = conversation.next().map(|sum| &sum.model);
        // Without a change of model, the session's own sum says it all.
        if conversation.all(|sum| Some(&sum.model) == first_model) {
            sums.retain(|sum| sum.is_auxiliary);
            sums.push(self.clone());
            return Ok(sums);
        }
        let mut divided = Tokens::default();
        let mut divided_cost = 0.0;
        for sum in sums.iter().filter(|sum| !sum.is_auxiliary) {
            divided += sum.tokens;
            divided_cost += sum.cost_usd.unwrap_or(0.0);
        }
        // The table lacks what a session used before the upgrade that added it.
        let rest = self.tokens.combine(divided, u64::saturating_sub);
        if rest != Tokens::default() {
            sums.push(Self {
                tokens: rest,
                cost_usd: self.cost_usd.map(|cost| (cost - divided_cost).max(0.0)),
                ..self.clone()
            });
        }
        Ok(sums)
    }
}

/// One event for each model of a session. The model that last worked on the conversation comes last.
/// `period` is the time in which the session was in use.
pub fn events(
    session: &Id,
    mut sums: Vec<ModelSum>,
    period: RangeInclusive<Millis>,
) -> impl Iterator<Item = AgentEvent> {
    let (started_at, last_message_at) = period.into_inner();
    for sum in &mut sums {
        sum.last_call_at.get_or_insert(last_message_at);
    }
    sums.sort_by_key(|sum| (!sum.is_auxiliary, sum.last_call_at));
    let mut merged = Vec::<ModelSum>::new();
    for mut sum in sums {
        for earlier in merged.extract_if(.., |earlier| earlier.model == sum.model) {
            sum.tokens += earlier.tokens;
            // Hermes does not say whether an auxiliary call without a cost was free, or had no price.
            sum.cost_usd = match earlier.cost_usd {
                None if earlier.is_auxiliary => sum.cost_usd,
                cost => [sum.cost_usd, cost].into_iter().sum(),
            };
            sum.first_call_at = sum.first_call_at.min(earlier.first_call_at);
            sum.last_call_at = sum.last_call_at.max(earlier.last_call_at);
        }
        merged.push(sum);
    }
    merged.into_iter().map(move |sum| AgentEvent {
        at: sum.last_call_at,
        kind: EventKind::SumSoFar(ModelTotal {
            session: session.clone(),
            first_call_at: sum.first_call_at.unwrap_or(started_at),
            last_call_at: sum.last_call_at.unwrap_or(last_message_at),
            sum: ReplyUsage {
                model: sum.model,
                tokens: sum.tokens,
                cost_usd: sum.cost_usd,
                is_sum: true,
                ..ReplyUsage::default()
            },
        }),
    })
}
