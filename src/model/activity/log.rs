//! A run's log, which has one entry for each call of a tool or the model. None of its text is safe for a terminal yet.

use serde::{Deserialize, Serialize};

use super::usage::Usage;
use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// The call's position in the run's log, from 0.
    pub number: u64,
    pub at: Option<Millis>,
    pub tool: String,
    /// Compact JSON, cut at [`ToolCall::MAX_TEXT_BYTES`].
    pub arguments: String,
    /// The main argument, such as a command or a path.
    pub detail: Option<Box<str>>,
    pub waits_for_children: bool,
    pub result: CallResult,
}

/// The time from a request to the model until its whole reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelCall {
    pub start: Millis,
    /// `None` until the model has answered.
    pub end: Option<Millis>,
    pub model: Option<Box<str>>,
    pub usage: Usage,
    pub error: Option<Box<str>>,
    /// The number of the tool call that comes next in the log.
    pub before_call: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogEntry<'a> {
    Model(&'a ModelCall),
    Tool(&'a ToolCall),
}

impl<'a> LogEntry<'a> {
    /// Both kinds of call, in the order in which they were made.
    pub fn merge(models: &'a [ModelCall], tools: &'a [ToolCall]) -> Vec<Self> {
        let mut entries: Vec<Self> = models.iter().map(Self::Model).collect();
        entries.extend(tools.iter().map(Self::Tool));
        entries.sort_by_key(|entry| match entry {
            Self::Model(call) => call.before_call,
            Self::Tool(call) => call.number,
        });
        entries
    }

    pub fn at(self) -> Option<Millis> {
        match self {
            Self::Model(call) => Some(call.start),
            Self::Tool(call) => call.at,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum CallResult {
    /// The tool has not answered yet.
    #[default]
    Open,
    Answered {
        at: Option<Millis>,
        /// Cut at [`ToolCall::MAX_TEXT_BYTES`].
        text: String,
        is_error: bool,
        exit_code: Option<i32>,
    },
    /// The run went on, or ended, without an answer.
    Interrupted,
}

impl ToolCall {
    pub const MAX_TEXT_BYTES: usize = 16 << 10;

    pub fn result_text(&self) -> Option<&str> {
        match &self.result {
            CallResult::Answered { text, .. } => Some(text),
            CallResult::Open | CallResult::Interrupted => None,
        }
    }

    pub fn exit_code(&self) -> Option<i32> {
        match self.result {
            CallResult::Answered { exit_code, .. } => exit_code,
            CallResult::Open | CallResult::Interrupted => None,
        }
    }

    /// Whether this is a piece of a command's output. Its arguments only repeat its first line.
    pub fn is_printed_output(&self) -> bool {
        Self::is_stream(&self.tool)
    }

    /// Whether this name of a tool stands for one of a command's streams.
    pub fn is_stream(tool: &str) -> bool {
        matches!(tool, "stdout" | "stderr")
    }
}

/// Where to go on reading a log. The default is its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogCursor {
    /// The number of the next call to read. An open call is read again until it is answered.
    pub number: u64,
    pub place: Option<StreamCursor>,
    /// When the model was asked, if it had not yet answered at that place.
    pub asked_at: Option<Millis>,
}

/// A reader's place in a transcript, with what shows whether the text before it has been replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamCursor {
    pub position: u64,
    pub fingerprint: u64,
    /// The end of the transcript when it was read.
    pub end: u64,
    /// When the transcript's file had last changed, in nanoseconds.
    pub written_at: Option<i64>,
}

/// The calls at and after a cursor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogPage {
    /// Oldest first. They start again at number 0 if the transcript has been replaced.
    pub calls: Vec<ToolCall>,
    pub model_calls: Vec<ModelCall>,
    pub next: LogCursor,
    /// The page is full, and the next one can be read at once.
    pub has_more: bool,
    /// What could not be read, and why.
    pub notes: Vec<String>,
    /// The run is a command, which makes no calls.
    #[serde(default)]
    pub is_command: bool,
}

/// The newest part of a log that is being followed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunLog {
    /// Oldest first, and at most [`RunLog::MAX_CALLS`].
    pub calls: Vec<ToolCall>,
    pub model_calls: Vec<ModelCall>,
    /// The cursor to read the next page at.
    pub next: LogCursor,
    pub notes: Vec<String>,
}

impl RunLog {
    pub const MAX_CALLS: usize = 5000;

    /// Adds a page. Its calls replace the earlier versions of themselves.
    pub fn update(&mut self, page: LogPage) {
        if let Some(first) = page.calls.first() {
            let kept = self
                .calls
                .partition_point(|call| call.number < first.number);
            self.calls.truncate(kept);
        }
        self.calls.extend(page.calls);
        let excess = self.calls.len().saturating_sub(Self::MAX_CALLS);
        self.calls.drain(..excess);
        if let Some(first) = page.model_calls.first() {
            self.model_calls.retain(|call| call.start < first.start);
        }
        self.model_calls.retain(|call| call.end.is_some());
        self.model_calls.extend(page.model_calls);
        let excess = self.model_calls.len().saturating_sub(Self::MAX_CALLS);
        self.model_calls.drain(..excess);
        self.next = page.next;
        for note in page.notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(numbers: std::ops::Range<u64>, result: &CallResult) -> LogPage {
        let call = |number| ToolCall {
            number,
            at: None,
            tool: "read".into(),
            arguments: "{}".into(),
            result: result.clone(),
            ..ToolCall::default()
        };
        LogPage {
            calls: numbers.map(call).collect(),
            ..LogPage::default()
        }
    }

    #[test]
    fn a_call_that_is_read_again_replaces_its_open_version() {
        let mut log = RunLog::default();
        log.update(page(0..2, &CallResult::Open));
        log.update(page(1..3, &CallResult::Interrupted));
        let open: Vec<bool> = log
            .calls
            .iter()
            .map(|call| call.result == CallResult::Open)
            .collect();
        assert_eq!(open, [true, false, false]);
    }

    #[test]
    fn only_the_newest_calls_are_kept() {
        let mut log = RunLog::default();
        log.update(page(0..RunLog::MAX_CALLS as u64 + 7, &CallResult::Open));
        assert_eq!(log.calls.len(), RunLog::MAX_CALLS);
        assert_eq!(log.calls[0].number, 7);
    }
}
