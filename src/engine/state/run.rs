//! A run as the engine stores it. Every status surface is a projection of this one value.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inbox::{HANDOFF_PENDING, Path};
use crate::model::admission::{Collected, CollectedStatus};
use crate::model::detail::Usage;
use crate::model::{
    Attempts, Completion, Delivery, DeliveryStatus, Disposition, Ending, Execution, Id, Outcome,
    Record, Role, Run, Task,
};
use crate::support::clock::Millis;

/// How deeply a schema or a structured result may nest. Stored, it must still be decodable.
pub const MAX_DEPTH: usize = 100;
const SESSION_PREFIX: &str = "agent:swarm:subagent:";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: Id,
    /// Its place in the order of spawning.
    pub number: i64,
    /// The sessions above it: the outside parent first, its requester last.
    pub lineage: Vec<Id>,
    pub label: Option<Box<str>>,
    pub mode: Mode,
    /// Its backend takes input in the middle of a turn.
    pub streams: bool,
    /// Counted from its first start, pauses included.
    pub timeout: Option<Millis>,
    pub limits: Limits,
    pub created_at: Millis,
    pub started_at: Option<Millis>,
    /// How many of its turns have ended well.
    pub turns: u32,
    /// How many turns were started, those that crashed too.
    pub starts: u32,
    /// Since a turn last ended well.
    pub crashes: u32,
    pub phase: Phase,
    pub said: Said,
    /// What `structured_output` accepted, in a list so that `null` is kept apart from nothing.
    pub structured: Option<[Value; 1]>,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Collect {
        group: Option<Box<str>>,
        schema: Option<Value>,
    },
    #[default]
    Announce,
    Quiet,
}

/// A run keeps the limits that it was spawned under, and its descendants inherit them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub depth: u32,
    /// Unfinished children of one requester.
    pub children: u32,
    /// Running children of one requester in one group.
    pub concurrent: u32,
    /// Running children of one requester in all its groups.
    pub running: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Queued,
    Running(Turn),
    Paused {
        since: Millis,
    },
    Finished(Finish),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    /// The message of its `sessions_yield`, which may be empty.
    pub yielded: Option<String>,
    /// It spawned a child that it may wait for.
    pub spawned: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finish {
    pub at: Millis,
    pub outcome: Outcome,
    pub status: CollectedStatus,
    pub schema_error: Option<String>,
    /// How its completion was first dispatched, if it was announced.
    pub path: Option<Path>,
    /// The messages that it ended without reading.
    pub unread: Vec<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Said {
    pub text: String,
    /// The output went past the cap.
    pub cut: bool,
}

impl From<&str> for Said {
    fn from(text: &str) -> Self {
        Self {
            text: text.into(),
            cut: false,
        }
    }
}

pub fn is_shallow(value: &Value) -> bool {
    fn within(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|it| within(it, levels - 1)),
            Value::Object(fields) => levels > 0 && fields.values().all(|it| within(it, levels - 1)),
            _ => true,
        }
    }
    within(value, MAX_DEPTH)
}

/// The id of the run that works in a session, unless the session is an outside parent's.
pub fn run_of(session: &str) -> Option<&str> {
    session.strip_prefix(SESSION_PREFIX)
}

impl Job {
    pub fn session(&self) -> Id {
        format!("{SESSION_PREFIX}{}", self.id).into()
    }

    pub fn root(&self) -> Id {
        self.lineage.first().cloned().unwrap_or_default()
    }

    pub fn requester(&self) -> &str {
        self.lineage.last().map_or("", |session| session)
    }

    pub fn is_under(&self, session: &str) -> bool {
        self.lineage.iter().any(|above| **above == *session)
    }

    pub fn is_collector(&self) -> bool {
        matches!(self.mode, Mode::Collect { .. })
    }

