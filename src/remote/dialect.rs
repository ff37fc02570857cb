//! Protocol 1 names a runtime and its features with one word, the dialect.

use serde::{Deserialize, Serialize};

use crate::model::Context;
use crate::runtimes::engine;
use crate::runtimes::openclaw::release::{self, Feature};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    Early,
    Swarm,
    Continuation,
    Engine,
}

impl Dialect {
    /// The nearest dialect. An older client ignores `runtime` and `features`, and reads only this.
    pub fn of(context: &Context) -> Self {
        if context.runtime != release::RUNTIME_NAME {
            Self::Engine
        } else if context.has(Feature::YieldAwaitsMessage) {
            Self::Continuation
        } else if context.has(Feature::Collectors) {
            Self::Swarm
        } else {
            Self::Early
        }
    }

    /// The runtime and the features that a host means by this word.
    pub fn context(self) -> Context {
        match self {
            Self::Early => release::V2026_5_28.context(),
            Self::Swarm => release::V2026_8_2.context(),
            Self::Continuation => release::V2026_9_6.context(),
            Self::Engine => engine::runtime::context(),
        }
    }
}
