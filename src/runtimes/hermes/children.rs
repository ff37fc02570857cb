//! How a child stands, and whether its parent has heard. Hermes's own words for both can be wrong,
//! so the transcripts decide.

use super::family::Conversation;
use super::history::{BatchReport, TurnStage};
use super::owners::Ownership;
use super::spawns::Membership;
use super::state::KnownState;
use crate::model::{DeliveryStatus, Ending, Execution, Outcome, Receipt};

pub struct ChildFacts<'a> {
    pub child: &'a Conversation<'a>,
    pub parent: &'a Conversation<'a>,
    pub parent_execution: &'a Execution,
    /// The top-level session above it.
    pub session: &'a Conversation<'a>,
    /// `None` if neither a row nor the parent's transcript has the call any more.
    pub membership: Option<Membership<'a>>,
    pub owner: Ownership,
}

/// Where a child's result stands.
pub struct DeliveryState {
    pub status: DeliveryStatus,
    pub receipt: Option<Receipt>,
    pub cause: Option<&'static str>,
}

pub fn execution(
    child: &Conversation,
    membership: Option<Membership>,
    owner: Ownership,
) -> Execution {
    let started_at = child.started_at();
    let row = membership.and_then(|membership| membership.spawn.row);
    let ended_at = child.latest().ended_at;
    let is_batch_over = membership.is_some_and(|member| {
        member.spawn.handover.is_some() || row.is_some_and(|row| !row.is_open())
    });
    let state = child.last_message().map(|last| &last.kind);
    // Hermes can report a child as stopped, and not stop it.
    let works_on = state == Some(&TurnStage::Working)
        && (membership.and_then(|member| member.spawn.handover))
            .is_some_and(|report| child.has_replied_after(report.message));
    if ended_at.is_none() && owner != Ownership::Gone && (!is_batch_over || works_on) {
        return Execution::Running { started_at };
    }
    let end = membership.and_then(|membership| membership.end());
    let status = end.map(|end| end.status.as_str());
    let outcome = match state {
        Some(TurnStage::Unreadable(_)) => return Execution::Unknown,
        Some(TurnStage::Answered(reason)) => outcome_of_answer(reason.as_deref()),
        _ if status == Some("timeout") => Outcome::Timeout,
        _ if state == Some(&TurnStage::Interrupted) || status == Some("interrupted") => {
            // A process that exits stops its children too, and then cannot tell their parent.
            if owner == Ownership::Gone && row.is_some_and(|row| row.is_pending()) {
                return Execution::Interrupted { started_at };
            }
            Outcome::Killed
        }
        Some(TurnStage::Empty) => Outcome::Error(Some("its model gave no answer".into())),
        _ if ended_at.is_none() && end.is_none() => return Execution::Interrupted { started_at },
        _ => Outcome::Error(end.and_then(|end| end.words.clone())),
    };
    Execution::Ended(Ending {
        started_at: Some(started_at),
        ended_at: ended_at.unwrap_or(child.last_active_at()),
        outcome,
    })
}

fn outcome_of_answer(finish_reason: Option<&str>) -> Outcome {
    let error = match finish_reason {
        Some("stop" | "end_turn") => return Outcome::Ok,
        // Hermes asks a child for a summary when it has no calls left, and stores that with no reason.
        None => "it used up its budget of model calls",
        Some("length" | "incomplete") => "its answer was cut off at the token limit",
        Some("content_filter") => "its answer was blocked by the provider",
        Some(_) => return Outcome::Unknown,
    };
    Outcome::Error(Some(error.into()))
}

