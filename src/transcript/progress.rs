//! Tells the tool calls that bring something new from those that only repeat earlier ones.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::arguments::{main_argument, one_line};
use super::event::{CallEvent, ResultEvent};
use crate::model::activity::{Pattern, Repetition};
use crate::support::clock::{Millis, SECOND};
use crate::support::hash::hash;

/// A call is compared with this many calls before it, so this is the longest cycle that is found.
const LONGEST_CYCLE: usize = 4;
/// A reworded call may take this much longer than the calls before it, and still be one of them.
const REWORDING_SLACK: Millis = 5 * SECOND;

/// What is new in each result and means nothing: an id, a time or a duration. A count or a
/// percentage is not among these, because a poll whose number moves on is progress.
const NOISE: &str = r"(?xi-u)
    \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b       # a UUID
    | \b(?:[0-9]+[a-f]|[a-f]+[0-9])[0-9a-f]{6}[0-9a-f]*\b # a hexadecimal id or hash
    | \b0x[0-9a-f]{6,}\b                                  # an address
    | \b(?:req|msg|call|toolu)_[0-9a-z]{6,}               # an id of an API
    | (?:(?:\b|_)p?id|(?-i:[a-z]I[dD]))\x22?\s?[:=\x20]\s?\x22?[a-z_-]*[0-9][\w-]* # a value that is called an id
    | /tmp/[\w.-]*[0-9][\w.-]*                            # a temporary file
    | (?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T\x20])?[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)? # a time
    | \b[0-9]{9,}(?:\.[0-9]+)?(?:\s*$|[^\x20\w])          # a clock's reading, which has no unit
    | \b1[6-9][0-9]{8}(?:[0-9]{3}){0,3}(?:\.[0-9]+)?\b         # a Unix time
    | (?:duration|elapsed|took|latency|time)\w*\x22?[:=]?\s*[0-9][0-9.]* # a named duration
    | \b(?:[0-9]+[hm]\x20?)?[0-9]+(?:\.[0-9]+)?\x20?(?:ns|us|ms|s|secs?|seconds?)\b # a duration
";
/// An id that a result names is noise wherever else it stands in that result, as in a path.
const NAMED_ID: &str = r"(?-u)(?:\b[iI][dD]|[a-z]I[dD]|_id)\x22?[:=] ?\x22?([\w-]{8,})";
const MOST_NAMED_IDS: usize = 8;
/// What a runtime says of any command that fails. A search that finds nothing says no more.
const BARE_FAILURE: &str =
    r"(?i-u)(?:command|process|script)? ?exit(?:ed with)? code:? -?[0-9]+|no output|\W";

static NOISE_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(NOISE).ok());
static NAMED_ID_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(NAMED_ID).ok());
static BARE_FAILURE_PATTERN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(BARE_FAILURE).ok());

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
            request: hash((&call.tool, &call.arguments, call.left_out)),
            numbers: words(&call.arguments)
                .filter(|word| word.parse::<u64>().is_ok())
                .take(MOST_NAMED_IDS)
                .map(Into::into)
                .collect(),
        }
    }
}

struct AnsweredCall {
    call: MadeCall,
    took: Millis,
    result: ResultEvent,
    /// A hash of the result without its noise. Most results are never compared, and need none.
    outcome: Option<u64>,
}

impl AnsweredCall {
    fn outcome(&mut self) -> u64 {
        let result = &self.result;
        *self.outcome.get_or_insert_with(|| {
            let text = remove(&NOISE_PATTERN, &without_named_ids(&result.text));
            hash((text, result.left_out, result.has_failed()))
        })
    }

    fn has_telling_failure(&self) -> bool {
        self.result.has_failed() && !remove(&BARE_FAILURE_PATTERN, &self.result.text).is_empty()
    }

    /// Whether this call tells the model nothing that the earlier call did not.
    fn repeats(&mut self, earlier: &mut Self) -> bool {
        let is_same_request = self.call.request == earlier.call.request;
        let both_failed = self.call.tool == earlier.call.tool
            && self.result.has_failed()
            && earlier.result.has_failed();
        if is_same_request {
            return self.outcome() == earlier.outcome();
        }
        both_failed
            && (self.outcome() == earlier.outcome()
                || self.words_without_echo().eq(earlier.words_without_echo()))
            && self.has_telling_failure()
    }

    /// The words of the result, without the numbers that only echo the call.
    fn words_without_echo(&self) -> impl Iterator<Item = &str> {
        words(&self.result.text)
            .filter(|&word| !self.call.numbers.iter().any(|number| **number == *word))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "\"':,{}[]()".contains(letter))
}

fn without_named_ids(text: &str) -> String {
    let found = NAMED_ID_PATTERN
        .iter()
        .flat_map(|pattern| pattern.captures_iter(text.as_bytes()));
    let ids = found
        .take(MOST_NAMED_IDS)
        .filter_map(|found| text.get(found.get(1)?.range()));
    ids.fold(text.into(), |text, id| text.replace(id, ""))
}

fn remove(pattern: &Option<Regex>, text: &str) -> Vec<u8> {
    match pattern {
        Some(pattern) => pattern.replace_all(text.as_bytes(), b"").into(),
        None => text.into(),
    }
}

/// Follows the answered calls of one turn.
#[derive(Default)]
pub struct LoopDetector {
    /// The last answered calls, oldest first.
    recent: VecDeque<AnsweredCall>,
    repetition: Option<Repetition>,
    /// A call was new beside a full list of recent calls, so no loop reaches further back.
    pub found_loop_start: bool,
}

impl LoopDetector {
    /// Whether the call looks like one more of those that were just made.
    pub fn expects(&self, call: &MadeCall) -> bool {
        let cycle = match self.repetition.as_ref().map(|known| known.pattern) {
            Some(Pattern::Cycle(length)) => length as usize,
            Some(Pattern::SameFailure) => LONGEST_CYCLE,
            Some(Pattern::SameCall) | None => 1,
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
        };
        let distance = self
            .recent
            .iter_mut()
            .rev()
            .position(|earlier| answered.repeats(earlier));
        match distance {
            Some(distance) => self.extend_repetition(&answered, distance + 1),
            None => {
                self.repetition = None;
                self.found_loop_start |= self.recent.len() == LONGEST_CYCLE;
            }
        }
        if self.recent.len() == LONGEST_CYCLE {
            self.recent.pop_front();
        }
        self.recent.push_back(answered);
        distance.is_none()
    }

    /// `answered` repeats the call that was made `distance` calls before it.
    fn extend_repetition(&mut self, answered: &AnsweredCall, distance: usize) {
        let cycle = || self.recent.iter().rev().take(distance);
        let Some(repeated) = cycle().next_back() else {
            return;
        };
        let (count, since) = match &self.repetition {
            Some(known) => (known.count, known.since),
            None => (distance as u32, repeated.call.at),
        };
        let pattern = if repeated.call.request != answered.call.request {
            Pattern::SameFailure
        } else if distance > 1 {
            Pattern::Cycle(distance as u32)
        } else {
            Pattern::SameCall
        };
        let failure = answered.result.has_failed().then_some(&answered.result);
        self.repetition = Some(Repetition {
            tool: answered.call.tool.clone(),
            detail: answered.call.detail.clone(),
            pattern,
            count: count.saturating_add(1),
            since,
            error: failure.and_then(|result| one_line(&result.text)),
            waits_for_children: cycle().any(|earlier| earlier.call.waits_for_children),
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
