//! How a thread's last turn stands, by the lines that have been read.

use serde::{Deserialize, Serialize};

use super::events::error_of;
use super::line::{LineKind, Payload, RolloutLine};
use crate::storage::cache::Uncached;
use crate::storage::decode::field::shorten;
use crate::support::clock::Millis;
use crate::transcript::EventFault;

/// A shorter result could be in a message by chance.
const SHORTEST_QUOTE: usize = 16;
/// A result is recognised by this many bytes at each of its ends.
const QUOTED_BYTES: usize = 96;
/// Unless Codex asks a person first, each of these tools ends or starts a command at once.
const ASKABLE_TOOLS: [&str; 5] = [
    "exec_command",
    "shell_command",
    "apply_patch",
    "request_permissions",
    "request_user_input",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TurnTracker {
    pub last: Option<ThreadTurn>,
    /// The time of the last line.
    pub last_line_at: Option<Millis>,
    /// A line could not be read, and the lines after it do not show how the turn stands.
    pub fault: Option<EventFault>,
    /// Approvals go to a person in this turn.
    pub asks_person: bool,
    /// An open call that Codex may have asked a person about.
    pub askable_call: Option<AskableCall>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AskableCall {
    id: Box<str>,
    pub at: Millis,
    /// The call wants to leave the sandbox, so Codex is sure to ask, at some point of its script.
    is_escalated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadTurn {
    pub id: Option<Box<str>>,
    /// A person began the turn, and not another turn. Early releases do not say.
    pub is_typed: bool,
    pub started_at: Millis,
    pub end: Option<ThreadTurnEnd>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadTurnEnd {
    pub at: Millis,
    /// Where the turn's line is, if that is in the thread's latest file.
    pub position: Option<u64>,
    pub is_aborted: bool,
    pub error: Option<Box<str>>,
    pub result_bytes: u32,
    pub quote: Option<Uncached<Quote>>,
}

/// Enough of a result to find it in a message.
#[derive(Clone, Debug)]
pub struct Quote {
    start: Box<str>,
    end: Box<str>,
}

impl TurnTracker {
    pub fn add(&mut self, position: u64, at: Millis, line: &RolloutLine) -> Result<(), EventFault> {
        self.last_line_at = Some(at);
        match line.kind {
            LineKind::TurnStarted => self.set_turn(&line.payload()?, at, None),
            LineKind::TurnCompleted | LineKind::TurnAborted => {
                let payload = line.payload()?;
                let result = payload.last_agent_message.text().unwrap_or_default();
                let end = ThreadTurnEnd {
                    at,
                    position: Some(position),
                    is_aborted: line.kind == LineKind::TurnAborted,
                    error: error_of(&payload).map(|error| shorten(&error)),
                    result_bytes: result.len() as u32,
                    quote: Quote::of(&result).map(|quote| Uncached::new(position, quote)),
                };
                self.set_turn(&payload, at, Some(end));
            }
            LineKind::UsageRecord if self.open_turn().is_some() => self.fault = None,
            LineKind::TurnContext => {
                let payload = line.payload()?;
                let reviewer = payload.approvals_reviewer;
                self.asks_person = !payload.approval_policy.is("never")
                    && (!reviewer.is_set() || reviewer.is("user"));
            }
            LineKind::Call if self.may_ask_about(line) => {
                self.askable_call = line.payload()?.call_id.short_text().map(|id| AskableCall {
                    id,
                    at,
                    is_escalated: line.contains("require_escalated"),
                });
            }
            // The script has got past a command or a patch, and may now be in any slow tool.
            LineKind::ItemCompleted => _ = self.askable_call.take_if(|call| !call.is_escalated),
            LineKind::CallOutput => _ = self.askable_call.take_if(|call| line.contains(&call.id)),
            _ => {}
        }
        Ok(())
    }

    /// The lines that follow are in another file.
    pub fn forget_positions(&mut self) {
        if let Some(end) = self.last.as_mut().and_then(|turn| turn.end.as_mut()) {
            (end.position, end.quote) = (None, None);
        }
    }

    fn may_ask_about(&self, call: &RolloutLine) -> bool {
        self.asks_person && ASKABLE_TOOLS.iter().any(|tool| call.contains(tool))
    }

    fn set_turn(&mut self, payload: &Payload, at: Millis, end: Option<ThreadTurnEnd>) {
        // A reader of the file's end has not seen the start, so the start is worked out.
        let duration = payload.duration_ms.time();
        let seen_start = self.open_turn().filter(|_| end.is_some());
        let started_at = duration.map(|took| at - took);
        self.last = Some(ThreadTurn {
            id: payload.turn_id.short_text(),
            is_typed: payload
                .root_turn_id
                .text()
                .is_some_and(|root| payload.turn_id.is(&root)),
            started_at: started_at
                .or(seen_start.map(|turn| turn.started_at))
                .unwrap_or(at),
            end,
        });
        self.fault = None;
        self.askable_call = None;
    }

    pub fn open_turn(&self) -> Option<&ThreadTurn> {
        self.last.as_ref().filter(|turn| turn.end.is_none())
    }

    pub fn end(&self) -> Option<&ThreadTurnEnd> {
        self.last.as_ref()?.end.as_ref()
    }
}

impl Quote {
    pub fn of(result: &str) -> Option<Self> {
        let result = result.trim();
        let end_from = result.floor_char_boundary(result.len().saturating_sub(QUOTED_BYTES));
        (result.len() >= SHORTEST_QUOTE).then(|| Self {
            start: result[..result.floor_char_boundary(QUOTED_BYTES)].into(),
            end: result[end_from..].into(),
        })
    }

    pub fn is_in(&self, message: &str) -> bool {
        message.contains(&*self.start) && message.contains(&*self.end)
    }
}
