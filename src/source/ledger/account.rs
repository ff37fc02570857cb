//! The billed model calls of one run, and the place in its transcript up to which they were read.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::Run;
use crate::model::activity::{StreamCursor, Usage};
use crate::support::clock::Millis;
use crate::transcript::prices::Prices;
use crate::transcript::{EventKind, EventStream, ReplyUsage, Tokens, Wanted};

/// The ledger stores this as JSON, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    cursor: Option<StreamCursor>,
    files: Vec<PathBuf>,
    pub calls: Vec<BilledCall>,
    /// The last cost that the runtime reported for the whole transcript, and how many calls it covers.
    reported: (f64, usize),
    pub has_unreadable_event: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BilledCall {
    /// Every copy of the call has the same key, in whichever transcript the copy is.
    pub key: u64,
    pub at: Millis,
    pub model: Option<Box<str>>,
    tokens: Tokens,
    reported_cost: Option<f64>,
    /// The transcript says that another one has the original.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy: bool,
}

impl Account {
    /// Reads what is new. Returns whether the account has changed.
    pub fn update(&mut self, run: &Run, events: &dyn EventStream) -> Result<bool> {
        let files: Vec<PathBuf> = events.files().into_iter().map(|(path, _)| path).collect();
        if files == self.files
            && self
                .cursor
                .is_some_and(|cursor| events.is_unchanged(&cursor))
        {
            return Ok(false);
        }
        let mut next = self.clone();
        let mut start = 0;
        match self.cursor {
            Some(cursor) if events.continues(&cursor)? => start = cursor.position,
            // A file that is still there has the last word on what it held.
            _ if !files.is_empty() && self.files.iter().all(|file| files.contains(file)) => {
                next = Self::default();
            }
            // The earlier transcript was deleted or archived. What it spent stays spent.
            _ => next.has_unreadable_event = false,
        }
        let end = next.read(run, events, start)?;
        next.cursor = Some(events.cursor_at(end)?);
        next.files = files;
        let has_changed = next != *self;
        *self = next;
        Ok(has_changed)
    }

    fn read(&mut self, run: &Run, events: &dyn EventStream, start: u64) -> Result<u64> {
        let keys = self.calls.iter().map(|call| call.key);
        let mut positions: HashMap<u64, usize> = keys.zip(0..).collect();
        let mut last_at = None;
        events.read(start, Wanted::Usage, &mut |_, event| {
            last_at = event.at.or(last_at);
            let is_copy = matches!(event.kind, EventKind::CopiedUsage(_));
            match event.kind {
                EventKind::Usage(reply) | EventKind::CopiedUsage(reply) if reply.is_billed() => {
                    let call = BilledCall {
                        is_copy,
                        ..BilledCall::new(run, reply, event.at, last_at)
                    };
                    let position = *positions.entry(call.key).or_insert(self.calls.len());
                    match self.calls.get_mut(position) {
                        Some(known) => known.correct(call),
                        None => self.calls.push(call),
                    }
                }
                EventKind::CostSoFar(cost) => self.share_out(cost),
                EventKind::Unreadable(_) => self.has_unreadable_event = true,
                _ => {}
            }
            ControlFlow::Continue(())
        })
    }

    /// Gives the rise of a reported total to the calls since the last total, by their tokens.
    fn share_out(&mut self, total: f64) {
        let (earlier_total, covered) = self.reported;
        let first = covered.min(self.calls.len().saturating_sub(1));
        let calls = &mut self.calls[first..];
        let size =
            |call: &BilledCall| call.tokens.prompt() as f64 + call.tokens.output as f64 + 1.0;
        let rise = (total - earlier_total).max(0.0) / calls.iter().map(size).sum::<f64>();
        for call in calls {
            let share = rise * size(call);
            *call.reported_cost.get_or_insert(0.0) += share;
        }
        self.reported = (total.max(earlier_total), self.calls.len());
    }
}

impl BilledCall {
    fn new(run: &Run, reply: ReplyUsage, at: Option<Millis>, last_at: Option<Millis>) -> Self {
        let tokens = reply.tokens;
        // A test model can give one id to different replies, so the size of the request is included.
        let identity = match &reply.reply_id {
            Some(id) if reply.is_sum => format!("{} {id}", run.id),
            Some(id) => format!("{id} {}", tokens.prompt()),
            None => format!(
                "{} {} {} {}",
                run.session,
                at.unwrap_or(0),
                tokens.prompt(),
                tokens.output
            ),
        };
        let mut key = [0; 8];
        key.copy_from_slice(&Sha256::digest(identity)[..8]);
        Self {
            key: u64::from_be_bytes(key),
            at: last_at.unwrap_or(run.last_moment()),
            model: reply.model.map(Into::into),
            tokens,
            reported_cost: reply.cost_usd,
            is_copy: false,
        }
    }

    /// A later record of the same call counts, unless it has less output.
    fn correct(&mut self, later: Self) {
        if later.tokens.output >= self.tokens.output {
            self.tokens = later.tokens;
            self.reported_cost = later.reported_cost.or(self.reported_cost);
        }
    }

    pub fn usage(&self, prices: &Prices) -> Usage {
        let estimate = || prices.cost(self.model.as_deref()?, &self.tokens, Some(self.at));
        self.tokens.to_usage(self.reported_cost, estimate)
    }
}
