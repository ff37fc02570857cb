//! Every word that a state column can show, with its meaning.
//!
//! A cell can only be made from a word in this table, and the monitor's legend lists the table.
//! So a new word cannot be left out of the legend.

use strum::IntoStaticStr;

use super::facts::Tone;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum StateColumn {
    Verdict,
    Execution,
    Completion,
    Inbox,
}

impl StateColumn {
    /// The question that the column answers.
    pub fn question(self) -> &'static str {
        match self {
            Self::Verdict => "does the run need you?",
            Self::Execution => "is it running?",
            Self::Completion => "was its result recorded?",
            Self::Inbox => "does its parent have the result?",
        }
    }
}

macro_rules! state_words {
    ($($column:ident { $($variant:ident $text:literal $tone:ident $meaning:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum StateWord {
            $($(#[doc = $meaning] $variant,)*)*
        }

        impl StateWord {
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            pub fn column(self) -> StateColumn {
                match self { $($(Self::$variant => StateColumn::$column,)*)* }
            }

            pub fn text(self) -> &'static str {
                match self { $($(Self::$variant => $text,)*)* }
            }

            pub fn tone(self) -> Tone {
                match self { $($(Self::$variant => Tone::$tone,)*)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $($(Self::$variant => $meaning,)*)* }
            }
        }
    };
}

state_words! {
    Verdict {
        Ok "ok" Quiet "nothing is wrong with it",
        Failed "failed" Warning "it ended with an error or a timeout",
        Suspect "suspect" Warning "something may be wrong; look at it",
        Looping "looping" Warning "it repeats one call and one result",
        Silent "silent" Warning "it has made no progress for long",
        NeedsApproval "approval" Warning "a person must approve a tool call",
        CutOff "cut off" Bad "its gateway stopped while it ran",
        Stranded "stranded" Bad "it will not finish without a remedy",
        NeedsSlot "needs a slot" Bad "queued behind runs that never end",
        NeverWoken "never woken" Bad "it waits for a result that was lost",
        Abandoned "abandoned" Quiet "stranded in a session left for a day",
        Blocked "blocked" Bad "it waits for a stranded run",
    }
    Execution {
        Queued "queued" Waiting "it waits for a free slot",
        Running "running" Active "its turn has started and not ended",
        Idle "idle" Quiet "a session that waits for a message",
        Closed "closed" Quiet "a session whose program has exited",
        Halted "halted" Warning "its turn was cut off",
        Yielded "yielded" Waiting "it paused until a message wakes it",
        Done "done" Good "it ended without an error",
        Error "error" Warning "it ended with an error",
        Timeout "timeout" Warning "it ran out of time",
        Killed "killed" Quiet "somebody stopped it",
        Ended "ended" Quiet "it ended; the record does not say how",
        Unknown "unknown" Quiet "the record has no state that we know",
        NoRun "no run" Warning "a task is active, but its run is gone",
        BadRow "bad row" Warning "the record cannot be read",
    }
    Completion {
        NotComplete "-" Quiet "it has no result yet, or was killed",
        Captured "captured" Good "its result is stored",
        NoResult "no result" Quiet "it ended without any text",
        RecordedDone "done" Good "its parent can fetch the result",
        RecordedFailed "failed" Warning "its parent is told that it failed",
        SchemaError "schema error" Warning "the result does not fit its schema",
        RecordedTimeout "timeout" Warning "its parent is told of the timeout",
        RecordedKilled "killed" Quiet "its parent is told of the kill",
        UnknownRecord "unknown" Quiet "it has a status that we do not know",
        NoRecord "NO RECORD" Bad "it stopped; its parent gets nothing",
    }
    Inbox {
        NothingOwed "-" Quiet "there is nothing to deliver",
        Ready "ready" Quiet "the parent fetches the result itself",
        Pending "pending" Waiting "the result is about to be delivered",
        AwaitsWake "awaits wake" Waiting "sent once its siblings have ended",
        Claimed "claimed" Active "a turn of the parent is reading it",
        Retry "retry" Warning "delivery failed; time to the next try",
        Delivered "delivered" Good "the result reached the parent",
        Relayed "relayed" Good "a remedy sent the result to the parent",
        Dismissed "dismissed" Quiet "the result will not be delivered",
        UnknownDelivery "unknown" Quiet "it has a status that we do not know",
        Overdue "OVERDUE" Bad "the next try is late",
        Suspended "SUSPENDED" Bad "the tries ran out; the result is kept",
        DeliveryFailed "FAILED" Bad "delivery was given up",
        HandoffLost "HANDOFF LOST" Bad "the parent was never woken for it",
        WakeStuck "WAKE STUCK" Bad "waking the parent is late, or fails",
        Owed "owed" Waiting "children's results not yet delivered",
        Unread "unread" Waiting "messages that wait for its next turn",
    }
}
