//! Tells the tool calls that bring something new from those that only repeat earlier ones.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use regex::bytes::regex;

use super::arguments::{main_argument, one_line, request};
use super::event::{CallEvent, ResultEvent};
use super::trend::Trend;
use crate::model::activity::{Pattern, Repetition};
use crate::support::clock::{Millis, SECOND};
use crate::support::hash::hash;
use crate::support::noise;

/// This many calls are kept whole. Of older calls, only hashes are kept.
const RECENT_CALLS: usize = 12;
/// The hashes are forgotten after this many calls, so that a long turn takes no more memory.
const REMEMBERED_CALLS: usize = 4096;
/// Work often comes back to an earlier call, so a longer cycle counts only from its third round.
const SHORT_CYCLE: usize = 4;
/// The tool's name for a reply that has no call.
const REPLY: &str = "reply";
/// A reworded call may take this much longer than the calls before it, and still be one of them.
const REWORDING_SLACK: Millis = 5 * SECOND;

/// This many numbers of a call are looked for in its result.
const MOST_ECHOED_NUMBERS: usize = 8;

/// A call, with what is needed to compare it.
#[derive(Clone)]
pub struct MadeCall {
    pub tool: Box<str>,
    pub detail: Option<Box<str>>,
    pub at: Millis,
    pub waits_for_children: bool,
    /// A hash of its tool and its arguments.
    request: u64,
    /// The first few numbers among its arguments.
    numbers: Vec<Box<str>>,
}

impl MadeCall {
    pub fn new(call: &CallEvent, at: Millis) -> Self {
        Self {
            tool: call.tool.as_str().into(),
            detail: main_argument(&call.arguments),
            at,
            waits_for_children: call.waits_for_children,
            request: hash((&call.tool, request(&call.arguments), call.left_out)),
            numbers: words(&call.arguments)
                .filter(|word| word.parse::<u64>().is_ok())
                .take(MOST_ECHOED_NUMBERS)
                .map(Into::into)
                .collect(),
        }
    }

    /// A reply without a call can repeat too. Its text is its result.
    pub fn reply(at: Millis) -> Self {
        let call = CallEvent {
            tool: REPLY.into(),
            // A parent may say the same to the news of each of its children.
            waits_for_children: true,
            ..CallEvent::default()
        };
        Self::new(&call, at)
    }
}

struct AnsweredCall {
    call: MadeCall,
    took: Millis,
    result: ResultEvent,
    /// A hash of the result without its noise. Most results are never compared, and need none.
    outcome: Option<u64>,
    trend: Trend,
}

impl AnsweredCall {
    fn outcome(&mut self) -> u64 {
        let (result, numbers) = (&self.result, &self.call.numbers);
        *self.outcome.get_or_insert_with(|| {
            let text = noise::remove(&result.text);
            // A failure can quote a number of its call, which then is no news either.
            let is_echo =
                |word: &str| result.has_failed() && numbers.iter().any(|number| **number == *word);
            let news: Vec<&str> = words(&text).filter(|word| !is_echo(word)).collect();
            hash((news, result.left_out, result.has_failed()))
        })
    }

    fn has_telling_failure(&self) -> bool {
        let text = self.result.text.as_bytes();
        // A runtime says this of any command that fails. A search that finds nothing says no more.
        let bare = || {
            regex!(
                r"(?i-u)(?:command|process|script)? ?exit(?:ed with)? code:? -?[0-9]+|no output|\W"
            )
        };
        self.result.has_failed() && !bare().replace_all(text, b"").is_empty()
    }

    /// A failure that counts down, as a rate limit does, is no progress.
    fn follow_trend(&mut self, earlier: &Self) {
        if !self.result.has_failed() {
            let elapsed = self.call.at + self.took - (earlier.call.at + earlier.took);
            let (before, after) = (&earlier.result.text, &self.result.text);
            self.trend = earlier.trend.continued(before, after, elapsed);
        }
    }

    /// Whether this call tells the model nothing that the earlier call did not.
    fn repeats(&mut self, earlier: &mut Self, distance: usize) -> bool {
        if self.call.request == earlier.call.request {
            return self.outcome() == earlier.outcome();
        }
        distance <= SHORT_CYCLE
            && self.call.tool == earlier.call.tool
            && self.result.has_failed()
            && earlier.result.has_failed()
            && self.outcome() == earlier.outcome()
            && self.has_telling_failure()
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "\"':,{}[]()".contains(letter))
}

/// The earlier call that a call repeats.
#[derive(Clone, Copy)]
struct RepeatedCall {
    /// How many calls before the present one it was made.
    distance: usize,
    at: Millis,
    is_reworded: bool,
}

/// Finds a repeat of a call that is no longer among the recent ones.
#[derive(Default)]
struct CallHistory {
    calls: usize,
    requests: HashSet<u64>,
    /// The number and the time of the last call with each request and outcome. A request's first
    /// outcome is left out, because most requests never come again.
    outcomes: HashMap<(u64, u64), (usize, Millis)>,
}