    pub fn schema(&self) -> Option<&Value> {
        match &self.mode {
            Mode::Collect { schema, .. } => schema.as_ref(),
            _ => None,
        }
    }

    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_ref().map(|[value]| value)
    }

    /// The queue that it waits in. A requester's announce children share one.
    pub fn lane(&self) -> String {
        match &self.mode {
            Mode::Collect { group, .. } => {
                format!("{}\n{}", self.requester(), group.as_deref().unwrap_or(""))
            }
            Mode::Announce => self.requester().into(),
            // Only the head of a lane is loaded, and these must not hide a child that is awaited.
            Mode::Quiet => format!("{}\t", self.requester()),
        }
    }

    pub fn turn(&self) -> Option<&Turn> {
        match &self.phase {
            Phase::Running(turn) => Some(turn),
            _ => None,
        }
    }

    /// Names the turn that is executing. A call or an ending with another token is stale.
    pub fn token(&self) -> Option<String> {
        self.turn().map(|_| self.token_of(self.starts))
    }

    pub fn token_of(&self, start: u32) -> String {
        format!("{}.{start}", self.id)
    }

    pub fn is_streaming(&self) -> bool {
        self.streams && self.turn().is_some_and(|turn| turn.yielded.is_none())
    }

    pub fn finish(&self) -> Option<&Finish> {
        match &self.phase {
            Phase::Finished(finish) => Some(finish),
            _ => None,
        }
    }

    pub fn deadline(&self) -> Option<Millis> {
        let deadline = self.started_at? + self.timeout?;
        self.finish().is_none().then_some(deadline)
    }

    /// Its completion, as `agents_wait` and an inbox both give it.
    pub fn completion(&self) -> Option<Value> {
        let finish = self.finish()?;
        let mut completion = json!({
            "runId": self.id,
            "status": finish.status,
            "result": self.said.text,
            "sessionKey": self.session(),
        });
        let error = match &finish.outcome {
            Outcome::Error(error) => error.as_deref(),
            _ => None,
        };
        let optional = [
            ("structured", self.structured().cloned()),
            ("error", error.map(Value::from)),
            ("schemaError", finish.schema_error.clone().map(Value::from)),
            ("label", self.label.as_deref().map(Value::from)),
            ("usage", self.usage.as_ref().map(|usage| json!(usage))),
            ("truncated", self.said.cut.then_some(Value::Bool(true))),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                completion[name] = value;
            }
        }
        Some(completion)
    }

    pub(super) fn record(&mut self, at: Millis, outcome: Outcome, mut record: Collected) {
        if record
            .structured
            .take_if(|value| !is_shallow(value))
            .is_some()
            && record.status == CollectedStatus::Done
        {
            record.status = CollectedStatus::Failed;
            record.schema_error = Some(format!("the answer nests deeper than {MAX_DEPTH} levels"));
        }
        self.structured = record.structured.map(|value| [value]);
        self.phase = Phase::Finished(Finish {
            at,
            outcome,
            status: record.status,
            schema_error: record.schema_error,
            path: None,
            unread: Vec::new(),
        });
    }

    /// The run as the monitor, the diagnoses and admission see it.
    pub fn project(&self) -> Run {
        let ending = |ended_at, outcome| Ending {
            started_at: self.started_at,
            ended_at,
            outcome,
        };
        let (execution, task) = match &self.phase {
            Phase::Queued => (Execution::Queued, "queued"),
            Phase::Running(_) => {
                let started_at = self.started_at.unwrap_or(self.created_at);
                (Execution::Running { started_at }, "running")
            }
            Phase::Paused { since } => (Execution::Yielded(ending(*since, Outcome::Ok)), "running"),
            Phase::Finished(finish) => {
                let outcome = match &finish.schema_error {
                    Some(error) => Outcome::Error(Some(error.as_str().into())),
                    None => finish.outcome.clone(),
                };
                let task = match finish.status {
                    CollectedStatus::Done => "succeeded",
                    CollectedStatus::Failed => "failed",
                    CollectedStatus::Timeout => "timed_out",
                    CollectedStatus::Killed => "cancelled",
                };
                (Execution::Ended(ending(finish.at, outcome)), task)
            }
        };
        let finish = self.finish();
        let ended_at = finish.map(|finish| finish.at);
        Run {
            id: self.id.clone(),
            run_id: self.id.clone(),
            generation: self.starts.max(1),
            label: self.label.clone(),
            session: self.session(),
            requester: self.requester().into(),
            created_at: self.created_at,
            session_started_at: self.started_at,
            timeout: self.timeout,
            role: self.role(),
            execution,
            completion: Completion {
                captured_at: ended_at,
                result_bytes: finish.map_or(0, |_| self.said.text.len() as u32),
                record: finish.filter(|_| self.is_collector()).map(|finish| {
                    Box::new(Record {
                        status: finish.status.word().into(),
                        schema_error: finish.schema_error.as_deref().map(Into::into),
                    })
                }),
                recoverable: None,
            },
            delivery: self.delivery(),
            cleaned_at: ended_at,
            tasks: vec![Task {
                id: (*self.id).into(),
                status: task.into(),
                primary: true,
                delivery_failed: false,
                impossible_times: false,
                last_event_at: ended_at.or(self.started_at).unwrap_or(self.created_at),
            }],
            ..Run::default()
        }
    }

    fn role(&self) -> Role {
        match &self.mode {
            Mode::Collect { group, schema } => Role::Collector(Box::new(crate::model::Collector {
                wait_id: self.id.clone(),
                group: group.clone(),
                has_schema: schema.is_some(),
            })),
            Mode::Announce => Role::Announce,
            Mode::Quiet => Role::Quiet,
        }
    }

    fn delivery(&self) -> Delivery {
        let status = match self.finish() {
            _ if self.mode != Mode::Announce => DeliveryStatus::NotRequired,
            None => DeliveryStatus::Pending,
            Some(Finish { path: None, .. }) => DeliveryStatus::Discarded,
            Some(finish) => {
                return Delivery {
                    status: DeliveryStatus::Delivered,
                    disposition: Disposition::Delivered,
                    delivered_at: Some(finish.at),
                    ..Delivery::default()
                };
            }
        };
        Delivery {
            status,
            ..Delivery::default()
        }
    }
}

/// The projected run, while its completion is held outside a full inbox.
pub fn held(run: &Run) -> Run {
    Run {
        delivery: Delivery {
            status: DeliveryStatus::Pending,
            disposition: Disposition::Retryable,
            attempts: Some(Box::new(Attempts {
                count: 1,
                last_error: Some(HANDOFF_PENDING.into()),
                ..Attempts::default()
            })),
            ..Delivery::default()
        },
        cleaned_at: None,
        ..run.clone()
    }
}
