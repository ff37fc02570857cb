//! The state of one run of the engine. Every status that the engine reports comes from this value.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inbox::DeliveryPath;
use crate::model::admission::{self, Collected, CollectedStatus};
use crate::model::detail::Stdout;
use crate::model::{Id, Outcome};
use crate::runtimes::engine::exact_json;
use crate::support::clock::Millis;

/// The deepest nesting of a schema or a structured result. A deeper row could not be read back.
pub const MAX_DEPTH: usize = 100;
/// The longest text of a result. A longer output is kept in a file.
pub const MAX_RESULT_BYTES: usize = 1 << 20;
const SESSION_PREFIX: &str = "agent:swarm:subagent:";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EngineRun {
    pub id: Id,
    /// The run's position in the order of spawning.
    pub number: i64,
    /// The sessions above the run. The outside parent is first, and its own parent is last.
    pub ancestors: Vec<Id>,
    pub label: Option<Box<str>>,
    pub mode: ResultMode,
    /// Whether the run's backend is Claude Code, which accepts input in the middle of a turn.
    pub is_claude: bool,
    /// The timeout counts from the first start, and includes pauses.
    pub timeout: Option<Millis>,
    pub limits: RunLimits,
    pub created_at: Millis,
    pub started_at: Option<Millis>,
    /// The machine's uptime at the first start. The timeout uses it, because the date can be changed.
    pub started_uptime: Option<Millis>,
    /// The number of turns that succeeded since the last retry.
    pub turns: u32,
    /// The number of turns that were ever started.
    pub starts: u32,
    /// The number of turns that crashed since the last one that succeeded.
    pub crashes: u32,
    pub phase: RunPhase,
    pub result: ResultText,
    /// The value that `structured_output` accepted, which may be `null`.
    pub structured: Option<Value>,
    /// The same value as JSON text, if `structured` has a number that lost digits.
    pub structured_json: Option<String>,
    pub usage: Option<TokenUsage>,
    /// The number of times that an operator ran it again from the start.
    pub retries: u32,
    /// The part of its cost that was spent before the last retry.
    pub cost_before_retry: f64,
}

/// How a run's result reaches its parent.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ResultMode {
    /// The parent fetches the result with `agents_wait`.
    Collect {
        group: Option<Box<str>>,
        schema: Option<Value>,
    },
    /// The result goes to the parent's inbox.
    #[default]
    Announce,
    /// Nobody is given the result.
    Quiet,
}

