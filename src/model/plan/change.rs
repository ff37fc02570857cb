//! What a step does to each run that it touches.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::model::{Id, Run};

/// The words are printed as JSON and stored in the journal, so they never change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Display,
    EnumString,
    IntoStaticStr,
    Serialize,
    Deserialize,
)]
#[serde(from = "String", into = "&'static str")]
pub enum Change {
    #[strum(serialize = "admitted")]
    Admitted,
    #[strum(serialize = "killed")]
    Killed,
    #[strum(serialize = "its command is ended")]
    CommandEnded,
    #[strum(serialize = "its turn is aborted")]
    TurnAborted,
    /// The run's result goes to its parent in a message of ours. Its row does not show that.
    #[strum(serialize = "its result is sent on")]
    Relayed,
    #[strum(serialize = "its parent is asked to answer")]
    ParentNudged,
    #[strum(serialize = "delivered")]
    Delivered,
    #[strum(serialize = "delivered again")]
    DeliveredAgain,
    #[strum(serialize = "delivered at the next start")]
    DeliveredAtStart,
    #[strum(serialize = "resumed")]
    Resumed,
    #[strum(serialize = "aborted, then revived")]
    AbortedAndRevived,
    #[strum(serialize = "settled")]
    Recovered,
    #[strum(serialize = "retired")]
    Dismissed,
    #[strum(serialize = "its row is deleted")]
    RowDeleted,
    #[strum(serialize = "its task is closed")]
    TaskClosed,
    #[strum(serialize = "stays failed")]
    FailureAccepted,
    #[strum(serialize = "runs again")]
    Retried,
    #[strum(serialize = "is sent the message")]
    Messaged,
    /// A change that only a later release of unstrand knows.
    #[strum(serialize = "changed")]
    Other,
}

impl From<String> for Change {
    fn from(words: String) -> Self {
        words.parse().unwrap_or(Self::Other)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub id: Id,
    pub label: String,
    pub change: Change,
}

pub fn touch(run: &Run, change: Change) -> Touch {
    Touch {
        id: run.id.clone(),
        label: run.name().into(),
        change,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_released_change_keeps_its_words() {
        let released = [
            "admitted",
            "killed",
            "its turn is aborted",
            "its result is sent on",
            "delivered",
            "delivered again",
            "delivered at the next start",
            "resumed",
            "aborted, then revived",
            "settled",
            "retired",
            "its row is deleted",
            "its task is closed",
            "stays failed",
        ];
        for words in released {
            let change: Change = serde_json::from_value(words.into()).unwrap();
            assert_eq!(serde_json::to_value(change).unwrap(), words);
        }
    }
}
