//! What must be seen before a step counts as done. A gateway's "ok" is not proof.

use serde::{Deserialize, Serialize};

use crate::model::{DeliveryStatus, Execution, Id, Report, Run};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "effect",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Effect {
    /// The run has ended for good and, as a collector, has a record.
    Admitted {
        id: Id,
    },
    /// So has each of these.
    Stopped {
        ids: Vec<Id>,
    },
    /// A new generation has replaced `run_id`.
    Resumed {
        id: Id,
        run_id: Id,
    },
    Delivered {
        id: Id,
    },
    /// `id` is delivered, and `parent` did not end for good with `run_id`, the generation that was aborted.
    Hurried {
        id: Id,
        parent: Id,
        run_id: Id,
    },
    /// The session has been given a message that contains `text`. Only its source can tell.
    Heard {
        session: Id,
        text: String,
    },
    /// No turn is executing in the session.
    Idle {
        session: Id,
    },
    /// Each has a fresh delivery window.
    Redriven {
        ids: Vec<Id>,
    },
    /// The engine no longer has it as running without a supervisor.
    Settled {
        id: Id,
    },
    /// The run owes nothing and has no finding.
    Retired {
        id: Id,
    },
}

impl Effect {
    /// What was seen, in a few words, once the report shows it.
    pub fn seen(&self, report: &Report) -> Option<String> {
        let run = |id: &Id| report.find(id);
        let over = |run: &Run| run.is_finished() && !run.lacks_record();
        match self {
            Self::Admitted { id } => {
                run(id)
                    .filter(|run| over(run))
                    .map(|run| match &run.completion.record {
                        Some(record) => format!("its collector record says {}", record.status),
                        None => format!(
                            "it has ended, and its delivery is {}",
                            run.delivery.status.word()
                        ),
                    })
            }
            // OpenClaw deletes some runs as soon as they are killed.
            Self::Stopped { ids } => {
                ids.iter()
                    .all(|id| run(id).is_none_or(over))
                    .then(|| match ids.len() {
                        1 => "it has ended".into(),
                        all => format!("all {all} runs have ended"),
                    })
            }
            Self::Resumed { id, run_id } => run(id)
                .filter(|run| run.run_id != *run_id)
                .map(|run| format!("it resumed as generation {}", run.generation)),
            Self::Delivered { id } => match run(id) {
                Some(run) => (run.delivery.status == DeliveryStatus::Delivered)
                    .then(|| self.describe().into()),
                None => Some(
                    "the gateway has deleted its row, as it does with some once they are delivered"
                        .into(),
                ),
            },
            Self::Hurried { id, parent, run_id } => {
                let delivered = Self::Delivered { id: id.clone() }.seen(report)?;
                (!has_ended_as(report, parent, run_id)).then_some(delivered)
            }
            Self::Settled { id } => run(id)
                .filter(|run| !matches!(run.execution, Execution::Interrupted { .. }))
                .map(|run| format!("its execution is now {}", run.execution.word())),
            Self::Heard { .. } => None,
            Self::Idle { session } => {
                let idle = report
                    .context()
                    .sessions
                    .get(session)
                    .is_none_or(|session| !session.running);
                idle.then(|| "its session has stopped".into())
            }
            Self::Redriven { ids } => {
                let fresh = |run: &Run| {
                    run.delivery.status == DeliveryStatus::Pending && run.cleaned_at.is_none()
                };
                let text = "its delivery is pending again; start the gateway within 30 minutes";
                ids.iter()
                    .all(|id| run(id).is_some_and(fresh))
                    .then(|| text.into())
            }
            Self::Retired { id } => {
                let clear = |index| {
                    !report.is_owed(index)
                        && report
                            .finding_of(index)
                            .is_none_or(|finding| finding.index != index)
                };
                report
                    .index_of(id)
                    .is_none_or(clear)
                    .then(|| "it owes nothing and has no finding".into())
            }
        }
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::Admitted { .. } => "its completion is on record",
            Self::Stopped { .. } => "every run has ended, and each collector has a record",
            Self::Resumed { .. } => "the yielded run has a new generation",
            Self::Delivered { .. } => "the gateway records it as delivered",
            Self::Hurried { .. } => "it is delivered with its aborted parent revived",
            Self::Heard { .. } => "the message is in the requester's transcript",
            Self::Idle { .. } => "its session has stopped",
            Self::Redriven { .. } => "its delivery is pending again",
            Self::Settled { .. } => "it has ended, or has a new supervisor",
            Self::Retired { .. } => "it owes nothing and has no finding",
        }
    }
}

pub(super) fn has_ended_as(report: &Report, id: &Id, run_id: &Id) -> bool {
    report
        .find(id)
        .is_some_and(|run| run.run_id == *run_id && run.is_finished())
}
