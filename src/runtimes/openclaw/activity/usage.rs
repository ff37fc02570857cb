//! Sums the tool calls, tokens and cost of one run's transcript, and keeps its place in it.

use std::ops::ControlFlow;

use anyhow::{Result, bail};

use super::audit;
use crate::model::Run;
use crate::model::activity::Usage;
use crate::runtimes::openclaw::files::{CLAUDE_BACKEND, StateFiles, TranscriptPlace};
use crate::runtimes::openclaw::transcript::{CallUsage, Speaker, Transcript, TranscriptMessage};
use crate::storage::stamp::is_content_error;

#[derive(Default)]
pub struct UsageCursor {
    transcript_id: String,
    position: u64,
    counter: UsageCounter,
    /// Why the sum stopped permanently. Only another transcript can change that.
    failure: Option<String>,
    /// An archive never changes.
    pub is_archived: bool,
    /// The last sum can change only with a commit to the agent's database.
    pub is_all_in_table: bool,
}

#[derive(Default)]
struct UsageCounter {
    tool_calls: u64,
    earlier_replies: ReplyTotals,
    /// Claude Code repeats a reply's usage with each of its blocks, so only the last one counts.
    last_reply: Option<(Option<String>, CallUsage)>,
    /// OpenClaw's transcript of such a session has no tool calls, and one model call's tokens.
    has_claude_reply: bool,
}

#[derive(Clone, Copy, Default)]
struct ReplyTotals {
    usage: Usage,
    has_unpriced: bool,
}

impl ReplyTotals {
    fn add(&mut self, call: CallUsage) {
        // A model call that failed is stored with zeros.
        if call.input_tokens == 0 && call.output_tokens == 0 && call.cost_usd == 0.0 {
            return;
        }
        self.has_unpriced |= call.cost_usd == 0.0;
        self.usage += Usage {
            tool_calls: None,
            input_tokens: Some(call.input_tokens),
            output_tokens: Some(call.output_tokens),
            cost_usd: Some(call.cost_usd),
        };
    }
}

impl UsageCounter {
    fn add(&mut self, message: &TranscriptMessage) {
        if message.role != Speaker::Assistant {
            return;
        }
        self.tool_calls += message.calls().len() as u64;
        if message.cli_backend().as_deref() == Some(CLAUDE_BACKEND) {
            self.has_claude_reply = true;
            return;
        }
        let Some(usage) = message.usage() else {
            return;
        };
        let id = message.reply_id().map(String::from);
        if let Some((previous_id, previous)) = self.last_reply.take()
            && (id.is_none() || id != previous_id)
        {
            self.earlier_replies.add(previous);
        }
        self.last_reply = Some((id, usage));
    }

    fn total(&self) -> Usage {
        if self.has_claude_reply {
            return Usage::default();
        }
        let mut replies = self.earlier_replies;
        if let Some((_, usage)) = self.last_reply {
            replies.add(usage);
        }
        if replies.has_unpriced {
            replies.usage.cost_usd = None;
        }
        Usage {
            tool_calls: Some(self.tool_calls),
            ..replies.usage
        }
    }
}

impl UsageCursor {
    /// Reads what is new in the run's transcript, and returns the sum over all of it.
    pub fn sum(&mut self, files: &StateFiles, run: &Run) -> Result<Usage> {
        self.is_all_in_table = false;
        let entry = files.session(&run.session)?;
        let transcript = match Transcript::of_claude(files, entry.as_ref())? {
            Some(claudes) => Some(claudes),
            None => Transcript::of_session(files, &run.session, entry.as_ref())?,
        };
        let Some(transcript) = transcript else {
            if run.started_at().is_some() || run.flaw.is_some() {
                bail!("its transcript is missing");
            }
            return Ok(UsageCounter::default().total());
        };
        self.advance(&transcript)?;
        let mut usage = self.counter.total();
        // A CLI backend's calls are only in the audit rows. A release without them has no table.
        if self.counter.tool_calls == 0 && usage.tokens().is_none() {
            let audited = files.read_state(|state| audit::count_calls(state, &run.session));
            if let Ok(count @ 1..) = audited {
                usage.tool_calls = Some(count);
            }
            return Ok(usage);
        }
        self.is_all_in_table = entry.is_some_and(|entry| {
            !entry.uses_claude && matches!(entry.transcript, Some(TranscriptPlace::Table { .. }))
        });
        Ok(usage)
    }

    pub fn has_transcript(&self) -> bool {
        !self.transcript_id.is_empty()
    }

    fn advance(&mut self, transcript: &Transcript) -> Result<()> {
        if self.transcript_id != transcript.id || self.position > transcript.end {
            *self = Self {
                transcript_id: transcript.id.clone(),
                is_archived: transcript.is_archive(),
                ..Self::default()
            };
        }
        if let Some(failure) = &self.failure {
            bail!("{failure}");
        }
        let mut fault = None;
        let read = transcript.read(self.position, &mut |_, event| {
            match event {
                Ok(event) => event.message.iter().for_each(|it| self.counter.add(it)),
                Err(cause) => {
                    fault = Some(cause);
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        });
        match read {
            Ok(position) => self.position = position,
            Err(error) => {
                // Some events were counted, so another try must begin at the start.
                self.position = 0;
                self.counter = UsageCounter::default();
                if is_content_error(&error) {
                    self.failure = Some(format!("{error:#}"));
                }
                return Err(error);
            }
        }
        match fault {
            Some(fault) => Err(fault.into()),
            None => Ok(()),
        }
    }
}
