//! Pairs tool calls with their results.

use super::event::ResultEvent;

/// No model makes more calls in one reply. Further ones are not followed.
const MAX_OPEN_CALLS: usize = 1000;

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

    /// If this id begins a new reply, returns the calls that the previous reply left open.
    pub fn begin_reply(&mut self, id: Option<String>) -> Option<Vec<Call>> {
        if id.is_some() && id == self.reply_id {
            return None;
        }
        self.reply_id = id;
        Some(self.calls.drain(..).map(|(_, call)| call).collect())
    }

    pub fn open(&mut self, id: Option<String>, call: Call) {
        if self.calls.len() < MAX_OPEN_CALLS {
            self.calls.push((id, call));
        }
    }

    /// Removes the call that the result answers. Without ids, that is the oldest.
    pub fn close(&mut self, result: &ResultEvent) -> Option<Call> {
        let position = self.calls.iter().position(|(id, _)| {
            id.is_none() || result.call_id.is_none() || *id == result.call_id
        })?;
        Some(self.calls.remove(position).1)
    }
}