impl CallHistory {
    fn add(&mut self, answered: &mut AnsweredCall) -> Option<RepeatedCall> {
        if self.calls == REMEMBERED_CALLS {
            *self = Self::default();
        }
        self.calls += 1;
        if self.requests.insert(answered.call.request) {
            return None;
        }
        let key = (answered.call.request, answered.outcome());
        let (number, at) = self.outcomes.insert(key, (self.calls, answered.call.at))?;
        Some(RepeatedCall {
            distance: self.calls - number,
            at,
            is_reworded: false,
        })
    }
}

/// Follows the answered calls of one turn, or of turns that only repeat each other.
#[derive(Default)]
pub struct LoopDetector {
    /// The last answered calls, oldest first.
    recent: VecDeque<AnsweredCall>,
    history: CallHistory,
    repetition: Option<Repetition>,
    /// How many calls in a row have repeated an earlier one.
    repeats: u32,
    /// A call was new beside a full list of recent calls, so no loop reaches further back.
    pub found_loop_start: bool,
}

impl LoopDetector {
    /// Whether the call looks like one more of those that were just made.
    pub fn expects(&self, call: &MadeCall) -> bool {
        let cycle = match self.repetition.as_ref().map(|known| known.pattern) {
            Some(Pattern::Cycle(length)) if length as usize > RECENT_CALLS => {
                return self.history.requests.contains(&call.request);
            }
            Some(Pattern::Cycle(length)) => length as usize,
            Some(Pattern::SameFailure) => SHORT_CYCLE,
            Some(Pattern::SameCall | Pattern::SameReply) | None => 1,
        };
        self.recent
            .iter()
            .rev()
            .take(cycle)
            .any(|earlier| earlier.call.request == call.request)
    }

    pub fn is_repeating(&self) -> bool {
        self.repetition.is_some()
    }

    /// Returns whether the call, with its result, is something new.
    pub fn add(&mut self, call: MadeCall, result: ResultEvent, at: Millis) -> bool {
        let mut answered = AnsweredCall {
            took: at - call.at,
            call,
            result,
            outcome: None,
            trend: Trend::default(),
        };
        let recent = (self.recent.iter_mut().rev().zip(1..)).find_map(|(earlier, distance)| {
            answered.repeats(earlier, distance).then_some(RepeatedCall {
                distance,
                at: earlier.call.at,
                is_reworded: earlier.call.request != answered.call.request,
            })
        });
        let older = self.history.add(&mut answered);
        if let Some(repeated) = recent {
            answered.follow_trend(&self.recent[self.recent.len() - repeated.distance]);
        }
        match recent.or(older).filter(|_| !answered.trend.is_progress()) {
            Some(repeated) => self.extend_repetition(&answered, repeated),
            None => {
                // A rare result of a repeated call may have come before the part that was read.
                let may_be_known = self.is_repeating() && self.expects(&answered.call);
                self.found_loop_start |= self.recent.len() == RECENT_CALLS && !may_be_known;
                self.repetition = None;
                self.repeats = 0;
            }
        }
        if self.recent.len() == RECENT_CALLS {
            self.recent.pop_front();
        }
        self.recent.push_back(answered);
        self.repetition.is_none()
    }

    fn extend_repetition(&mut self, answered: &AnsweredCall, repeated: RepeatedCall) {
        let distance = repeated.distance;
        self.repeats = self.repeats.saturating_add(1);
        if distance > SHORT_CYCLE && self.repeats as usize <= distance {
            self.repetition = None;
            return;
        }
        let mut cycle = self.recent.iter().rev().take(distance);
        let (count, since) = match &self.repetition {
            Some(known) => (known.count, known.since),
            None if distance > SHORT_CYCLE => (self.repeats - 1 + distance as u32, repeated.at),
            None => (distance as u32, repeated.at),
        };
        let pattern = if repeated.is_reworded {
            Pattern::SameFailure
        } else if distance > 1 {
            Pattern::Cycle(distance as u32)
        } else if &*answered.call.tool == REPLY {
            Pattern::SameReply
        } else {
            Pattern::SameCall
        };
        let failure = answered.result.has_failed().then_some(&answered.result);
        self.repetition = Some(Repetition {
            tool: answered.call.tool.clone(),
            detail: answered.call.detail.clone(),
            pattern,
            is_mixed: self
                .repetition
                .iter()
                .any(|repetition| repetition.is_mixed || repetition.pattern != pattern),
            count: count.saturating_add(1),
            since,
            error: failure.and_then(|result| one_line(&result.text)),
            waits_for_children: cycle.any(|earlier| earlier.call.waits_for_children),
            over_at: None,
        });
    }

    /// The repetition, unless one of the open calls has left it.
    pub fn repetition<'a>(&self, open: impl Iterator<Item = &'a MadeCall>) -> Option<Repetition> {
        let mut repetition = self.repetition.clone()?;
        for call in open.filter(|call| !self.expects(call)) {
            if repetition.pattern != Pattern::SameFailure || call.tool != repetition.tool {
                return None;
            }
            // Only its result can tell a reworded call from a different one, or else its length.
            let longest = self.recent.iter().map(|earlier| earlier.took).max();
            repetition.over_at = Some(call.at + longest.unwrap_or(0) + REWORDING_SLACK);
        }
        Some(repetition)
    }
}
