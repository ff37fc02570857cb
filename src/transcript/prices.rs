//! What a model call costs, if the runtime does not report that.
//!
//! The list comes from the `genai-prices` crate, which loads it when the first price is needed.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde::Deserialize;

use super::event::Tokens;
use crate::support::clock::Millis;

/// Models that the list lacks, each with a listed model that has the same prices. A test compares
/// each with the cost that the model's own runtime reported.
const PRICED_LIKE: [(&str, &str); 1] = [("claude-opus-5-6", "claude-opus-5-5")];

/// The `[prices]` section of the config, whose models come before those of the list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Prices(BTreeMap<String, ModelPrice>);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelPrice {
    input: DollarsPerMillion,
    output: DollarsPerMillion,
    /// Without a price of their own, cached tokens cost as much as other input.
    cache_read: Option<DollarsPerMillion>,
    cache_write: Option<DollarsPerMillion>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct DollarsPerMillion(f64);

impl TryFrom<f64> for DollarsPerMillion {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if (0.0..=1e6).contains(&dollars) {
            Ok(Self(dollars))
        } else {
            Err("a price must be from 0 to 1000000 dollars for a million tokens")
        }
    }
}

impl Prices {
    /// The cost in dollars of a call that was made at `at`. `None` if the model has no price.
    pub fn cost(&self, model: &str, tokens: &Tokens, at: Option<Millis>) -> Option<f64> {
        match self.0.get(model) {
            Some(price) => Some(price.cost(tokens)),
            None => listed_cost(model, tokens, at).or_else(|| {
                let (_, listed) = PRICED_LIKE.iter().find(|(name, _)| *name == model)?;
                listed_cost(listed, tokens, at)
            }),
        }
    }
}

impl ModelPrice {
    fn cost(&self, tokens: &Tokens) -> f64 {
        let parts = [
            (tokens.input, self.input),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            (tokens.output, self.output),
        ];
        let millionths = parts.map(|(count, price)| count as f64 * price.0);
        millionths.iter().sum::<f64>() / 1e6
    }
}

fn listed_cost(model: &str, tokens: &Tokens, at: Option<Millis>) -> Option<f64> {
    let counts = [
        (UsageKey::INPUT_TOKENS, tokens.prompt()),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
        (UsageKey::CACHE_WRITE_1H_TOKENS, tokens.cache_write_1h),
        (UsageKey::OUTPUT_TOKENS, tokens.output),
    ];
    let usage = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
    let mut request = PriceRequest::new(without_provider(model), &usage);
    request.timestamp =
        at.map(|at| SystemTime::UNIX_EPOCH + Duration::from_millis(at.unsigned_abs()));
    Some(genai_prices::calculate(&request).ok()?.total_price)
}

/// The largest request that the model takes, in tokens.
pub fn context_window(model: &str) -> Option<u64> {
    let usage = genai_prices::Usage::new();
    let found =
        genai_prices::calculate(&PriceRequest::new(without_provider(model), &usage)).ok()?;
    let mut providers = Calculator::bundled().providers();
    let provider = providers.find(|provider| provider.id() == found.provider_id)?;
    let listed = provider.models().find(|known| known.id() == found.model_id);
    listed?.context_window()
}

/// Routers write a model as `anthropic/claude-sonnet-4-5`.
fn without_provider(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}
