//! The identity of a finding, and the ways to change its acknowledgement.

use serde::{Deserialize, Serialize};

use super::address::Address;
use crate::model::Id;
use crate::support::clock::Millis;

/// Identifies a finding for acknowledgements, incidents and the history. A run has at most one
/// finding, so the key stays the same when the finding changes its code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FindingKey {
    pub source: Address,
    /// The stable id of the run that causes the finding.
    pub run: Id,
}

impl FindingKey {
    pub fn new(source: &Address, run: &Id) -> Self {
        Self {
            source: source.clone(),
            run: run.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AckChange {
    Acknowledge,
    SnoozeUntil(Millis),
    Clear,
}
