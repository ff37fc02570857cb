//! What happens in a run, in words that fit every runtime.

use serde::{Deserialize, Serialize};

use crate::model::Id;
use crate::model::activity::{ModelFailure, Quota, Usage};
use crate::support::clock::Millis;

/// The largest stored record, before or after it is decompressed.
pub const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct AgentEvent {
    pub at: Option<Millis>,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    /// The model is given a task or a message, which begins a turn.
    Prompt(String),
    /// The model replies. Calls that an earlier reply left open get no result.
    ///
    /// This comes before the reply's other events. A runtime that stores a reply in several records
    /// repeats this event with the same id.
    Reply {
        id: Option<String>,
    },
    /// The model wrote this text.
    Text(String),
    Call(CallEvent),
    CallResult(ResultEvent),
    /// A command has exited. The result of a script that ran the command does not have this code.
    CommandExited {
        started_at: Option<Millis>,
        exit_code: i32,
    },
    Usage(ReplyUsage),
    /// The usage of a reply that a fork has copied. It counts only if no transcript has the original.
    CopiedUsage(ReplyUsage),
    /// The model of the calls that follow, for a `Usage` that names none.
    ModelChosen(String),
    /// A model call has ended, in a transcript that an old release may have begun without any `Usage`.
    ModelCallEnded,
    /// For a runtime that keeps only sums, and no single call.
    SumSoFar(ModelTotal),
    /// The model of the last request, and its size in tokens, where no `Usage` gives them.
    Context {
        model: Option<String>,
        context: u64,
    },
    /// The runtime reports what the whole transcript has cost up to here, in dollars.
    CostSoFar(f64),
    /// The reply was cut off at the model's limit of output tokens.
    TokenLimit,
    /// A model call failed.
    ModelFailed(ModelFailure),
    Quotas(Vec<Quota>),
    /// A command that the run consists of printed this. The stream is `stdout` or `stderr`.
    Output {
        stream: &'static str,
        text: String,
    },
    /// The runtime says something about the run. That is a sign of life, but no progress.
    Notice(String),
    /// Work goes on that the transcript does not show, as in a sub-agent that has no run of its own.
    Progress,
    Unreadable(EventFault),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallEvent {
    pub id: Option<String>,
    pub tool: String,
    /// Compact JSON, or plain text for a tool that takes text.
    pub arguments: String,
    /// A hash of what `arguments` leaves out, if the runtime has cut them.
    pub left_out: u64,
    /// The tool only waits for the run's children.
    pub waits_for_children: bool,
    pub purpose: Purpose,
}

/// What a tool is for. Only a runtime's decoder knows the names of its tools.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Work,
    /// The call is work that changes nothing, so only an answer can give it a use.
    Read,
    Spawn {
        /// The tool marks no failure. It answers a spawn that worked in JSON, and any other in words.
        replies_in_json: bool,
    },
    /// The call can hold the run's answer.
    Answer,
    /// The call ends the turn, so that the run can wait for its children.
    Yield,
    /// The call only keeps the model's own list of tasks.
    Note,
}

impl Purpose {
    pub const SPAWN: Self = Self::Spawn {
        replies_in_json: false,
    };
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResultEvent {
    /// Without an id, the result is for the oldest open call.
    pub call_id: Option<String>,
    pub text: String,
    /// A hash of what `text` leaves out, such as images.
    pub left_out: u64,
    pub is_error: bool,
    pub exit_code: Option<i32>,
    /// The id of a child, or of a batch, that goes on in the background. The news of its end has that id.
    pub launched: Option<String>,
    /// The call's command goes on in the background.
    pub is_unfinished: bool,
}

/// What one model call used.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplyUsage {
    /// Of the events with the same id and the same input, only the one with the most output counts.
    pub reply_id: Option<String>,
    pub model: Option<String>,
    pub tokens: Tokens,
    /// The cost that the runtime reports. Without one, the model's price is looked up.
    pub cost_usd: Option<f64>,
    pub context_window: Option<u64>,
    /// The counts are a sum over many model calls, so they are not the size of one request.
    pub is_sum: bool,
}

/// What one of a run's sessions has used of one model so far.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelTotal {
    pub session: Id,
    pub sum: ReplyUsage,
    pub first_call_at: Millis,
    pub last_call_at: Millis,
}

/// The ledger stores this type, so its fields and their order must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// The input that was neither read from a cache nor written to one.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour, which costs more.
    pub cache_write_1h: u64,
    pub output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum EventFault {
    #[error("an event in its transcript is damaged")]
    Damaged,
    #[error("an event in its transcript is over the limit of {} MiB", MAX_EVENT_BYTES >> 20)]
    TooLarge,
    #[error("part of its transcript is archived, and unstrand does not read that archive")]
    Archived,
}

impl ResultEvent {
    /// Some runtimes do not mark a command that exits with another code than 0 as an error.
    pub fn has_failed(&self) -> bool {
        self.is_error || self.exit_code.is_some_and(|code| code != 0)
    }
}

impl ReplyUsage {
    /// A model call that failed is stored with zeros.
    pub fn is_billed(&self) -> bool {
        self.tokens != Tokens::default() || self.cost_usd.is_some()
    }
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

impl Tokens {
    /// The cost is estimated only if none was reported.
    pub fn to_usage(self, reported: Option<f64>, estimate: impl FnOnce() -> Option<f64>) -> Usage {
        let cost_usd = reported.or_else(estimate);
        Usage {
            input_tokens: Some(self.input),
            cache_read_tokens: Some(self.cache_read),
            cache_write_tokens: Some(self.cache_write),
            output_tokens: Some(self.output),
            cost_usd,
            is_estimated: cost_usd != reported,
            ..Usage::default()
        }
    }

    /// Applies the operation to each kind of token.
    pub fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: operation(self.input, other.input),
            cache_read: operation(self.cache_read, other.cache_read),
            cache_write: operation(self.cache_write, other.cache_write),
            cache_write_1h: operation(self.cache_write_1h, other.cache_write_1h),
            output: operation(self.output, other.output),
        }
    }

    /// The size of the request: all input, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
    }
}
