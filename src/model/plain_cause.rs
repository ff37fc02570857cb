//! Each code belongs to one plain cause. People read the causes, and scripts read the codes.

use strum::IntoStaticStr;

use super::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum PlainCause {
    /// The parent lacks the result, which may still exist. This is wider than [`Code::ResultLost`].
    #[strum(serialize = "result lost")]
    ResultLost,
    #[strum(serialize = "hung")]
    Hung,
    #[strum(serialize = "looping")]
    Looping,
    #[strum(serialize = "cut off")]
    CutOff,
    #[strum(serialize = "failing")]
    Failing,
    #[strum(serialize = "needs approval")]
    NeedsApproval,
    /// The run works and spends, although it was stopped or nobody waits for it.
    #[strum(serialize = "runaway")]
    Runaway,
    /// The runtime's records disagree with each other, or with what is happening.
    #[strum(serialize = "wrong record")]
    WrongRecord,
}

impl PlainCause {
    pub fn label(self) -> &'static str {
        self.into()
    }
}

impl Code {
    pub fn plain_cause(self) -> PlainCause {
        match self {
            Self::CollectorYielded
            | Self::CollectorUnrecorded
            | Self::ParentNotTold
            | Self::HandoffLost
            | Self::HandoffPending
            | Self::DeliverySuspended
            | Self::DeliveryFailed
            | Self::ResultLost
            | Self::ClaimDangling
            | Self::RetriesStopped
            | Self::NeverWoken
            | Self::BatchBlocked
            | Self::WakeStuck
            | Self::Unaccounted
            | Self::ParentNotRun => PlainCause::ResultLost,
            Self::YieldUnanswered
            | Self::QueueStarved
            | Self::BlockedAncestor
            | Self::ParentBusy
            | Self::SlotsHeld
            | Self::Silent => PlainCause::Hung,
            Self::Looping | Self::ResultRepeated => PlainCause::Looping,
            Self::Ghost | Self::SupervisorLost => PlainCause::CutOff,
            Self::SchemaNotOffered | Self::SchemaRejected | Self::NoAnswer | Self::FailingAgain => {
                PlainCause::Failing
            }
            Self::NeedsApproval => PlainCause::NeedsApproval,
            Self::KillIgnored | Self::Orphaned | Self::StillWorking => PlainCause::Runaway,
            Self::KillStuck | Self::CleanupStuck | Self::RowUnloadable | Self::TaskOutOfStep => {
                PlainCause::WrongRecord
            }
        }
    }
}
