//! What the price list says of the models that Claude Code and Codex offer, worked out ahead.
//!
//! After an upgrade of `genai-prices`, or to add a model, rewrite `common.jsonl` with
//! `cargo test --lib write_the_table -- --ignored`.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::listed_model::ListedModel;

/// The value is `None` for a model that the list lacks.
pub static COMMON_MODELS: LazyLock<HashMap<&str, Option<ListedModel>>> = LazyLock::new(|| {
    let lines = include_str!("common.jsonl").lines();
    lines.flat_map(serde_json::from_str).collect()
});

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::ops::Range;

    use super::*;
    use crate::model::spending::SPENDING_STEP;
    use crate::support::clock::Millis;
    use crate::transcript::prices::listed_model::{KnownRates, LARGEST_REQUEST, mixed_call};

    /// The years 2025 to 2029. A call at another time is priced by the list itself.
    const TIMES: Range<Millis> = 1_735_689_600_000..1_893_456_000_000;
    /// The names that the two programs write, apart from those that are ids in the list.
    const OTHER_NAMES: [&str; 14] = [
        "claude-haiku-4-5-20251001",
        "claude-opus-4-1-20250805",
        "claude-opus-4-20250514",
        "claude-opus-4-5-20251101",
        "claude-opus-5-6",
        "claude-sonnet-4-20250514",
        "claude-sonnet-4-5-20250929",
        "gpt-5-codex",
        "gpt-5.1-codex",
        "gpt-5.1-codex-max",
        "gpt-5.2-codex",
        "gpt-6.2-astra",
        "gpt-6.2-sol",
        "gpt-6.3-astra",
    ];

    fn names() -> BTreeSet<&'static str> {
        let is_offered = regex::regex!(
            r"^claude-[a-z]+-[4-9]|^gpt-[5-9][.0-9]*(-(codex|codex-mini|mini|luna|sol|terra|astra))?$"
        );
        let makers = genai_prices::Calculator::bundled()
            .providers()
            .filter(|provider| matches!(provider.id(), "anthropic" | "openai"));
        let ids = makers.flat_map(|provider| provider.models().map(|model| model.id()));
        let offered = ids.filter(|id| is_offered.is_match(id));
        offered.chain(OTHER_NAMES).collect()
    }

    /// The model, with its rates for all of `TIMES` and for every size.
    fn worked_out(name: &str) -> Option<ListedModel> {
        let mut model = ListedModel::named(name)?;
        let mut all = Vec::<KnownRates>::new();
        let mut at = TIMES.start;
        while at < TIMES.end {
            let mut size = 1;
            while size <= LARGEST_REQUEST {
                model.rates(at, size).unwrap();
                size = model.known_rates.last().unwrap().sizes.end() + 1;
            }
            let tiers = std::mem::take(&mut model.known_rates);
            let until = tiers.iter().map(|tier| *tier.times.end()).min().unwrap();
            for tier in tiers {
                let is_continued = |earlier: &&mut KnownRates| {
                    (&earlier.sizes, earlier.rates) == (&tier.sizes, tier.rates)
                        && earlier.times.end() + SPENDING_STEP == at
                };
                match all.iter_mut().find(is_continued) {
                    Some(earlier) => earlier.times = *earlier.times.start()..=until,
                    None => all.push(KnownRates {
                        times: at..=until,
                        ..tier
                    }),
                }
            }
            at = until + SPENDING_STEP;
        }
        model.known_rates = all;
        Some(model)
    }

    #[test]
    #[ignore = "it rewrites a source file"]
    fn write_the_table() {
        let line = |name| serde_json::to_string(&(name, worked_out(name))).unwrap() + "\n";
        let table = String::from_iter(names().into_iter().map(line));
        std::fs::write("src/transcript/prices/common.jsonl", table).unwrap();
    }

    #[test]
    fn the_table_gives_what_the_list_gives() {
        assert_eq!(BTreeSet::from_iter(COMMON_MODELS.keys().copied()), names());
        for (name, common) in COMMON_MODELS.iter() {
            let listed = ListedModel::named(name);
            let window = |model: &ListedModel| model.context_window(name);
            assert_eq!(
                common.as_ref().map(window),
                listed.as_ref().map(window),
                "{name}"
            );
            for known in common.iter().flat_map(|common| &common.known_rates) {
                let (first, last) = known.times.clone().into_inner();
                for at in [first, first.midpoint(last), last] {
                    for call in [*known.sizes.start(), *known.sizes.end()].map(mixed_call) {
                        let expected = listed.as_ref().unwrap().cost(at, call).unwrap();
                        let difference = known.rates.cost(&call) - expected;
                        assert!(difference.abs() < 1e-7, "{name} {at} {call:?}");
                    }
                }
            }
        }
    }
}
