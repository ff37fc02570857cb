//! Sums the tool calls, tokens and cost of one transcript, and keeps its place in it.

use std::ops::ControlFlow;

use anyhow::Result;

use super::event::{AgentEvent, EventKind, ReplyUsage};
use super::prices::Prices;
use super::stream::{EventStream, Wanted};
use crate::model::activity::{StreamCursor, Usage};
use crate::support::clock::Millis;

#[derive(Default)]
pub struct UsageReader {
    cursor: Option<StreamCursor>,
    earlier: UsageSum,
    /// Some runtimes repeat a reply's usage, so the last reply is added only when the next begins.
    last_reply: Option<(ReplyUsage, Option<Millis>)>,
}

#[derive(Clone, Default)]
pub struct UsageSum {
    pub usage: Usage,
    /// The models whose calls have no cost. The name is empty if the transcript does not give it.
    pub unpriced_models: Vec<String>,
}

impl UsageReader {
    /// Reads what is new, and returns the sum over the whole transcript. Without prices, a call
    /// has a cost only if the runtime reports one.
    pub fn update(
        &mut self,
        events: &dyn EventStream,
        prices: Option<&Prices>,
    ) -> Result<UsageSum> {
        // The cursor is put back only after a whole read, so a failed read is never counted twice.
        let start = match self.cursor.take() {
            Some(cursor) if events.continues(&cursor)? => cursor.position,
            _ => {
                *self = Self::default();
                0
            }
        };
        let mut fault = None;
        let position = events.read(start, Wanted::Usage, &mut |_, event| {
            if let EventKind::Unreadable(cause) = event.kind {
                fault = Some(cause);
                return ControlFlow::Break(());
            }
            self.add(event, prices);
            ControlFlow::Continue(())
        })?;
        self.cursor = Some(events.cursor_at(position)?);
        match fault {
            Some(fault) => Err(fault.into()),
            None => Ok(self.total(prices)),
        }
    }

    fn add(&mut self, event: AgentEvent, prices: Option<&Prices>) {
        match event.kind {
            EventKind::Call(_) => *self.earlier.usage.tool_calls.get_or_insert(0) += 1,
            EventKind::Usage(reply) => self.add_reply(reply, event.at, prices),
            EventKind::CostSoFar(cost) => {
                // The reported cost covers the last reply too, whose tokens may still be corrected.
                if let Some((reply, _)) = &mut self.last_reply {
                    reply.cost_usd = Some(0.0);
                }
                self.earlier.usage.cost_usd = Some(cost);
                self.earlier.usage.is_estimated = false;
                self.earlier.unpriced_models.clear();
            }
            _ => {}
        }
    }

    fn add_reply(&mut self, mut reply: ReplyUsage, at: Option<Millis>, prices: Option<&Prices>) {
        if let Some((last, last_at)) = self.last_reply.take() {
            if reply.reply_id.is_none() || reply.reply_id != last.reply_id {
                self.earlier.add(&last, last_at, prices);
            } else if reply.tokens.output < last.tokens.output {
                reply = last;
            } else {
                reply.cost_usd = reply.cost_usd.or(last.cost_usd);
            }
        }
        self.last_reply = Some((reply, at));
    }

    pub fn total(&self, prices: Option<&Prices>) -> UsageSum {
        let mut sum = self.earlier.clone();
        if let Some((reply, at)) = &self.last_reply {
            sum.add(reply, *at, prices);
        }
        sum.usage.tool_calls.get_or_insert(0);
        if !sum.unpriced_models.is_empty() {
            sum.usage.cost_usd = None;
        }
        sum
    }
}

impl UsageSum {
    fn add(&mut self, reply: &ReplyUsage, at: Option<Millis>, prices: Option<&Prices>) {
        let tokens = reply.tokens;
        if !reply.is_billed() {
            return;
        }
        let model = reply.model.as_deref().unwrap_or_default();
        let is_known_unpriced = self.unpriced_models.iter().any(|known| known == model);
        let estimate = || {
            prices
                .filter(|_| !is_known_unpriced && !model.is_empty())?
                .cost(model, &tokens, at)
        };
        let usage = tokens.to_usage(reply.cost_usd, estimate);
        if usage.cost_usd.is_none() && !is_known_unpriced {
            self.unpriced_models.push(model.into());
        }
        self.usage += usage;
    }
}
