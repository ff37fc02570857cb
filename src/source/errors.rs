//! The errors that callers treat differently from an ordinary failure.

/// Nothing was changed, for this reason.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Refused {
    pub fn read_only() -> Self {
        Self("unstrand is read-only here, so it changes nothing".into())
    }

    pub fn busy() -> Self {
        Self("another remedy is at work on this source; `unstrand journal` shows it".into())
    }
}

/// A question may have reached this host, and no answer came.
#[derive(Debug, thiserror::Error)]
#[error(
    "the link to {0} was lost before it answered, so the outcome is unknown; `unstrand journal` will tell"
)]
pub struct LinkLost(pub String);
