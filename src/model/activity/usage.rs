//! Tool calls, tokens and cost.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// A sum over a whole transcript, or over several. `None` means unknown, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub tool_calls: Option<u64>,
    /// The input that was neither read from a cache nor written to one.
    pub input_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// `None` also if a model has no price.
    pub cost_usd: Option<f64>,
    /// Some of the cost was worked out from a price list, because the runtime did not report it.
    pub is_estimated: bool,
    /// Some model calls are missing from the sum, because they have no transcript or no price.
    pub has_uncounted_calls: bool,
}

/// The runs whose usage is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UsageScope {
    /// Only the running runs. No cost is estimated.
    Running,
    All,
}

impl Usage {
    /// All four counts together.
    pub fn tokens(&self) -> Option<u64> {
        let counts = [
            self.input_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            self.output_tokens,
        ];
        counts.into_iter().flatten().reduce(u64::saturating_add)
    }

    /// The word for where the cost comes from, if there is a cost.
    pub fn cost_source(&self) -> Option<&'static str> {
        self.cost_usd?;
        Some(if self.is_estimated {
            "estimated"
        } else {
            "reported"
        })
    }
}

/// Adds what is known. A field stays unknown only if it is unknown on both sides.
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        add_count(&mut self.tool_calls, other.tool_calls);
        add_count(&mut self.input_tokens, other.input_tokens);
        add_count(&mut self.cache_read_tokens, other.cache_read_tokens);
        add_count(&mut self.cache_write_tokens, other.cache_write_tokens);
        add_count(&mut self.output_tokens, other.output_tokens);
        if let Some(cost) = other.cost_usd {
            *self.cost_usd.get_or_insert(0.0) += cost;
        }
        self.is_estimated |= other.is_estimated;
        self.has_uncounted_calls |= other.has_uncounted_calls;
    }
}

fn add_count(total: &mut Option<u64>, count: Option<u64>) {
    if let Some(count) = count {
        *total = Some(total.unwrap_or(0).saturating_add(count));
    }
}
