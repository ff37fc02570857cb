//! The table of codes. They are stable: scripts and alert rules match on them.

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// The variants are in order of harm, the worst first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Code {
            $(#[doc = $meaning] #[serde(rename = $name)] $variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

codes! {
    CollectorYielded "collector-yielded" "A collector yielded, and nothing resumes one.",
    CollectorUnrecorded "collector-unrecorded" "A collector ended and left no record.",
    ParentNotTold "parent-not-told" "An answer was admitted, and its parent does not have it yet.",
    HandoffLost "handoff-lost" "A result was left to a wake that never came.",
    HandoffPending "handoff-pending" "An accepted handoff was counted as a failure.",
    DeliverySuspended "delivery-suspended" "Delivery attempts ran out; the result is kept.",
    ResultLost "result-lost" "A parent will never get a result or a failure.",
    DeliveryFailed "delivery-failed" "Delivery was given up.",
    ClaimDangling "claim-dangling" "A delivery is claimed by a turn or queue entry that is gone.",
    RetriesStopped "retries-stopped" "A delivery attempt is overdue.",
    YieldUnanswered "yield-unanswered" "A run yielded with nothing to wait for.",
    Ghost "ghost" "Recorded as running, with nothing executing.",
    SupervisorLost "supervisor-lost" "A run of the engine whose supervisor died.",
    QueueStarved "queue-starved" "Queued, with no slot that will come free.",
    NeverWoken "never-woken" "Yielded for children whose results will not arrive.",
    BlockedAncestor "blocked-ancestor" "Waits only on stranded descendants.",
    BatchBlocked "batch-blocked" "A result waits for a wake that only faulty siblings hold up.",
    ParentBusy "parent-busy" "A result waits behind a turn of its parent that does not end.",
    WakeStuck "wake-stuck" "A settled batch's wake is overdue, or retried without end.",
    ResultRepeated "result-repeated" "A result is sent again and again.",
    NeedsApproval "needs-approval" "A tool call waits for a person to approve it.",
    Looping "looping" "A run makes call after call, and gets nothing new.",
    Silent "silent" "A run has made no progress for a long time.",
    ParentNotRun "parent-not-run" "A result waits for its parent, which has not answered since.",
    Unaccounted "unaccounted" "Nothing shows that a parent has learned how its child ended, or that it will.",
    NoAnswer "no-answer" "Recorded as a success, without a whole answer.",
    FailingAgain "failing-again" "One child or spawn after another fails in the same way.",
    KillStuck "kill-stuck" "A kill was never made final.",
    Orphaned "orphaned" "A run works on after its parent was stopped.",
    KillIgnored "kill-ignored" "Its task is cancelled, and it runs on.",
    StillWorking "still-working" "Recorded as ended, while its session works on.",
    SchemaNotOffered "schema-not-offered" "An answer was labelled failed because structured_output was not called.",
    SchemaRejected "schema-rejected" "A schema error stands beside an answer that fits.",
    CleanupStuck "cleanup-stuck" "A finished run still counts as pending for its ancestors.",
    SlotsHeld "slots-held" "A spawn was refused, because finished children hold every slot.",
    RowUnloadable "row-unloadable" "A row that OpenClaw will skip and then delete.",
    TaskOutOfStep "task-out-of-step" "An active task whose run is finished or gone.",
}

/// A set of codes that is cheap to copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeSet(u64);

const _: () = assert!(Code::ALL.len() <= u64::BITS as usize);

impl CodeSet {
    pub fn insert(&mut self, code: Code) {
        self.0 |= 1 << code as u32;
    }

    pub fn contains(self, code: Code) -> bool {
        self.0 & (1 << code as u32) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn the_manual_explains_every_code() {
        let manual = std::fs::read_to_string("docs/findings.md").unwrap();
        for code in Code::ALL {
            assert!(
                manual.contains(&format!("### `{}`", code.name())),
                "{}",
                code.name()
            );
        }
    }
}
