//! The prices of the `genai-prices` crate.
//!
//! Its list takes about 50 ms to load, and gives only the cost of one call. So the rates are worked
//! out from sample calls, and are cached with the times and the request sizes for which they hold.

use std::iter::repeat_n;
use std::ops::RangeInclusive;
use std::sync::Once;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};
use parking_lot::Mutex;
use regex::regex;
use serde::{Deserialize, Serialize};

use super::{FAST_SUFFIX, Rates};
use crate::model::spending::SPENDING_STEP;
use crate::storage::cache::CacheFile;
use crate::support::clock::{self, DAY, Millis};
use crate::transcript::event::Tokens;

/// Models that the list lacks, each with a listed model that has the same prices. A test compares
/// each with the cost that the model's own runtime reported.
const PRICED_LIKE: [(&str, &str); 1] = [("claude-opus-5-6", "claude-opus-5-5")];
/// No price changes above this size of a request.
const LARGEST_REQUEST: u64 = 1 << 24;
/// Rates are compared for this many days before and after a call.
const COMPARED_DAYS: usize = 60;
const MILLION: u64 = 1_000_000;

#[derive(Debug, Default)]
pub struct PriceList(Mutex<KnownModels>);

#[derive(Debug, Default)]
struct KnownModels {
    /// `None` for a model that the list lacks.
    by_name: HashMap<Box<str>, Option<ListedModel>>,
    is_unsaved: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct ListedModel {
    /// A name by which the list finds the model.
    name: Box<str>,
    /// Without one, the list tells the provider by the name.
    provider: Option<Box<str>>,
    context_window: Option<u64>,
    known_rates: Vec<KnownRates>,
}

#[derive(Debug, Serialize, Deserialize)]
struct KnownRates {
    times: RangeInclusive<Millis>,
    sizes: RangeInclusive<u64>,
    rates: Rates,
}

impl PriceList {
    pub fn load_cache(&self, cache: &CacheFile) {
        self.0.lock().by_name = cache.load().unwrap_or_default();
    }

    pub fn save_cache(&self, cache: &CacheFile) {
        let mut known = self.0.lock();
        if std::mem::take(&mut known.is_unsaved) {
            cache.save(&known.by_name);
        }
    }

    /// The largest request that the model takes, in tokens.
    pub fn context_window(&self, model: &str) -> Option<u64> {
        let mut known = self.0.lock();
        let listed = known.find(model)?;
        // A model that is only priced like another can have a different window.
        let is_itself = *listed.name == *without_provider(model);
        listed.context_window.filter(|_| is_itself)
    }

    pub(super) fn prepare(&self, model: &str) {
        static LOADING: Once = Once::new();
        if !LOADING.is_completed() && !self.0.lock().by_name.contains_key(model) {
            LOADING.call_once(|| _ = std::thread::spawn(Calculator::bundled));
        }
    }

    pub(super) fn cost(&self, model: &str, at: Millis, calls: &[Tokens]) -> Option<f64> {
        let at = at - at % SPENDING_STEP;
        let mut known = self.0.lock();
        let listed = known.find(model)?;
        let count_before = listed.known_rates.len();
        let cost_of = |call: &Tokens| Some(listed.rates(at, call.prompt())?.cost(call));
        let cost = calls.iter().map(cost_of).sum();
        known.is_unsaved |= listed.known_rates.len() > count_before;
        cost
    }
}

impl KnownModels {
    fn find(&mut self, model: &str) -> Option<&mut ListedModel> {
        if !self.by_name.contains_key(model) {
            let listed = ListedModel::named(model);
            self.by_name.insert(model.into(), listed);
            self.is_unsaved = true;
        }
        self.by_name.get_mut(model)?.as_mut()
    }
}

impl ListedModel {
    fn named(model: &str) -> Option<Self> {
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

    fn rates(&mut self, at: Millis, size: u64) -> Option<Rates> {
        let size = size.clamp(1, LARGEST_REQUEST);
        let holds = |known: &&KnownRates| known.times.contains(&at) && known.sizes.contains(&size);
        if let Some(known) = self.known_rates.iter().rev().find(holds) {
            return Some(known.rates);
        }
        let rates = self.rates_from_samples(at, size)?;
        let has_same_rates = |size| self.rates_from_samples(at, size) == Some(rates);
        let sizes = furthest_size(size, 1, has_same_rates)
            ..=furthest_size(size, LARGEST_REQUEST, has_same_rates);
        let times = self.furthest_time(at, size, -1)..=self.furthest_time(at, size, 1);
        self.known_rates.push(KnownRates {
            times,
            sizes,
            rates,
        });
        Some(rates)
    }

    fn cost(&self, at: Millis, tokens: Tokens) -> Option<f64> {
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
    /// with the time of day, or on a date.
    fn furthest_time(&self, at: Millis, size: u64, direction: Millis) -> Millis {
        let quarter = size / 4;
        let sample = Tokens {
            input: size - 2 * quarter,
            cache_read: quarter,
            cache_write: quarter,
            cache_write_1h: quarter / 2,
            output: size,
        };
        let cost = self.cost(at, sample);
        let one_day = repeat_n(SPENDING_STEP, (DAY / SPENDING_STEP) as usize);
        let mut furthest = at;
        for step in one_day.chain(repeat_n(DAY, COMPARED_DAYS)) {
            let next = furthest + direction * step;
            if next < 0 || self.cost(next, sample) != cost {
                break;
            }
            furthest = next;
        }
        furthest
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::clock::HOUR;

    /// These models' prices depend on the size of a request, on the time of day, on the date, or on nothing.
    const MODELS: [&str; 5] = [
        "claude-sonnet-4-5",
        "gemini-2.5-pro",
        "deepseek-chat",
        "o3",
        "gpt-5",
    ];

    #[test]
    fn a_model_is_found_under_the_names_that_routers_bedrock_and_fast_mode_give_it() {
        let call = Tokens {
            input: 1000,
            ..Tokens::default()
        };
        for (model, dollars_for_a_million) in [
            ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", Some(3.3)),
            ("anthropic/claude-opus-5-6[1m]", Some(4.0)),
            ("claude-opus-4-6-fast", Some(30.0)),
            ("claude-sonnet-4-5-fast", None),
        ] {
            let cost = PriceList::default().cost(model, clock::now(), &[call]);
            let rate = cost.map(|cost| (cost * 1e6).round() / 1e3);
            assert_eq!(rate, dollars_for_a_million, "{model}");
        }
    }

    #[test]
    fn the_cached_rates_give_the_cost_that_the_list_gives() {
        let list = PriceList::default();
        let june_2025 = 1_749_254_400_000;
        for model in MODELS {
            for hours in (0..24 * 6).step_by(17) {
                for size in [0, 3, 150_000, 200_000, 200_001, 900_000] {
                    let at = june_2025 + hours * HOUR;
                    let call = Tokens {
                        input: size - size / 2 - size / 3,
                        cache_read: size / 2,
                        cache_write: size / 3,
                        cache_write_1h: size / 7,
                        output: 1234,
                    };
                    let expected = calculate(model, None, at, call).unwrap().total_price;
                    let cost = list.cost(model, at, &[call]).unwrap();
                    assert!((cost - expected).abs() < 1e-7, "{model} {hours} {size}");
                }
            }
        }
        assert_eq!(list.cost("unheard-of", 0, &[Tokens::default()]), None);
    }
}
