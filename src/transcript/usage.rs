//! The billed model calls of one run, and the place in its transcript up to which they were read.

mod billed_call;
mod sums;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::event::{EventKind, ModelTotal, Tokens};
use super::prices::Prices;
use super::stream::{EventStream, Wanted};
use crate::model::activity::{StreamCursor, Usage};
use crate::model::spending::{SPENDING_STEP, SpentPart};
use crate::model::{Id, Run};
use crate::storage::cache::BUILD;
use crate::support::clock::Millis;
pub use billed_call::BilledCall;
use billed_call::key_of;

const NO_USAGE: &str = "the release that began its transcript recorded no usage";

/// The ledger stores this as JSON, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    cursor: Option<StreamCursor>,
    /// The build that made the cursor. Another one may find more in the same text, so it reads again.
    build: u64,
    files: Vec<PathBuf>,
    /// Some calls are from a transcript that is gone, so they are in none of `files`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_lost_transcript: bool,
    /// The ledger stores these in a column of their own.
    #[serde(skip_serializing)]
    pub calls: Vec<BilledCall>,
    /// The sessions whose sums were divided into calls, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    divided_sessions: Vec<Id>,
    tool_calls: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    chosen_model: Option<Arc<str>>,
    /// The last cost that the runtime reported for the whole transcript, and how many calls it covers.
    reported: (f64, usize),
    /// Why an event could not be read. A call may then be missing.
    pub fault: Option<String>,
}

#[derive(Clone, Default)]
pub struct UsageSum {
    pub usage: Usage,
    /// The models whose calls have no cost.
    pub unpriced_models: BTreeSet<Box<str>>,
}

impl Account {
    /// Reads what is new. Returns whether there was anything. After an error, nothing has changed.
    pub fn update(&mut self, run: &Run, events: &dyn EventStream) -> Result<bool> {
        let files: Vec<PathBuf> = events.files().into_iter().map(|(path, _)| path).collect();
        let cursor = self.cursor.filter(|_| self.build == *BUILD);
        if files == self.files && cursor.is_some_and(|cursor| events.is_unchanged(&cursor)) {
            return Ok(false);
        }
        let has_all_files = !self.has_lost_transcript
            && !self.files.is_empty()
            && self.files.iter().all(|file| files.contains(file));
        let (mut next, start) = match cursor {
            Some(cursor) if events.continues(&cursor)? => (self.clone(), cursor.position),
            // A file that is still there has the last word on what it held.
            _ if has_all_files => (Self::default(), 0),
            // The earlier transcript was deleted or archived. What it spent stays spent.
            _ => {
                let spent = Self {
                    calls: self.calls.clone(),
                    divided_sessions: self.divided_sessions.clone(),
                    reported: self.reported,
                    ..Self::default()
                };
                (spent, 0)
            }
        };
        let end = next.read(run, events, start)?;
        next.cursor = Some(events.cursor_at(end)?);
        next.build = *BUILD;
        next.files = files;
        let has_changed = next != *self;
        *self = next;
        Ok(has_changed)
    }

