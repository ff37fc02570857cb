//! How the last turn of a run or a session went: whether it gave an answer, and whether it could spawn.

use std::ops::ControlFlow;

use anyhow::Result;

use super::answer;
use super::arguments::{main_argument, one_line};
use super::event::{AgentEvent, EventKind, Purpose, ResultEvent};
use super::open_calls::OpenCalls;
use super::stream::{EventStream, Wanted};
use crate::model::Id;
use crate::model::activity::{AnswerDigest, CutOffCall, Incomplete, LastTurn, RefusedSpawns};
use crate::support::clock::Millis;
use crate::support::hash::hash;

/// The last records are read, and more only if those show neither a prompt nor work that had a use.
const RECORDS_OF_RUN: [usize; 2] = [24, 192];
/// A session's spawns lie further back than a run's answer.
const RECORDS_OF_SESSION: usize = 64;
/// A run whose calls all have no use has done nothing, once it has made this many.
const FUTILE_CALLS: usize = 3;
/// Words beside a call are a report from this size on. Shorter ones only explain the call.
const REPORT_BYTES: usize = 600;
/// Last words that are this many times shorter than such a report do not repeat it.
const REPORT_TO_REMARK: usize = 10;

/// `result_bytes` is the size of the result that the runtime has kept. What cannot be read shows no fault.
pub fn of_run(events: &dyn EventStream, result_bytes: usize) -> Result<LastTurn> {
    let mut reader = TurnReader::default();
    for records in RECORDS_OF_RUN {
        let start = events.tail_start(records)?;
        reader = TurnReader::read(events, start)?;
        let turn = &reader.turn;
        if start == 0 || turn.prompt.is_some() || (turn.has_call_worked && !turn.has_only_read()) {
            break;
        }
    }
    let turn = reader.turn;
    let words = turn.words.text.trim();
    Ok(LastTurn {
        answer: (!words.is_empty()).then(|| AnswerDigest {
            hash: hash(words),
            bytes: words.len(),
        }),
        incomplete: turn.incomplete(result_bytes),
        last_call_error: reader.last_call_error,
        ..LastTurn::default()
    })
}

/// A run that still waits for other work has no answer to judge, so only its last call counts.
pub fn of_lead(events: &dyn EventStream, has_yielded: bool) -> Result<LastTurn> {
    let reader = TurnReader::read(events, events.tail_start(RECORDS_OF_RUN[0])?)?;
    Ok(LastTurn {
        last_call_error: reader.last_call_error,
        has_left_server: has_yielded && answer::tells_of_server(&reader.turn.words.text),
        ..LastTurn::default()
    })
}

/// Nobody asks a session for an answer, so only its spawns count.
pub fn of_session(events: &dyn EventStream) -> Result<LastTurn> {
    let reader = TurnReader::read(events, events.tail_start(RECORDS_OF_SESSION)?)?;
    Ok(LastTurn {
        refused_spawns: reader.refused_spawns,
        unheard_spawns: reader.unheard_spawns,
        model_failure: reader.model_failure,
        ..LastTurn::default()
    })
}

