//! Follows a transcript's tool calls, to learn which are open and whether they repeat.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use crate::model::activity::Repetition;
use crate::runtimes::openclaw::transcript::{
    EventFault, ResultBlock, Speaker, TranscriptEvent, TranscriptMessage,
};
use crate::support::clock::Millis;

/// No model makes more calls in one reply. Further ones are not followed.
pub const MAX_OPEN_CALLS: usize = 1000;

/// The calls of the model's latest reply that have no result yet, oldest first.
pub struct OpenCalls<Call> {
    reply_id: Option<String>,
    calls: Vec<(Option<String>, Call)>,
}

impl<Call> Default for OpenCalls<Call> {
    fn default() -> Self {
        Self {
            reply_id: None,
            calls: Vec::new(),
        }
    }
}

impl<Call> OpenCalls<Call> {
    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().map(|(_, call)| call)
    }

    /// Whether the message begins a new reply. The calls that are still open then get no result.
    pub fn is_new_reply(&self, message: &TranscriptMessage) -> bool {
        let reply_id = message.reply_id();
        message.role == Speaker::Assistant
            && (reply_id.is_none() || reply_id.as_deref() != self.reply_id.as_deref())
    }

    /// Returns the calls that the previous reply left open.
    pub fn begin_reply(&mut self, message: &TranscriptMessage) -> Vec<Call> {
        self.reply_id = message.reply_id().map(Into::into);
        self.calls.drain(..).map(|(_, call)| call).collect()
    }

    pub fn open(&mut self, id: Option<&str>, call: Call) {
        if self.calls.len() < MAX_OPEN_CALLS {
            self.calls.push((id.map(Into::into), call));
        }
    }

    /// Removes the call that the result answers. Without ids, that is the oldest.
    pub fn close(&mut self, result: &ResultBlock) -> Option<Call> {
        let answers = |(id, _): &(Option<String>, Call)| match (id, &result.call_id) {
            (Some(id), Some(answered)) => id == answered,
            _ => true,
        };
        let position = self.calls.iter().position(answers)?;
        Some(self.calls.remove(position).1)
    }
}

pub struct OpenCall {
    pub tool: String,
    pub at: Millis,
    /// A hash of its name and arguments.
    request: u64,
}

/// The newest answered call, and the identical calls right before it.
struct Streak {
    request: u64,
    /// A hash of their result.
    response: u64,
    repetition: Repetition,
}

#[derive(Default)]
pub struct CallTracker {
    pub open: OpenCalls<OpenCall>,
    streak: Option<Streak>,
    /// It has seen a call that differs from the one before, so earlier events change nothing.
    pub has_enough: bool,
    /// An event could not be read, and the later events do not yet show enough to ignore it.
    pub fault: Option<EventFault>,
    pub last_event_at: Option<Millis>,
    pub last_message_at: Option<Millis>,
    pub last_progress_at: Option<Millis>,
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

impl CallTracker {
    pub fn repetition(&self) -> Option<&Repetition> {
        let repetition = &self.streak.as_ref()?.repetition;
        (repetition.count > 1).then_some(repetition)
    }

    pub fn add(&mut self, event: Result<TranscriptEvent, EventFault>) {
        let event = match event {
            Ok(event) => event,
            Err(fault) => {
                *self = Self::default();
                self.fault = Some(fault);
                return;
            }
        };
        self.last_event_at = self.last_event_at.max(event.at);
        let Some(message) = event.message else {
            return;
        };
        self.last_message_at = self.last_event_at;
        if self.add_message(&message, self.last_event_at.unwrap_or(0)) {
            self.last_progress_at = self.last_event_at;
        }
    }

    /// Returns whether the message is progress, which a mere repetition is not.
    fn add_message(&mut self, message: &TranscriptMessage, at: Millis) -> bool {
        if self.open.is_new_reply(message) {
            self.open.begin_reply(message);
        }
        let calls = message.calls();
        let results = message.results();
        let mut is_progress = calls.is_empty() && results.is_empty();
        for call in calls {
            let request = hash((&call.tool, call.arguments()));
            is_progress |= (self.streak.as_ref()).is_none_or(|streak| streak.request != request);
            let tool = call.tool;
            (self.open).open(call.id.as_deref(), OpenCall { tool, at, request });
        }
        for result in results {
            is_progress |= self.add_result(&result);
        }
        is_progress
    }

    fn add_result(&mut self, result: &ResultBlock) -> bool {
        let Some(call) = self.open.close(result) else {
            return true;
        };
        let response = hash((result.content.json(), result.is_error));
        if let Some(streak) = &mut self.streak {
            if streak.request == call.request && streak.response == response {
                streak.repetition.count = streak.repetition.count.saturating_add(1);
                return false;
            }
            self.has_enough = true;
            self.fault = None;
        }
        self.streak = Some(Streak {
            request: call.request,
            response,
            repetition: Repetition {
                tool: call.tool.into(),
                count: 1,
                since: call.at,
            },
        });
        true
    }
}
