//! The identity of a finding.

use super::address::Address;
use crate::model::Id;

/// Identifies a finding for acknowledgements, incidents and the history. A run has at most one
/// finding, so the key stays the same when the finding changes its code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
