//! What a model call costs, if the runtime does not report that.

mod common;
mod list;
mod listed_model;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::event::Tokens;
use crate::support::clock::Millis;
use list::PriceList;

/// A call of Claude in fast mode has this after the name of its model.
pub const FAST_SUFFIX: &str = "-fast";

/// The `[prices]` section of the config, whose models come before those of the list.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Prices {
    configured: BTreeMap<String, ModelPrice>,
    #[serde(skip)]
    pub list: PriceList,
}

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

/// In dollars for a million tokens, apart from `request`, which is the price of a call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    request: f64,
    input: f64,
    cache_read: f64,
    cache_write: f64,
    cache_write_1h: f64,
    output: f64,
}

impl Prices {
    /// The cost in dollars of calls that were made at about `at`. `None` if the model has no price.
    pub fn cost(&self, model: &str, at: Millis, calls: &[Tokens]) -> Option<f64> {
        match self.configured.get(model) {
            Some(price) => Some(calls.iter().map(|call| price.rates().cost(call)).sum()),
            None => self.list.cost(model, at, calls),
        }
    }

    /// Begins to load the list, if this model needs it, so that other work can go on meanwhile.
    pub fn prepare(&self, model: &str) {
        if !self.configured.contains_key(model) {
            self.list.prepare(model);
        }
    }
}

impl ModelPrice {
    fn rates(&self) -> Rates {
        let cache_write = self.cache_write.unwrap_or(self.input).0;
        Rates {
            request: 0.0,
            input: self.input.0,
            cache_read: self.cache_read.unwrap_or(self.input).0,
            cache_write,
            cache_write_1h: cache_write,
            output: self.output.0,
        }
    }
}

impl Rates {
    fn cost(&self, tokens: &Tokens) -> f64 {
        let short_writes = tokens.cache_write.saturating_sub(tokens.cache_write_1h);
        let parts = [
            (tokens.input, self.input),
            (tokens.cache_read, self.cache_read),
            (short_writes, self.cache_write),
            (tokens.cache_write_1h, self.cache_write_1h),
            (tokens.output, self.output),
        ];
        let millionths = parts.map(|(count, rate)| count as f64 * rate);
        self.request + millionths.iter().sum::<f64>() / 1e6
    }
}
