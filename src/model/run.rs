//! One run and its states. It holds no task or result text; see [`super::detail`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Id;
use super::native::NativeRun;
use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The stable id. It stays the same after a resume or a restart.
    pub id: Id,
    /// The id of this generation. A resume or a restart starts a new generation.
    pub run_id: Id,
    pub generation: u32,
    pub label: Option<Box<str>>,
    /// The label was made from the task or from a prompt, so an alert must not show the label.
    pub is_label_from_task: bool,
    /// The session that the run works in.
    pub session: Id,
    /// The parent's session.
    pub requester: Id,
    pub created_at: Millis,
    /// When the run's first generation started.
    pub session_started_at: Option<Millis>,
    pub timeout: Option<Millis>,
    pub role: Role,
    pub execution: Execution,
    /// The last sign of life of an interrupted run that its runtime will not continue.
    pub interrupted_at: Option<Millis>,
    pub completion: Completion,
    pub delivery: Delivery,
    /// When the runtime was done with the run. The run then no longer counts as pending.
    pub closed_at: Option<Millis>,
    pub flaw: Option<Box<Flaw>>,
    /// The process that executes it. Rules read [`super::Row::liveness`].
    pub process: Liveness,
    pub workspace: Option<Arc<Workspace>>,
    /// Only a nested run has this: the runtime that started it by itself, in a session that a run of
    /// its source works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Id>,
    pub native: NativeRun,
}

/// Whether a process is there to execute a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Liveness {
    Alive {
        pid: Option<u32>,
    },
    Gone,
    #[default]
    Unknown,
}

/// Where a session works. The runs under the session share this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workspace {
    /// The session's working directory.
    pub project: Option<Box<str>>,
    pub branch: Option<Box<str>>,
    /// The shell command with which a person continues the session.
    pub resume_command: Option<Box<str>>,
}

/// How a run's result reaches its parent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// The run leaves a record, which the parent reads with `agents_wait`.
    Collector(Box<Collector>),
    /// The runtime sends the run's result to the parent.
    Announce,
    /// Nobody expects a result.
    #[default]
    Quiet,
    /// The run is a top-level session, which has no parent. Its id is its session's key.
    Session {
        /// A person types in it.
        is_interactive: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collector {
    /// The id that the parent passes to `agents_wait`.
    pub wait_id: Id,
    pub group: Option<Box<str>>,
    pub has_schema: bool,
    /// A later job can use the same group name, and then has a higher number here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Execution {
    Queued,
    Running {
        started_at: Millis,
    },
    Interrupted {
        started_at: Millis,
    },
    /// The run is a session between turns, which waits for a person or a message.
    Idle {
        since: Millis,
    },
    /// The run's turn ended so that it can wait for its children.
    Yielded(Ending),
    Ended(Ending),
    /// The record has no status, or one that we do not know.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// A run that was killed in the queue never started.
    pub started_at: Option<Millis>,
    pub ended_at: Millis,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Ok,
    Error(Option<Box<str>>),
    Timeout,
    Killed,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub captured_at: Option<Millis>,
    /// The size of the stored result. It is zero if there is none.
    pub result_bytes: u32,
    /// The record that a collector leaves. It is the only way for its result to reach its parent.
    pub record: Option<Box<Record>>,
    /// Whether there is an answer that could be admitted. `None` if the source has not looked yet.
    pub recoverable: Option<bool>,
    /// Since when the parent lacks an answer that an operator admitted. While the admit is still
    /// telling the parent, this is in the future.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untold_since: Option<Millis>,
    /// The run failed, and its runtime gave its last words to the parent as those of a success.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hides_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What `agents_wait` says: done, failed, timeout or killed.
    pub status: Box<str>,
    pub schema_error: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub status: DeliveryStatus,
    pub disposition: Disposition,
    /// This number rises with each redelivery.
    pub generation: u32,
    pub delivered_at: Option<Millis>,
    /// This is `None` until an attempt has failed or been deferred.
    pub attempts: Option<Box<Attempts>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    #[default]
    NotRequired,
    Pending,
    InProgress,
    Delivered,
    Suspended,
    Failed,
    Discarded,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    Delivered,
    /// The result is in the parent's transcript, and must never be sent again.
    Consumed,
    Retryable,
    SessionQueued,
    /// The result was left to the wake of the parent.
    IntentionalNonDelivery,
    PermanentFailure,
    #[default]
    #[serde(other)]
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempts {
    pub count: u32,
    pub window_started_at: Option<Millis>,
    pub last_at: Option<Millis>,
    pub next_at: Option<Millis>,
    pub deadline_at: Option<Millis>,
    pub last_error: Option<Box<str>>,
    pub suspended_at: Option<Millis>,
    pub suspended_reason: Option<Box<str>>,
    /// The result's entry in the session queue.
    pub queue_id: Option<Box<str>>,
    /// When a turn of the parent claimed the result.
    pub leased_at: Option<Millis>,
}

impl Attempts {
    /// Whether an older release began this delivery. A newer one suspends it, and never retries it.
    pub fn is_inherited(&self) -> bool {
        let causes = [&self.last_error, &self.suspended_reason];
        causes
            .into_iter()
            .any(|cause| cause.as_deref() == Some("store replaced"))
    }
}

/// Why a row is not an ordinary run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flaw {
    /// We could not decode its record, so only the row's columns are known.
    Unreadable(String),
    /// The run's record is over this many bytes, so we did not read it. The runtime still does.
    Oversize(usize),
    /// We could decode it, but the runtime will skip it and then delete it.
    Unloadable(String),
    /// Only a task or its parent's spawn shows it. Its record is gone, or another harness runs it.
    TaskOnly,
}

impl Execution {
    /// The state in one word, as the monitor and our messages to agents give it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running { .. } => "running",
            Self::Interrupted { .. } => "halted",
            Self::Idle { .. } => "idle",
            Self::Yielded(_) => "yielded",
            Self::Ended(ending) => match ending.outcome {
                Outcome::Ok => "ok",
                Outcome::Error(_) => "error",
                Outcome::Timeout => "timeout",
                Outcome::Killed => "killed",
                Outcome::Unknown => "ended",
            },
            Self::Unknown => "unknown",
        }
    }
}