/// A run that was cut off has no answer to judge, so only its oldest open call counts.
pub fn of_cut_off_run(events: &dyn EventStream) -> Result<LastTurn> {
    let mut open = OpenCalls::default();
    let start = events.tail_start(RECORDS_OF_RUN[0])?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        match event.kind {
            EventKind::Reply { id } => _ = open.begin_reply(id),
            EventKind::Call(call) => {
                let (tool, detail) = (call.tool.into(), main_argument(&call.arguments));
                open.open(call.id, CutOffCall { tool, detail });
            }
            EventKind::CallResult(result) => _ = open.close(&result),
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    let cut_off_call = open.iter().next().cloned();
    Ok(LastTurn {
        cut_off_call,
        ..LastTurn::default()
    })
}

#[derive(Default)]
struct TurnReader {
    open: OpenCalls<(Purpose, Millis)>,
    turn: Turn,
    refused_spawns: Option<RefusedSpawns>,
    unheard_spawns: Vec<(Id, Millis)>,
    model_failure: Option<(Millis, Box<str>)>,
    last_call_error: Option<Box<str>>,
}

/// What has happened since the last prompt.
#[derive(Default)]
struct Turn {
    prompt: Option<String>,
    has_reply: bool,
    /// The model's last text. Later replies may have had none.
    words: Words,
    /// The next text begins new words.
    are_words_closed: bool,
    /// The model has called a tool for its work, and has written no text since.
    is_in_work: bool,
    /// The model's last reply has such a call.
    ends_in_work: bool,
    is_cut: bool,
    /// The size of the longest answer that the model gave before its last words.
    earlier_answer_bytes: usize,
    /// The first of those answers since the last result of a tool.
    first_answer: Option<String>,
    /// The size of the words in the reply before the last one.
    previous_words_bytes: usize,
    /// The model has given its answer in a call, and has done no work since.
    has_answer_call: bool,
    has_call_worked: bool,
    reads: usize,
    /// The model has made a call that may have changed something.
    has_acted: bool,
    /// The last result only says that its command goes on in the background.
    has_left_command: bool,
    last_result: String,
    failed_calls: usize,
    last_error: Option<Box<str>>,
}

#[derive(Default)]
struct Words {
    text: String,
    /// The words go on with a text that the reply before could not finish.
    is_continuation: bool,
    has_later_result: bool,
    later_replies: usize,
}

impl TurnReader {
    fn read(events: &dyn EventStream, start: u64) -> Result<Self> {
        let mut reader = Self::default();
        events.read(start, Wanted::Everything, &mut |_, event| {
            reader.add(event);
            ControlFlow::Continue(())
        })?;
        Ok(reader)
    }

    fn add(&mut self, event: AgentEvent) {
        let at = event.at.unwrap_or(0);
        if let EventKind::Reply { .. } = event.kind {
            self.model_failure = None;
        }
        match event.kind {
            EventKind::ModelFailed(failure) => self.model_failure = Some((at, failure.error)),
            EventKind::Unreadable(_) => *self = Self::default(),
            EventKind::Prompt(text) => {
                self.hear(&text);
                self.turn = Turn {
                    prompt: Some(text),
                    ..Turn::default()
                };
                self.note_yield(false);
            }
            EventKind::Reply { id } => {
                if self.open.begin_reply(id).is_some() {
                    self.turn.are_words_closed = true;
                    self.turn.words.later_replies += 1;
                    self.turn.ends_in_work = false;
                }
                // The engine marks the start of a turn as a reply, but gives that no time.
                self.turn.has_reply |= event.at.is_some();
            }
            EventKind::Text(text) if !text.trim().is_empty() => self.turn.add_text(&text),
            EventKind::TokenLimit => self.turn.is_cut = true,
            EventKind::Call(call) => {
                self.turn.add_call(call.purpose);
                self.note_yield(call.purpose == Purpose::Yield);
                self.open.open(call.id, (call.purpose, at));
            }
            EventKind::CallResult(result) => self.add_result(&result, at),
            _ => {}
        }
    }

    fn hear(&mut self, text: &str) {
        self.unheard_spawns.retain(|(id, _)| !text.contains(&**id));
    }

    fn note_yield(&mut self, has_yielded: bool) {
        if let Some(refused) = &mut self.refused_spawns {
            refused.has_yielded = has_yielded;
        }
    }

    fn add_result(&mut self, result: &ResultEvent, at: Millis) {
        self.hear(&result.text);
        self.turn.words.has_later_result = true;
        self.turn.first_answer = None;
        let Some((purpose, called_at)) = self.open.close(result) else {
            return;
        };
        self.turn.add_result(purpose, result);
        if matches!(purpose, Purpose::Work | Purpose::Read) {
            self.last_call_error = one_line(&result.text).filter(|_| result.has_failed());
        }
        let Purpose::Spawn { replies_in_json } = purpose else {
            return;
        };
        let launched = result.launched.as_deref();
        self.unheard_spawns
            .extend(launched.map(|id| (id.into(), called_at)));
        let is_refused =
            result.has_failed() || (replies_in_json && !result.text.trim_start().starts_with('{'));
        let earlier = self.refused_spawns.take().map_or(0, |known| known.count);
        // A later paragraph can quote the call, and a finding must not hold the task.
        let reason = result.text.trim_start().split("\n\n").next();
        self.refused_spawns = is_refused.then(|| RefusedSpawns {
            count: earlier + 1,
            error: reason.and_then(one_line).unwrap_or_default(),
            at,
            has_yielded: false,
        });
    }
}

impl Turn {
    fn add_text(&mut self, text: &str) {
        if std::mem::take(&mut self.are_words_closed) {
            self.keep_answer();
            let is_from_last_reply = self.words.later_replies <= 1;
            self.previous_words_bytes = if is_from_last_reply {
                self.words.text.len()
            } else {
                0
            };
            self.words = Words {
                is_continuation: self.is_cut && !self.is_in_work && !self.words.text.is_empty(),
                ..Words::default()
            };
            self.is_cut = false;
            self.is_in_work = false;
            self.ends_in_work = false;
        }
        self.has_reply = true;
        self.words.text += text;
    }

    /// Words with which the model meant to stop are an answer, even if something makes it go on.
    fn keep_answer(&mut self) {
        let text = &self.words.text;
        if !self.is_in_work
            && !self.is_cut
            && !text.is_empty()
            && answer::flaw_of(text, true).is_none()
        {
            self.earlier_answer_bytes = self.earlier_answer_bytes.max(text.len());
            if !self.words.has_later_result {
                self.first_answer.get_or_insert_with(|| text.clone());
            }
        }
    }

    fn add_call(&mut self, purpose: Purpose) {
        self.has_reply = true;
        self.reads += usize::from(purpose == Purpose::Read);
        self.has_acted |= !matches!(purpose, Purpose::Read | Purpose::Note);
        match purpose {
            Purpose::Answer | Purpose::Yield => self.has_answer_call = true,
            Purpose::Note => {}
            Purpose::Work | Purpose::Read | Purpose::Spawn { .. } => {
                if self.are_words_closed {
                    self.keep_answer();
                    self.is_cut = false;
                }
                self.has_answer_call = false;
                self.ends_in_work = true;
                self.is_in_work = true;
            }
        }
    }

    fn add_result(&mut self, purpose: Purpose, result: &ResultEvent) {
        self.are_words_closed = true;
        match purpose {
            Purpose::Answer => self.has_answer_call &= !result.has_failed(),
            Purpose::Note | Purpose::Yield => {}
            Purpose::Work | Purpose::Read | Purpose::Spawn { .. } => self.add_work_result(result),
        }
    }

    fn add_work_result(&mut self, result: &ResultEvent) {
        self.has_left_command = result.is_unfinished;
        self.last_result.clone_from(&result.text);
        // A reply can have its text after its calls.
        self.is_in_work = true;
        self.ends_in_work = true;
        // A command that exits with an error has run, and has told the model something.
        if result.is_error && result.exit_code.is_none() {
            self.failed_calls += 1;
            self.last_error = one_line(&result.text);
        } else {
            self.has_call_worked = true;
        }
    }

    /// Whether the model has done research, and has given nothing of what it found.
    fn has_only_read(&self) -> bool {
        self.reads >= FUTILE_CALLS && !self.has_acted && answer::only_says_done(&self.words.text)
    }

    fn has_only_copied_prompt(&self) -> bool {
        let is_copied = |prompt: &String| answer::ends_in_copy_of(&self.words.text, prompt);
        !self.has_call_worked && self.prompt.iter().any(is_copied)
    }

    /// A translation or a plan can read like a promise. Only a plan can need a call first.
    fn was_asked_for_words(&self) -> bool {
        let has_no_call = !self.has_call_worked && self.failed_calls == 0;
        self.prompt.iter().any(|prompt| {
            answer::is_requested_plan(&self.words.text, prompt)
                || (has_no_call && answer::is_requested_text(&self.words.text, prompt))
        })
    }

    /// A tool's result can change an answer. Without one, the last words should say the same again.
    fn has_lost_earlier_answer(&self) -> bool {
        let last = self.words.text.trim();
        2 * last.len() < self.earlier_answer_bytes
            || self.previous_words_bytes >= REPORT_BYTES.max(REPORT_TO_REMARK * last.len())
            || self
                .first_answer
                .iter()
                .any(|first| answer::lacks_most_of(last, first))
    }

    /// An answer is whole if the model ended its work with it, and the result holds all of it.
    fn incomplete(self, result_bytes: usize) -> Option<Incomplete> {
        let has_prompt = self.prompt.is_some();
        if !self.has_reply {
            // An empty reply can leave no record. A transcript can also lack the replies of an agent CLI.
            return (has_prompt && result_bytes == 0).then_some(Incomplete::NoAnswer);
        }
        if self.has_answer_call {
            return None;
        }
        let words = self.words.text.trim();
        // A longer result holds more than the last words, as one that an operator has given does.
        let is_result = result_bytes <= self.words.text.len();
        if self.is_cut || (self.words.is_continuation && is_result) {
            Some(Incomplete::TokenLimit)
        } else if words.is_empty() && result_bytes > 0 {
            (!self.ends_in_work).then_some(Incomplete::MadeUp)
        } else if !is_result {
            None
        } else if self.ends_in_work {
            Some(Incomplete::InWork)
        } else if self.is_in_work || words.is_empty() {
            Some(Incomplete::NoAnswer)
        } else if self.has_lost_earlier_answer() {
            Some(Incomplete::Replaced)
        } else if has_prompt && !self.has_call_worked && self.failed_calls >= FUTILE_CALLS {
            Some(Incomplete::NoCallWorked(
                self.last_error.unwrap_or_default(),
            ))
        } else if has_prompt && self.has_only_read() {
            Some(Incomplete::OnlyDone)
        } else if self.has_left_command && answer::expects_more(words) {
            Some(Incomplete::LeftCommand)
        } else if self.has_only_copied_prompt() {
            Some(Incomplete::PromptAsAnswer)
        } else if result_bytes == 0 && !answer::is_silence(words) {
            Some(Incomplete::NotKept)
        } else if self.last_result.contains(words) {
            // The words are a quotation, so they say nothing about the model's own plans.
            None
        } else {
            let flaw = answer::flaw_of(words, self.has_call_worked || !has_prompt)?;
            let is_remark = !matches!(flaw, Incomplete::CallAsText | Incomplete::PromptAsAnswer);
            (!(is_remark && self.was_asked_for_words())).then_some(flaw)
        }
    }
}