/// A run keeps the limits that it was spawned with, and its descendants inherit them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RunLimits {
    pub depth: u32,
    /// The most unfinished children of one parent.
    pub children: u32,
    /// The most running children of one parent in one group.
    pub concurrent: u32,
    /// The most running children of one parent in all its groups together.
    pub running: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum RunPhase {
    #[default]
    Queued,
    Running(TurnState),
    Paused {
        since: Millis,
    },
    Finished(RunEnd),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TurnState {
    /// The message of this turn's `sessions_yield`, which may be empty.
    pub yielded: Option<String>,
    /// Whether this turn spawned a child that the run can wait for.
    pub spawned: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunEnd {
    pub at: Millis,
    pub outcome: Outcome,
    pub status: CollectedStatus,
    pub schema_error: Option<String>,
    /// How the result was first sent to the parent, if it was announced.
    pub path: Option<DeliveryPath>,
    /// The numbers of the messages that the run never read.
    pub unread: Vec<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResultText {
    pub text: String,
    /// Whether `text` is not the whole result. It then ends with a note that says so.
    pub truncated: bool,
    pub stdout: Option<Stdout>,
}

/// Completions print this type and the store keeps it, so its JSON names must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenUsage {
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: f64,
}

impl ResultText {
    /// Removes the last newline of a model's answer.
    pub fn from_output(text: String) -> Self {
        text.strip_suffix('\n').unwrap_or(&text).into()
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// The size of the whole result, as far as the type can hold it.
    pub fn bytes(&self) -> u32 {
        let bytes = match self.stdout {
            Some(Stdout::File { bytes, .. }) => bytes,
            _ => self.text.len() as u64,
        };
        bytes.try_into().unwrap_or(u32::MAX)
    }
}

impl From<&str> for ResultText {
    fn from(text: &str) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

impl RunEnd {
    /// Why the run failed, if it did.
    pub fn error(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Error(error) => error.as_deref(),
            _ => self.schema_error.as_deref(),
        }
    }
}

pub fn is_within_depth_limit(value: &Value) -> bool {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
            Value::Object(fields) => {
                levels > 0 && fields.values().all(|field| fits(field, levels - 1))
            }
            _ => true,
        }
    }
    fits(value, MAX_DEPTH)
}

/// If the machine has restarted since the run began, only the time since the restart counts.
pub fn has_timed_out(deadline: Millis, timeout: Millis, uptime: Millis) -> bool {
    let has_restarted = uptime < deadline - timeout;
    uptime >= if has_restarted { timeout } else { deadline }
}

/// The id of the run that works in a session. An outside parent's session has none.
pub fn run_id_of_session(session: &str) -> Option<&str> {
    session.strip_prefix(SESSION_PREFIX)
}

/// The id of the run that a turn's token belongs to.
pub fn run_id_of_token(token: &str) -> &str {
    token.rsplit_once('.').map_or(token, |(id, _)| id)
}

impl EngineRun {
    pub fn session(&self) -> Id {
        format!("{SESSION_PREFIX}{}", self.id).into()
    }

    /// The session of the outside parent at the top of the run's tree.
    pub fn root(&self) -> Id {
        self.ancestors.first().cloned().unwrap_or_default()
    }

    /// The session that spawned the run.
    pub fn parent(&self) -> &str {
        self.ancestors.last().map_or("", |session| session)
    }

    pub fn is_under(&self, session: &str) -> bool {
        self.ancestors.iter().any(|above| **above == *session)
    }

    pub fn is_collector(&self) -> bool {
        matches!(self.mode, ResultMode::Collect { .. })
    }

    pub fn group(&self) -> Option<&str> {
        match &self.mode {
            ResultMode::Collect { group, .. } => group.as_deref(),
            _ => None,
        }
    }

    pub fn schema(&self) -> Option<&Value> {
        match &self.mode {
            ResultMode::Collect { schema, .. } => schema.as_ref(),
            _ => None,
        }
    }

    /// Names the queue that the run waits in. A parent has one queue for each group of collectors,
    /// one for its announce children, and one for its quiet children.
    pub fn queue_key(&self) -> String {
        let parent = self.parent();
        match &self.mode {
            ResultMode::Collect { .. } => format!("{parent}\n{}", self.group().unwrap_or("")),
            ResultMode::Announce => parent.into(),
            // Only the head of each queue is loaded. In a shared queue, quiet children could
            // therefore hide an announce child that the parent must wait for.
            ResultMode::Quiet => format!("{parent}\t"),
        }
    }

    pub fn turn(&self) -> Option<&TurnState> {
        match &self.phase {
            RunPhase::Running(turn) => Some(turn),
            _ => None,
        }
    }

    /// Names the turn that is running. A call or a turn's end with any other token is out of date.
    pub fn token(&self) -> Option<String> {
        self.turn()?;
        Some(self.token_of(self.starts))
    }

    /// Names one of the run's turns. The first `start` is 1.
    pub fn token_of(&self, start: u32) -> String {
        format!("{}.{start}", self.id)
    }

    /// Whether an event can be given to the run now, in the middle of its turn.
    pub fn accepts_steering(&self) -> bool {
        self.is_claude && self.turn().is_some_and(|turn| turn.yielded.is_none())
    }

    pub fn end(&self) -> Option<&RunEnd> {
        match &self.phase {
            RunPhase::Finished(end) => Some(end),
            _ => None,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        self.end()
            .is_some_and(|end| end.status == CollectedStatus::Done)
    }

    pub fn is_finished(&self) -> bool {
        self.end().is_some()
    }

    /// The uptime at which the run times out.
    pub fn deadline(&self) -> Option<Millis> {
        if self.is_finished() {
            return None;
        }
        Some(self.started_uptime? + self.timeout?)
    }

    pub fn is_overdue(&self, uptime: Millis) -> bool {
        self.deadline()
            .zip(self.timeout)
            .is_some_and(|(deadline, timeout)| has_timed_out(deadline, timeout, uptime))
    }

    /// The run's usage with that of one more turn added.
    pub fn usage_with(&self, turn: Option<TokenUsage>) -> Option<TokenUsage> {
        let Some(turn) = turn else {
            return self.usage;
        };
        let earlier = self.usage.unwrap_or_default();
        Some(TokenUsage {
            input_tokens: earlier.input_tokens + turn.input_tokens,
            cache_read_tokens: earlier.cache_read_tokens + turn.cache_read_tokens,
            cache_write_tokens: earlier.cache_write_tokens + turn.cache_write_tokens,
            output_tokens: earlier.output_tokens + turn.output_tokens,
            // Claude Code reports the cost of its whole session, and a retry starts a new session.
            cost_usd: earlier.cost_usd.max(self.cost_before_retry + turn.cost_usd),
        })
    }

    /// The JSON that `agents_wait` and an inbox give for a finished run.
    pub fn completion(&self) -> Option<Value> {
        let end = self.end()?;
        let mut completion = json!({
            "runId": self.id,
            "status": end.status,
            "result": self.result.text,
            "sessionKey": self.session(),
        });
        if let Some(structured) = &self.structured {
            completion["structured"] = structured.clone();
        }
        if let Some(json) = &self.structured_json {
            completion["structuredJson"] = json!(json);
        }
        if let Outcome::Error(Some(error)) = &end.outcome {
            completion["error"] = json!(error);
        }
        if let Some(error) = &end.schema_error {
            completion["schemaError"] = json!(error);
        }
        if let Some(label) = &self.label {
            completion["label"] = json!(label);
        }
        if let Some(usage) = self.usage {
            completion["usage"] = json!(usage);
            // Claude Code reports a cost only at the end of a turn.
            completion["usage"]["costUsd"] =
                json!((usage.cost_usd > 0.0).then_some(usage.cost_usd));
        }
        if self.result.truncated {
            completion["truncated"] = true.into();
        }
        if let Some(Stdout::File { path, bytes }) = &self.result.stdout {
            completion["resultFile"] = json!(path);
            completion["resultBytes"] = json!(bytes);
        }
        Some(completion)
    }

    pub(super) fn keep_digits_of_text_answer(&mut self) {
        let answer = self
            .schema()
            .and_then(|schema| admission::find_answer(schema, &self.result.text).ok());
        self.structured_json = answer.and_then(|(_, json)| exact_json::if_rounded(json));
    }

    pub(super) fn record_end(&mut self, at: Millis, outcome: Outcome, mut record: Collected) {
        let too_deep = record
            .structured
            .take_if(|value| !is_within_depth_limit(value));
        if too_deep.is_some() && record.status == CollectedStatus::Done {
            record.status = CollectedStatus::Failed;
            record.schema_error = Some(format!("the answer nests deeper than {MAX_DEPTH} levels"));
        }
        if record.structured.is_none() {
            self.structured_json = None;
        } else if self.structured.is_none() {
            self.keep_digits_of_text_answer();
        }
        self.structured = record.structured;
        self.phase = RunPhase::Finished(RunEnd {
            at,
            outcome,
            status: record.status,
            schema_error: record.schema_error,
            path: None,
            unread: Vec::new(),
        });
    }
}