impl Run {
    /// The run's label, or else the start of its id. The name is not yet safe for a terminal.
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or_else(|| self.short_id())
    }

    /// The label, unless that quotes the task.
    pub fn public_label(&self) -> Option<&str> {
        self.label.as_deref().filter(|_| !self.is_label_from_task)
    }

    /// Like [`Self::name`], for text that may go into an alert.
    pub fn public_name(&self) -> &str {
        self.public_label().unwrap_or_else(|| self.short_id())
    }

    fn short_id(&self) -> &str {
        // An id that begins with a date differs from the others at its end.
        let start = match self.id.split_once('_') {
            Some((date, _)) if date.parse::<u32>().is_ok() => self.id.len().saturating_sub(8),
            _ => 0,
        };
        self.id.get(start..start + 8).unwrap_or(&self.id)
    }

    /// A key by which a newer run sorts after an older one.
    pub fn recency(&self) -> (u32, Millis, &str) {
        (self.generation, self.created_at, &self.run_id)
    }

    pub fn collector(&self) -> Option<&Collector> {
        match &self.role {
            Role::Collector(collector) => Some(collector),
            _ => None,
        }
    }

    /// How the run's last turn ended, by a yield or otherwise.
    pub fn ending(&self) -> Option<&Ending> {
        match &self.execution {
            Execution::Yielded(ending) | Execution::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    pub fn ended_at(&self) -> Option<Millis> {
        self.ending().map(|ending| ending.ended_at)
    }

    pub fn started_at(&self) -> Option<Millis> {
        match self.execution {
            Execution::Running { started_at } | Execution::Interrupted { started_at } => {
                Some(started_at)
            }
            _ => self.ending()?.started_at,
        }
    }

    /// When the run's first turn started. A run that yielded and was woken has one duration, from then.
    pub fn first_started_at(&self) -> Option<Millis> {
        let started_at = self.started_at()?;
        let first = self.session_started_at.filter(|_| self.generation > 1);
        Some(first.map_or(started_at, |first| first.min(started_at)))
    }

    /// When the run was spawned. A runtime can give each generation a time of its own.
    pub fn first_created_at(&self) -> Millis {
        let first_start = self.first_started_at().filter(|_| self.generation > 1);
        first_start.map_or(self.created_at, |first| first.min(self.created_at))
    }

    pub fn is_session(&self) -> bool {
        matches!(self.role, Role::Session { .. })
    }

    pub fn is_nested(&self) -> bool {
        self.runtime.is_some()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.execution, Execution::Running { .. })
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.execution, Execution::Idle { .. })
    }

    /// Whether the run is running, or is an idle session whose process is known to be there.
    pub fn is_live(&self) -> bool {
        matches!(self.execution, Execution::Running { .. })
            || (self.is_idle() && matches!(self.process, Liveness::Alive { .. }))
    }

    /// Whether the run has had a turn, and so should have a transcript. An unreadable run may have had one.
    pub fn has_worked(&self) -> bool {
        let is_just_opened = matches!(self.process, Liveness::Alive { .. })
            && matches!(self.execution, Execution::Idle { since } if since == self.created_at);
        let is_unread = matches!(
            self.flaw.as_deref(),
            Some(Flaw::Unreadable(_) | Flaw::Oversize(_))
        );
        is_unread || self.started_at().is_some() || (self.is_session() && !is_just_opened)
    }

    pub fn project(&self) -> Option<&str> {
        self.workspace.as_ref()?.project.as_deref()
    }

    pub fn is_yielded(&self) -> bool {
        matches!(self.execution, Execution::Yielded(_))
    }

    /// Whether the run has ended permanently. A run that has only yielded is not finished.
    pub fn is_finished(&self) -> bool {
        matches!(self.execution, Execution::Ended(_))
    }

    /// Whether the run has ended permanently, or was cut off and will not be continued.
    pub fn is_over(&self) -> bool {
        self.is_finished() || self.interrupted_at.is_some()
    }

    /// Whether the run is queued, running or idle, or is interrupted and may be continued.
    pub fn is_unended(&self) -> bool {
        self.ending().is_none()
            && self.interrupted_at.is_none()
            && self.execution != Execution::Unknown
    }

    pub fn is_killed(&self) -> bool {
        self.ending()
            .is_some_and(|ending| ending.outcome == Outcome::Killed)
    }

    /// Whether the run is a collector that has ended and left no record for its parent.
    pub fn lacks_record(&self) -> bool {
        self.collector().is_some() && self.ending().is_some() && self.completion.record.is_none()
    }

    /// Whether the run's record says that it has finished and its parent has not had the result.
    /// A killed run keeps a pending delivery forever, and owes nothing.
    pub fn owes_result(&self) -> bool {
        use DeliveryStatus::{Failed, InProgress, Pending, Suspended};
        self.role == Role::Announce
            && self.is_finished()
            && !(self.is_killed() && self.closed_at.is_some())
            && matches!(
                self.delivery.status,
                Pending | InProgress | Suspended | Failed
            )
    }

    pub fn is_consumed(&self) -> bool {
        self.delivery.disposition == Disposition::Consumed
    }

    /// Whether the run's result was left to the wake of its parent.
    pub fn is_handed_off(&self) -> bool {
        self.delivery.status == DeliveryStatus::Pending
            && self.delivery.disposition == Disposition::IntentionalNonDelivery
    }

    pub fn attempts(&self) -> &Attempts {
        const NONE: &Attempts = &Attempts {
            count: 0,
            window_started_at: None,
            last_at: None,
            next_at: None,
            deadline_at: None,
            last_error: None,
            suspended_at: None,
            suspended_reason: None,
            queue_id: None,
            leased_at: None,
        };
        self.delivery.attempts.as_deref().unwrap_or(NONE)
    }

    /// How long the run ran or, while it has not ended, has been queued or running.
    pub fn duration(&self, now: Millis) -> Option<Millis> {
        match self.ended_at().or(self.interrupted_at) {
            Some(stopped_at) => Some(stopped_at - self.first_started_at()?),
            None if self.is_unended() => {
                Some(now - self.first_started_at().unwrap_or(self.last_moment()))
            }
            None => None,
        }
    }

    /// When the run ended, was cut off or fell idle, or else started, or else was created.
    pub fn last_moment(&self) -> Millis {
        if let Execution::Idle { since } = self.execution {
            return since;
        }
        self.ended_at()
            .or(self.interrupted_at)
            .or(self.started_at())
            .unwrap_or(self.created_at)
    }
}