impl ChildFacts<'_> {
    /// The id of the message that holds the child's result.
    pub fn result_message(&self) -> Option<i64> {
        Some(self.child.answer()?.id)
    }

    /// A child whose model call failed is `completed` too, but then its parent is given the error.
    pub fn is_reported_as_success(&self) -> bool {
        let stage = self.child.last_message().map(|last| &last.kind);
        let end = self.membership.and_then(|membership| membership.end());
        matches!(stage, Some(TurnStage::Answered(_) | TurnStage::Empty))
            && end.is_some_and(|end| end.status == "completed")
    }

    /// `has_running_sibling` says whether a child of the same batch has yet to end.
    pub fn delivery_state(
        &self,
        execution: &Execution,
        has_running_sibling: bool,
        state: &KnownState,
    ) -> DeliveryState {
        let receipt = self.receipt(state);
        let is_killed = |execution: &Execution| matches!(execution, Execution::Ended(ending) if ending.outcome == Outcome::Killed);
        let is_parent_stopped = self.parent.is_child() && is_killed(self.parent_execution);
        let (status, cause) = match receipt {
            Some(receipt) if receipt.is_read() => (DeliveryStatus::Delivered, None),
            _ if matches!(execution, Execution::Running { .. }) => (DeliveryStatus::Pending, None),
            _ if is_killed(execution) || is_parent_stopped => (DeliveryStatus::Discarded, None),
            Some(Receipt::Unanswered) => (DeliveryStatus::Pending, None),
            Some(_) => self.outlook(has_running_sibling),
            None => (DeliveryStatus::NotRequired, None),
        };
        DeliveryState {
            status,
            receipt,
            cause,
        }
    }

    fn receipt(&self, state: &KnownState) -> Option<Receipt> {
        let result = self.result_message();
        let mut receipts = Vec::new();
        if let Some(membership) = self
            .membership
            .filter(|member| !self.is_notice_erased(member))
        {
            receipts.push(Receipt::NotGiven);
            let handover = membership.spawn.handover;
            let has_result =
                |report: &BatchReport| report.has_results && Some(report.message) > result;
            if let Some(handover) = handover.filter(|report| result.is_none() || has_result(report))
            {
                if self.parent.has_replied_after(handover.message) {
                    receipts.push(Receipt::Replied);
                } else if !self.is_parent_over() {
                    receipts.push(Receipt::Unanswered);
                }
            }
        }
        for part in &self.session.parts {
            let relay = part.history.relays.get(self.child.id()).copied();
            let quote = result.and_then(|result| state.quote(result, &part.row.id));
            receipts.extend(relay.or(quote).map(|message| {
                if self.session.has_replied_after(message) {
                    Receipt::Relayed
                } else {
                    Receipt::Unanswered
                }
            }));
        }
        receipts.into_iter().max()
    }

    /// A chat's `/retry` writes the transcript anew, without the messages that were compressed or undone.
    fn is_notice_erased(&self, membership: &Membership) -> bool {
        let first_prompt = self.parent.first.history.first_prompt.as_ref();
        let spawn = membership.spawn;
        spawn.handover.is_none()
            && spawn
                .row
                .is_none_or(|row| row.delivery_state == "delivered")
            && (first_prompt.zip(self.child.last_message()))
                .is_some_and(|(prompt, last)| prompt.id > last.id)
    }

    /// A child has no later turn, in which it could read its history.
    fn is_parent_over(&self) -> bool {
        self.parent.is_child() && !matches!(self.parent_execution, Execution::Running { .. })
    }

    /// What Hermes will do with a result that is not in the parent's transcript.
    fn outlook(&self, has_running_sibling: bool) -> (DeliveryStatus, Option<&'static str>) {
        use DeliveryStatus::{Failed, InProgress, Pending, Unknown};
        const DIED: &str = "Hermes exited before the whole batch had ended";
        let Some(Membership { spawn, .. }) = self.membership else {
            return (Unknown, None);
        };
        let is_alive = self.owner != Ownership::Gone;
        let is_held = is_alive && spawn.row.is_none_or(|row| row.is_open());
        let has_left = self.parent.latest().ended_at.is_some();
        let (status, cause) = match spawn.row {
            _ if spawn
                .handover
                .is_some_and(|report| Some(report.message) < self.result_message()) =>
            {
                (Failed, "Hermes reported its batch before it had answered")
            }
            _ if spawn.handover.is_some_and(|report| report.has_results) => {
                (Failed, "Its parent ended before it had read the result")
            }
            _ if spawn.handover.is_some() => (
                Failed,
                "Hermes said only that the batch's outcome is unknown",
            ),
            None if spawn.is_in_background => (Failed, "Hermes has deleted its batch"),
            _ if is_held && has_running_sibling => return (InProgress, None),
            _ if is_held => (
                Pending,
                "Every child of its batch has ended, and the batch has not",
            ),
            None => (Failed, DIED),
            Some(row) if row.is_open() || row.tasks.ends.is_empty() => (Failed, DIED),
            Some(row) => match row.delivery_state.as_str() {
                "pending" if !is_alive => {
                    (Pending, "Hermes exited before it had delivered the batch")
                }
                "pending" if has_left => (Pending, "Its terminal has gone on to another session"),
                "pending" => return (Pending, None),
                "delivered" if is_alive && !has_left => return (Pending, None),
                "delivered" => (
                    Failed,
                    "Hermes counts it as delivered, and no session has it",
                ),
                "dropped" => (Failed, "Hermes has dropped its batch"),
                _ => (
                    Pending,
                    "Its batch has a delivery state that unstrand does not know",
                ),
            },
        };
        (status, Some(cause))
    }
}
