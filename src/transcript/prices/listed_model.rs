//! One model in the list of the `genai-prices` crate.
//!
//! The list gives only the cost of one call. So the rates are worked out from sample calls, and are
//! kept with the times and the request sizes for which they hold.

use std::iter::repeat_n;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};
use regex::regex;
use serde::{Deserialize, Serialize};

use super::{FAST_SUFFIX, Rates};
use crate::model::spending::SPENDING_STEP;
use crate::support::clock::{self, DAY, Millis};
use crate::transcript::event::Tokens;

/// Models that the list lacks, each with a listed model that has the same prices. A test compares
/// each with the cost that the model's own runtime reported.
const PRICED_LIKE: [(&str, &str); 1] = [("claude-opus-5-6", "claude-opus-5-5")];
/// No price changes above this size of a request.
pub const LARGEST_REQUEST: u64 = 1 << 24;
/// Rates are compared for this many days before and after a call.
const COMPARED_DAYS: usize = 60;
const MILLION: u64 = 1_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedModel {
    /// A name by which the list finds the model.
    name: Box<str>,
    /// Without one, the list tells the provider by the name.
    provider: Option<Box<str>>,
    context_window: Option<u64>,
    pub known_rates: Vec<KnownRates>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownRates {
    pub times: RangeInclusive<Millis>,
    pub sizes: RangeInclusive<u64>,
    pub rates: Rates,
}

impl ListedModel {
    /// `None` if the list lacks the model.
    pub fn named(model: &str) -> Option<Self> {
        // A mark such as `[1m]` only asks for a larger window.
        let name = without_provider(model).split('[').next()?;
        if name.contains("anthropic.") {
            return Self::new(name, Some("aws"));
        }
        if name.starts_with("claude-") && name.ends_with(FAST_SUFFIX) {
            // Only this provider lists fast mode, with a dot in each version.
            let dotted = regex!(r"([0-9])-([0-9])").replace(name, "$1.$2");
            return Self::new(&format!("anthropic/{dotted}"), Some("openrouter"));
        }
        let priced_like = PRICED_LIKE.iter().find(|(unlisted, _)| *unlisted == name);
        Self::new(name, None).or_else(|| Self::new(priced_like?.1, None))
    }

    fn new(name: &str, provider: Option<&str>) -> Option<Self> {
        let found = calculate(name, provider, clock::now(), Tokens::default())?;
        let mut providers = Calculator::bundled().providers();
        let mut models = providers
            .find(|provider| provider.id() == found.provider_id)?
            .models();
        let listed = models.find(|model| model.id() == found.model_id);
        Some(Self {
            name: name.into(),
            provider: provider.map(Into::into),
            context_window: listed.and_then(|model| model.context_window()),
            known_rates: Vec::new(),
        })
    }

    /// `model` is the name by which this was found. A model that is only priced like another can have
    /// a different window.
    pub fn context_window(&self, model: &str) -> Option<u64> {
        let is_itself = *self.name == *without_provider(model);
        self.context_window.filter(|_| is_itself)
    }

    pub fn rates(&mut self, at: Millis, size: u64) -> Option<Rates> {
        let size = size.clamp(1, LARGEST_REQUEST);
        let holds = |known: &&KnownRates| known.times.contains(&at) && known.sizes.contains(&size);
        if let Some(known) = self.known_rates.iter().rev().find(holds) {
            return Some(known.rates);
        }
        let rates = self.rates_from_samples(at, size)?;
        let has_same_rates = |size| self.rates_from_samples(at, size) == Some(rates);
        let sizes = furthest_size(size, 1, has_same_rates)
            ..=furthest_size(size, LARGEST_REQUEST, has_same_rates);
        let times = self.furthest_time(at, &sizes, -1)..=self.furthest_time(at, &sizes, 1);
        self.known_rates.push(KnownRates {
            times,
            sizes,
            rates,
        });
        Some(rates)
    }

    /// The cost that the list itself gives.
    pub fn cost(&self, at: Millis, tokens: Tokens) -> Option<f64> {
        Some(calculate(&self.name, self.provider.as_deref(), at, tokens)?.total_price)
    }

    fn rates_from_samples(&self, at: Millis, size: u64) -> Option<Rates> {
        let sample = |input, cache_read, cache_write, cache_write_1h, output| {
            let tokens = Tokens {
                input,
                cache_read,
                cache_write,
                cache_write_1h,
                output,
            };
            self.cost(at, tokens)
        };
        // Rounding makes the rates the same for every sample that has the same prices.
        let rate = |cost: f64, count: u64| (cost * 1e13 / count as f64).round() / 1e7;
        let request = sample(0, 0, 0, 0, 0)?;
        let input = sample(size, 0, 0, 0, 0)?;
        Some(Rates {
            request,
            input: rate(input - request, size),
            cache_read: rate(sample(0, size, 0, 0, 0)? - request, size),
            cache_write: rate(sample(0, 0, size, 0, 0)? - request, size),
            cache_write_1h: rate(sample(0, 0, size, size, 0)? - request, size),
            output: rate(sample(size, 0, 0, 0, MILLION)? - input, MILLION),
        })
    }

    /// How far the prices at `at` hold, in the past (-1) or in the future (1). A price can change
    /// with the time of day or on a date, and for large requests alone.
    fn furthest_time(&self, at: Millis, sizes: &RangeInclusive<u64>, direction: Millis) -> Millis {
        let samples = [*sizes.start(), *sizes.end()].map(mixed_call);
        let costs_at = |time| samples.map(|sample| self.cost(time, sample));
        let costs = costs_at(at);
        let one_day = repeat_n(SPENDING_STEP, (DAY / SPENDING_STEP) as usize);
        let mut furthest = at;
        for step in one_day.chain(repeat_n(DAY, COMPARED_DAYS)) {
            let next = furthest + direction * step;
            if next < 0 || costs_at(next) != costs {
                break;
            }
            furthest = next;
        }
        furthest
    }
}

/// A call with a prompt of this size, which has tokens of every kind.
pub fn mixed_call(size: u64) -> Tokens {
    let quarter = size / 4;
    Tokens {
        input: size - 2 * quarter,
        cache_read: quarter,
        cache_write: quarter,
        cache_write_1h: quarter / 2,
        output: size,
    }
}

/// A price changes in steps with the size, so a binary search finds the end of a step.
fn furthest_size(mut inside: u64, mut limit: u64, is_inside: impl Fn(u64) -> bool) -> u64 {
    if is_inside(limit) {
        return limit;
    }
    while inside.abs_diff(limit) > 1 {
        let middle = inside.midpoint(limit);
        if is_inside(middle) {
            inside = middle;
        } else {
            limit = middle;
        }
    }
    inside
}

fn calculate(
    model: &str,
    provider: Option<&str>,
    at: Millis,
    tokens: Tokens,
) -> Option<PriceCalculation> {
    let counts = [
        (UsageKey::INPUT_TOKENS, tokens.prompt()),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
        (UsageKey::CACHE_WRITE_1H_TOKENS, tokens.cache_write_1h),
        (UsageKey::OUTPUT_TOKENS, tokens.output),
    ];
    let usage = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
    let at = SystemTime::UNIX_EPOCH + Duration::from_millis(at.unsigned_abs());
    let mut request = PriceRequest::new(model, &usage).with_timestamp(at);
    if let Some(provider) = provider {
        request = request.with_provider_id(provider);
    }
    genai_prices::calculate(&request).ok()
}

/// Routers write a model as `anthropic/claude-sonnet-4-5`.
fn without_provider(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}
