//! The prices of the `genai-prices` crate.
//!
//! Its list takes about 30 ms to load. So it is loaded only for a model that is neither among the
//! common ones nor in the cache.

use std::sync::Once;

use foldhash::HashMap;
use genai_prices::Calculator;
use parking_lot::Mutex;

use super::common::COMMON_MODELS;
use super::listed_model::ListedModel;
use crate::model::spending::SPENDING_STEP;
use crate::storage::cache::CacheFile;
use crate::support::clock::Millis;
use crate::transcript::event::Tokens;

#[derive(Debug, Default)]
pub struct PriceList(Mutex<KnownModels>);

#[derive(Debug, Default)]
struct KnownModels {
    /// `None` for a model that the list lacks.
    by_name: HashMap<Box<str>, Option<ListedModel>>,
    is_unsaved: bool,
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
        self.0.lock().find(model)?.context_window(model)
    }

    pub(super) fn prepare(&self, model: &str) {
        static LOADING: Once = Once::new();
        let is_known =
            || COMMON_MODELS.contains_key(model) || self.0.lock().by_name.contains_key(model);
        if !LOADING.is_completed() && !is_known() {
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
            let common = COMMON_MODELS.get(model).cloned();
            self.is_unsaved |= common.is_none();
            let listed = common.unwrap_or_else(|| ListedModel::named(model));
            self.by_name.insert(model.into(), listed);
        }
        self.by_name.get_mut(model)?.as_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::clock::{self, DAY, HOUR};
    use crate::transcript::prices::listed_model::mixed_call;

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
            let listed = ListedModel::named(model).unwrap();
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
                    let expected = listed.cost(at, call).unwrap();
                    let cost = list.cost(model, at, &[call]).unwrap();
                    assert!((cost - expected).abs() < 1e-7, "{model} {hours} {size}");
                }
            }
        }
        assert_eq!(list.cost("unheard-of", 0, &[Tokens::default()]), None);
    }

    #[test]
    fn a_small_call_after_a_change_of_prices_leaves_the_price_of_a_large_call_before_it() {
        // On 13 March 2026, this model's large requests lost their higher price.
        let model = "anthropic/claude-opus-4-6";
        let change = 1_773_360_000_000;
        let list = PriceList::default();
        list.cost(model, change + DAY, &[mixed_call(1000)]).unwrap();
        let large = Tokens {
            input: 1_000_000,
            ..Tokens::default()
        };
        assert_eq!(list.cost(model, change - DAY, &[large]), Some(10.0));
        assert_eq!(list.cost(model, change + DAY, &[large]), Some(5.0));
    }
}
