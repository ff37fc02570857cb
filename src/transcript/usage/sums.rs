//! Makes billed calls from the sums of a runtime that records no single call.
//!
//! The rise of each model's sum goes, in equal parts, to the replies that were made since the last
//! sum. So a session of several days is not counted on one of them, or priced as one huge request.
//!
//! The keys of one session's calls count up from a hash of its id, which tells them from the others.

use super::billed_call::{BilledCall, key_of_text};
use crate::support::clock::{MINUTE, Millis};
use crate::transcript::event::{ModelTotal, Tokens};

/// A runtime stores a reply at most this long after it has counted the call.
const REPLY_LAG: Millis = MINUTE;
/// The parts of a cost can differ from the whole by this many dollars.
const ROUNDING_ERROR: f64 = 1e-9;

#[derive(Clone, Copy, Default)]
struct Amount {
    tokens: Tokens,
    dollars: f64,
}

impl Amount {
    fn total(parts: impl Iterator<Item = (Tokens, Option<f64>)>) -> Self {
        let mut total = Self::default();
        for (tokens, dollars) in parts {
            total.tokens += tokens;
            total.dollars += dollars.unwrap_or(0.0);
        }
        total
    }

    fn of_calls<'a>(calls: impl Iterator<Item = &'a BilledCall>) -> Self {
        Self::total(calls.map(|call| (call.tokens, call.reported_cost)))
    }

    fn of_sums(sums: &[ModelTotal]) -> Self {
        Self::total(
            sums.iter()
                .map(|total| (total.sum.tokens, total.sum.cost_usd)),
        )
    }

    fn minus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.combine(other.tokens, u64::saturating_sub),
            dollars: (self.dollars - other.dollars).max(0.0),
        }
    }

    fn is_nothing(self) -> bool {
        self.tokens == Tokens::default() && self.dollars <= ROUNDING_ERROR
    }

    fn at_most(self, limit: Self) -> Self {
        self.minus(self.minus(limit))
    }

    fn divided_by(self, parts: u64) -> Self {
        Self {
            tokens: self.tokens.combine(self.tokens, |count, _| count / parts),
            dollars: self.dollars / parts as f64,
        }
    }
}

/// Takes the calls of one session out of `calls`.
pub fn take_calls_of(session: &str, calls: &mut Vec<BilledCall>) -> Vec<BilledCall> {
    let first_key = key_of_text(session);
    let count = calls.len() as u64;
    let is_own = |call: &mut BilledCall| call.key.wrapping_sub(first_key) < count;
    calls.extract_if(.., is_own).collect()
}

/// Makes the calls of one session add up to its sums.
pub fn match_sums(calls: &mut Vec<BilledCall>, sums: &[ModelTotal], reply_times: &[Millis]) {
    let taken_back = calls.split_off(count_covered(calls, sums));
    let mut times = Vec::from_iter(taken_back.iter().map(|call| call.at));
    times.extend(reply_times);
    times.sort_unstable();
    times.dedup();
    add_rise(calls, sums, &times);
}

/// How many of the first calls the sums still cover. A sum falls if an older store is restored, or if
/// a billed cost replaces an estimate. A cost that is reported late replaces our own estimate.
fn count_covered(calls: &[BilledCall], sums: &[ModelTotal]) -> usize {
    let mut left = Amount::of_sums(sums);
    let is_covered = |call: &&BilledCall| {
        let amount = Amount::of_calls([*call].into_iter());
        let fits = amount.minus(left).is_nothing();
        left = left.minus(amount);
        let has_cost = |total: &ModelTotal| {
            total.sum.model.as_deref() == call.model.as_deref() && total.sum.cost_usd.is_some()
        };
        fits && (call.reported_cost.is_some() || !sums.iter().any(has_cost))
    };
    calls.iter().take_while(is_covered).count()
}

fn add_rise(calls: &mut Vec<BilledCall>, sums: &[ModelTotal], reply_times: &[Millis]) {
    for total in sums {
        let first_key = key_of_text(&total.session);
        let model = total.sum.model.as_deref();
        let counted = calls.iter().filter(|call| call.model.as_deref() == model);
        // A runtime can move a sum to another model. What was counted already is not counted again.
        let uncounted = Amount::of_sums(sums).minus(Amount::of_calls(calls.iter()));
        let mut rise = Amount::of_sums(std::slice::from_ref(total))
            .minus(Amount::of_calls(counted.clone()))
            .at_most(uncounted);
        // A transcript that is read again has the replies that were already counted too.
        let counted_until = counted.map(|call| call.at).max();
        let in_use = total.first_call_at..=total.last_call_at + REPLY_LAG;
        let mut times = reply_times.to_vec();
        times.retain(|at| in_use.contains(at) && Some(*at) > counted_until);
        if times.is_empty() {
            times.push(total.last_call_at);
        }
        let replies = times.len() as u64;
        for (at, replies_left) in times.into_iter().zip((1..=replies).rev()) {
            let part = rise.divided_by(replies_left);
            rise = rise.minus(part);
            if !part.is_nothing() {
                calls.push(BilledCall {
                    key: first_key.wrapping_add(calls.len() as u64),
                    at,
                    model: model.map(Into::into),
                    tokens: part.tokens,
                    reported_cost: total.sum.cost_usd.map(|_| part.dollars),
                    is_copy: false,
                });
            }
        }
    }
}
