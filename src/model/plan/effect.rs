//! What must be seen before a step counts as done. A gateway's "ok" is not proof.

use serde::{Deserialize, Serialize};

use crate::model::admission::CollectedStatus;
use crate::model::process::Process;
use crate::model::{DeliveryStatus, Execution, Id, Outcome, Report, Run};
use crate::support::clock::Millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "effect",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Effect {
    /// The run has finished successfully. A collector also has a record that says `done`.
    Admitted {
        id: Id,
        /// The parent does not read the record by itself, so it must be sent the answer.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        parent_not_waiting: bool,
        /// The record gets the answer only as text, so it says that the run failed its schema.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        lacks_structured: bool,
    },
    /// Each run has finished, and each collector has a record.
    Stopped { ids: Vec<Id> },
    /// A new generation has replaced `run_id`.
    Resumed { id: Id, run_id: Id },
    /// The run has left the failure that ended it at `failed_at`, and has not failed again.
    Retried { id: Id, failed_at: Millis },
    /// The run's delivery is recorded as delivered.
    Delivered { id: Id },
    /// The result of `id` is delivered, and `parent` has continued after `run_id`, its generation
    /// that was aborted.
    #[serde(rename = "hurried")]
    ParentRevived { id: Id, parent: Id, run_id: Id },
    /// The session has been given a message that contains `text`. Only its source can tell.
    #[serde(rename = "heard")]
    MessageReceived {
        session: Id,
        text: String,
        /// The reply must also reach a chat. Only the call that sent the message can tell.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        reply_to_chat: bool,
    },
    /// No turn is executing in the session.
    Idle { session: Id },
    /// Each run has a new delivery window.
    #[serde(rename = "redriven")]
    DeliveryRequeued { ids: Vec<Id> },
    /// The run is no longer recorded as running without a supervisor.
    #[serde(rename = "settled")]
    Recovered { id: Id },
    /// The run owes nothing and has no finding.
    #[serde(rename = "retired")]
    Dismissed { id: Id },
    /// The parent's model has answered a request that held each result, or the notice of its end.
    ParentHasResults { ids: Vec<Id> },
    /// None of the runs is executing, or waits to be woken.
    NotRunning { ids: Vec<Id> },
    /// Only the machine of the store can tell.
    ProcessesEnded { processes: Vec<Process> },
}

impl Effect {
    /// What was seen, in a few words, once the report shows the effect.
    pub fn confirmation(&self, report: &Report) -> Option<String> {
        if self.failure(report).is_some() {
            return None;
        }
        match self {
            Self::Admitted { id, .. } => admitted(report.find(id)?),
            Self::Stopped { ids } => stopped(report, ids),
            Self::Resumed { id, run_id } => {
                let run = report.find(id)?;
                let is_new = run.run_id != *run_id;
                is_new.then(|| "it was woken with the message, and has begun a turn".into())
            }
            Self::Retried { id, failed_at } => retried(report.find(id)?, *failed_at),
            Self::Delivered { id } => delivered(report, id),
            Self::ParentRevived { id, parent, run_id } => {
                if has_finished_as(report, parent, run_id) {
                    return None;
                }
                delivered(report, id)
            }
            Self::Recovered { id } => match &report.find(id)?.execution {
                Execution::Interrupted { .. } => None,
                execution => Some(format!("its execution is now {}", execution.word())),
            },
            Self::MessageReceived { .. } | Self::ProcessesEnded { .. } => None,
            Self::ParentHasResults { ids } => parent_has_results(report, ids),
            Self::NotRunning { ids } => {
                let mut runs = ids.iter().filter_map(|id| report.find(id));
                let is_running = runs.any(|run| run.is_running() || run.is_yielded());
                (!is_running).then(|| "it has stopped".into())
            }
            Self::Idle { session } => {
                let session = report.context().sessions.get(session);
                let is_idle = session.is_none_or(|session| !session.running);
                is_idle.then(|| "its session has stopped".into())
            }
            Self::DeliveryRequeued { ids } => delivery_requeued(report, ids),
            Self::Dismissed { id } => dismissed(report, id),
        }
    }

    /// Why the effect can no longer come, once the report shows another outcome.
    pub fn failure(&self, report: &Report) -> Option<String> {
        match self {
            Self::Admitted {
                id,
                lacks_structured,
                ..
            } => {
                let run = report.find(id)?;
                let has_ended_well = run.ending()?.outcome == Outcome::Ok;
                let status = bad_ending(run).filter(|_| !(*lacks_structured && has_ended_well))?;
                Some(format!(
                    "it ended as {status}, not as done, so its parent does not get the answer as a success"
                ))
            }
            Self::Retried { id, failed_at } => {
                let run = report.find(id)?;
                if run.ended_at() == Some(*failed_at) {
                    return None;
                }
                Some(format!("it ran again, and ended as {}", bad_ending(run)?))
            }
            _ => None,
        }
    }