    fn read(&mut self, run: &Run, events: &dyn EventStream, start: u64) -> Result<u64> {
        let keys = self.calls.iter().map(|call| call.key);
        let mut positions: HashMap<u64, usize> = keys.zip(0..).collect();
        let mut lost = HashSet::from_iter(positions.keys().copied().filter(|_| start == 0));
        let mut last_at = None;
        let mut reply_times = Vec::new();
        let mut sums = Vec::new();
        let end = events.read(start, Wanted::Usage, &mut |_, event| {
            last_at = event.at.or(last_at);
            let is_copy = matches!(event.kind, EventKind::CopiedUsage(_));
            match event.kind {
                EventKind::Reply { .. } => reply_times.extend(event.at),
                EventKind::SumSoFar(total) => sums.push(total),
                EventKind::Usage(reply) | EventKind::CopiedUsage(reply) if reply.is_billed() => {
                    let call = BilledCall {
                        key: key_of(run, &reply, event.at),
                        at: last_at.unwrap_or(run.last_moment()),
                        model: (reply.model.map(|name| self.shared_name(&name)))
                            .or_else(|| self.chosen_model.clone()),
                        tokens: reply.tokens,
                        reported_cost: reply.cost_usd,
                        is_copy,
                    };
                    lost.remove(&call.key);
                    let position = *positions.entry(call.key).or_insert(self.calls.len());
                    match self.calls.get_mut(position) {
                        Some(known) => known.correct(call),
                        None => self.calls.push(call),
                    }
                }
                EventKind::Call(_) => self.tool_calls += 1,
                EventKind::CostSoFar(cost) => self.divide_cost_among_calls(cost),
                EventKind::ModelChosen(model) => self.chosen_model = Some(self.shared_name(&model)),
                EventKind::ModelCallEnded if self.calls.is_empty() => {
                    self.fault = Some(NO_USAGE.into());
                }
                EventKind::Unreadable(fault) => _ = self.fault.get_or_insert(fault.to_string()),
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        self.has_lost_transcript |= !lost.is_empty();
        self.divide_sums(&sums, &reply_times);
        Ok(end)
    }

    /// The calls of a session that has been deleted stay as they are.
    fn divide_sums(&mut self, sums: &[ModelTotal], reply_times: &[Millis]) {
        for of_session in sums.chunk_by(|one, next| one.session == next.session) {
            let session = &of_session[0].session;
            if self.divided_sessions.is_empty() {
                // A stored call that belongs to no session would be counted a second time.
                self.calls.clear();
            }
            if !self.divided_sessions.contains(session) {
                self.divided_sessions.push(session.clone());
            }
            let mut calls = sums::take_calls_of(session, &mut self.calls);
            sums::match_sums(&mut calls, of_session, reply_times);
            self.calls.extend(calls);
        }
    }

    /// Drops the calls that were made from the sums of these sessions. Returns whether it had such a session.
    pub fn drop_sessions(&mut self, is_dropped: impl Fn(&Id) -> bool) -> bool {
        let dropped = Vec::from_iter(self.divided_sessions.extract_if(.., |id| is_dropped(id)));
        for session in &dropped {
            sums::take_calls_of(session, &mut self.calls);
            // If the session comes back unchanged, it must be read again.
            self.cursor = None;
        }
        !dropped.is_empty()
    }

    /// Most calls have the model of the call before, and share the memory of its name.
    fn shared_name(&self, model: &str) -> Arc<str> {
        let previous = self.calls.last().and_then(|call| call.model.as_ref());
        let same = previous.filter(|previous| ***previous == *model);
        same.map_or_else(|| model.into(), Arc::clone)
    }

    /// Gives the rise of a reported total to the calls since the last total, by their tokens.
    fn divide_cost_among_calls(&mut self, total: f64) {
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

    /// Whether a transcript has been read.
    pub fn is_read(&self) -> bool {
        self.cursor.is_some()
    }

    /// The run's own usage. Without prices, a call has a cost only if the runtime reports one.
    pub fn sum(&self, prices: Option<&Prices>) -> UsageSum {
        let (reported_total, covered) = self.reported;
        let (covered, later) = self.calls.split_at(covered.min(self.calls.len()));
        let mut sum = UsageSum::default();
        sum.usage.tool_calls = Some(self.tool_calls);
        // The total is used as it was reported, because its shares need not add up to it exactly.
        sum.usage.cost_usd = (reported_total > 0.0).then_some(reported_total);
        for call in covered.iter().filter(|call| !call.is_copy) {
            sum.usage += call.tokens.to_usage(None, || None);
        }
        let mut is_cost_known = true;
        for part in parts(later.iter().filter(|call| !call.is_copy), prices) {
            sum.usage += part.usage;
            if part.usage.cost_usd.is_none() {
                is_cost_known = false;
                sum.unpriced_models.extend(part.model);
            }
        }
        sum.usage.cost_usd.take_if(|_| !is_cost_known);
        sum
    }
}

/// Calls with and without a reported cost are summed apart, so that an unknown cost is not lost in a sum.
pub fn parts<'a>(
    calls: impl Iterator<Item = &'a BilledCall>,
    prices: Option<&Prices>,
) -> Vec<SpentPart> {
    let mut groups = BTreeMap::<_, (Usage, Vec<Tokens>)>::new();
    for call in calls {
        let step = call.at - call.at % SPENDING_STEP;
        let group = (step, call.model.as_deref(), call.reported_cost.is_some());
        let (usage, tokens) = groups.entry(group).or_default();
        *usage += call.tokens.to_usage(call.reported_cost, || None);
        tokens.push(call.tokens);
    }
    let mut parts = Vec::new();
    for ((at, model, is_reported), (mut usage, tokens)) in groups {
        if let Some((prices, model)) = prices.zip(model).filter(|_| !is_reported) {
            usage.cost_usd = prices.cost(model, at, &tokens);
            usage.is_estimated = usage.cost_usd.is_some();
        }
        let model = model.map(Into::into);
        parts.push(SpentPart { at, model, usage });
    }
    parts
}
