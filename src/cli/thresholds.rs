//! The `[findings]` section of the config.

use serde::Deserialize;

use crate::model::Thresholds;
use crate::support::clock::Span;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FindingSettings {
    looping_calls: Option<LoopLength>,
    silent_after: Option<Span>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
struct LoopLength(u32);

impl TryFrom<u32> for LoopLength {
    type Error = &'static str;

    fn try_from(calls: u32) -> Result<Self, Self::Error> {
        match calls {
            2..=100 => Ok(Self(calls)),
            _ => Err("looping_calls must be from 2 to 100"),
        }
    }
}

impl FindingSettings {
    pub fn thresholds(&self) -> Thresholds {
        let defaults = Thresholds::default();
        Thresholds {
            looping_calls: self
                .looping_calls
                .map_or(defaults.looping_calls, |length| length.0),
            silent_after: self
                .silent_after
                .map_or(defaults.silent_after, |span| span.0),
        }
    }
}