    /// Completes the sentence "The step is done if …".
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Admitted { .. } => "its completion is on record",
            Self::Stopped { .. } => "every run has ended, and each collector has a record",
            Self::Resumed { .. } => "the yielded run has a new generation",
            Self::Retried { .. } => "the run has started again",
            Self::Delivered { .. } => "the gateway records it as delivered",
            Self::ParentRevived { .. } => "it is delivered with its aborted parent revived",
            Self::MessageReceived {
                reply_to_chat: true,
                ..
            } => "the parent has the message, and its reply was sent to the chat",
            Self::MessageReceived { .. } => "the session has received the message",
            Self::Idle { .. } => "its session has stopped",
            Self::DeliveryRequeued { .. } => "its delivery is pending again",
            Self::Recovered { .. } => "it has ended, or has a new supervisor",
            Self::Dismissed { .. } => "it owes nothing and has no finding",
            Self::ParentHasResults { .. } => "the parent's model has the result",
            Self::NotRunning { .. } => "it has stopped",
            Self::ProcessesEnded { .. } => "each process has ended",
        }
    }
}

/// Whether the run has finished, and `run_id` was its last generation.
pub(super) fn has_finished_as(report: &Report, id: &Id, run_id: &Id) -> bool {
    let run = report.find(id);
    run.is_some_and(|run| run.run_id == *run_id && run.is_finished())
}

fn is_complete(run: &Run) -> bool {
    run.is_finished() && !run.lacks_record()
}

/// The status that the parent is given for a run that did not succeed.
fn bad_ending(run: &Run) -> Option<&str> {
    if !is_complete(run) {
        return None;
    }
    if let Some(record) = &run.completion.record {
        let is_done = *record.status == *CollectedStatus::Done.word();
        return if is_done { None } else { Some(&record.status) };
    }
    match run.ending()?.outcome {
        Outcome::Ok => None,
        _ => Some(run.execution.word()),
    }
}

fn admitted(run: &Run) -> Option<String> {
    if !is_complete(run) {
        return None;
    }
    Some(match &run.completion.record {
        Some(record) => format!(
            "its answer is on record as {}, for its parent to fetch",
            record.status
        ),
        None => format!(
            "it has ended, and its delivery is {}",
            run.delivery.status.word()
        ),
    })
}

fn stopped(report: &Report, ids: &[Id]) -> Option<String> {
    // A runtime may delete a run as soon as it is killed.
    if !ids.iter().all(|id| report.find(id).is_none_or(is_complete)) {
        return None;
    }
    Some(match ids.len() {
        1 => "it has ended".into(),
        all => format!("all {all} runs have ended"),
    })
}

fn retried(run: &Run, failed_at: Millis) -> Option<String> {
    if run.ended_at() == Some(failed_at) {
        return None;
    }
    Some(match run.execution {
        Execution::Ended(_) => "it ran again, and succeeded".into(),
        Execution::Queued => "it is queued to run again".into(),
        _ => "it is running again; its parent gets the new result when it ends".into(),
    })
}

fn delivered(report: &Report, id: &Id) -> Option<String> {
    let Some(run) = report.find(id) else {
        return Some("the gateway has deleted its row, as it may after a delivery".into());
    };
    let is_delivered = run.delivery.status == DeliveryStatus::Delivered;
    is_delivered.then(|| "the gateway records it as delivered".into())
}

fn parent_has_results(report: &Report, ids: &[Id]) -> Option<String> {
    for id in ids {
        let receipt = report.context().receipts.get(&report.find(id)?.run_id)?;
        if !receipt.is_read() {
            return None;
        }
    }
    Some(match ids.len() {
        1 => "the parent's model has the result".into(),
        all => format!("the parent's model has all {all} results"),
    })
}

fn delivery_requeued(report: &Report, ids: &[Id]) -> Option<String> {
    let is_pending =
        |run: &Run| run.delivery.status == DeliveryStatus::Pending && run.closed_at.is_none();
    let all_pending = ids.iter().all(|id| report.find(id).is_some_and(is_pending));
    all_pending.then(|| "its delivery is pending again; start the gateway within 30 minutes".into())
}

fn dismissed(report: &Report, id: &Id) -> Option<String> {
    if let Some(index) = report.index_of(id) {
        let finding = report.finding_of(index);
        let has_own_finding = finding.is_some_and(|finding| finding.index == index);
        if has_own_finding || report.is_owed(index) {
            return None;
        }
    }
    Some("it owes nothing and has no finding".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Effect;
    use crate::model::plan::Edit;

    #[test]
    fn effects_and_edits_keep_their_stored_words() {
        for stored in [
            json!({"effect": "redriven", "ids": ["a"]}),
            json!({"effect": "settled", "id": "a"}),
            json!({"effect": "retired", "id": "a"}),
        ] {
            let effect: Effect = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(json!(effect), stored);
        }
        for word in ["redrive", "retire"] {
            let stored = json!({"edit": word, "id": "a"});
            let edit: Edit = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(json!(edit), stored);
        }
    }
}
