//! Tool calls, tokens and cost.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// A sum over a whole transcript, or over several. `None` means unknown, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub tool_calls: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// `None` also if the model has no price.
    pub cost_usd: Option<f64>,
}

/// The runs whose usage is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UsageScope {
    Running,
    All,
}

impl Usage {
    /// Input and output tokens together.
    pub fn tokens(&self) -> Option<u64> {
        add_known(self.input_tokens, self.output_tokens, u64::saturating_add)
    }
}

/// Adds what is known. A field stays unknown only if it is unknown on both sides.
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.tool_calls = add_known(self.tool_calls, other.tool_calls, u64::saturating_add);
        self.input_tokens = add_known(self.input_tokens, other.input_tokens, u64::saturating_add);
        self.output_tokens =
            add_known(self.output_tokens, other.output_tokens, u64::saturating_add);
        self.cost_usd = add_known(self.cost_usd, other.cost_usd, |left, right| left + right);
    }
}

fn add_known<T>(left: Option<T>, right: Option<T>, add: impl Fn(T, T) -> T) -> Option<T> {
    left.into_iter().chain(right).reduce(add)
}
