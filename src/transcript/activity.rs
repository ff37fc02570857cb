//! What a live run is doing. The end of its transcript is read once, and then only what is new.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use anyhow::{Context, Result};

use super::arguments::one_line;
use super::event::{AgentEvent, CallEvent, EventFault, EventKind, ModelTotal, ResultEvent};
use super::open_calls::OpenCalls;
use super::progress::{LoopDetector, MadeCall};
use super::stream::{EventStream, Wanted};
use crate::model::activity::{Activity, Doing, ModelFailure, RecentCall, StreamCursor};
use crate::support::clock::{Millis, SECOND};
use crate::support::hash::hash;
use crate::support::noise;

/// The first read covers this many of the newest records, and more only while a loop reaches back.
const TAIL_RECORDS: [usize; 4] = [48, 192, 1536, 4096];
const RECENT_CALLS: usize = 8;
/// The same prompt again within this time goes on with a loop. A later one comes from a schedule.
const PROMPT_ECHO: Millis = 20 * SECOND;
const COMPARED_PROMPTS: usize = 4;

/// What a store knows about a live run besides its transcript.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LifeSigns {
    /// No process executes the run.
    pub is_stopped: bool,
    /// When the process that executes the run started. Calls from before then get no result.
    pub process_started_at: Option<Millis>,
    /// A sign of life that does not say whether the run only repeats itself.
    pub last_at: Option<Millis>,
    /// The run is this command, which has no model and can work for hours without a word.
    pub command: Option<Box<str>>,
    /// Calls that the transcript may not have yet, oldest first, and when the last of them moved.
    pub open_calls: Vec<(CallEvent, Millis)>,
    pub last_call_at: Option<Millis>,
    /// Oldest first.
    pub approvals: Vec<PendingApproval>,
    pub model_failure: Option<ModelFailure>,
}

/// A call that waits for a person. Without a tool and a command, it is the oldest open call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PendingApproval {
    pub tool: Option<Box<str>>,
    pub command: Option<Box<str>>,
    pub since: Option<Millis>,
    pub expires_at: Option<Millis>,
}

/// Follows the end of one transcript.
#[derive(Default)]
pub struct ActivityReader {
    cursor: Option<StreamCursor>,
    tracker: Tracker,
}

#[derive(Default)]
struct Tracker {
    /// Each open call has its number among the calls that were read.
    open: OpenCalls<(usize, MadeCall)>,
    loops: LoopDetector,
    calls_read: usize,
    recent_calls: VecDeque<RecentCall>,
    /// An event could not be read, and the later events do not yet show enough to ignore it.
    fault: Option<EventFault>,
    answered_calls: usize,
    /// A prompt has come after a pause, so no loop reaches further back.
    has_new_prompt: bool,
    /// Hashes of the last prompts that came without a pause, newest first.
    quick_prompts: VecDeque<u64>,
    /// The text of the latest reply, while that reply has no call.
    bare_reply: Option<String>,
    last_event_at: Option<Millis>,
    last_message_at: Option<Millis>,
    /// The fields of the activity that are simply the last of their kind.
    latest: Activity,
}

impl ActivityReader {
    /// Reads what is new.
    pub fn update(&mut self, events: &dyn EventStream) -> Result<()> {
        match self.cursor.take() {
            Some(cursor) if events.continues(&cursor)? => {
                self.read_from(events, cursor.position)?
            }
            _ => self.read_tail(events)?,
        }
        // The failure only explains a stall, so the run is still judged if it cannot be read.
        if let Ok(Some(failure)) = events.last_model_failure()
            && failure.at >= self.tracker.last_message_at
        {
            self.tracker.add(failure);
        }
        Ok(())
    }

    fn read_tail(&mut self, events: &dyn EventStream) -> Result<()> {
        let mut previous_start = None;
        for records in TAIL_RECORDS {
            let start = events.tail_start(records)?;
            if previous_start.replace(start) == Some(start) {
                continue;
            }
            self.tracker = Tracker::default();
            self.read_from(events, start)?;
            let tracker = &self.tracker;
            let found_loop_start = tracker.has_new_prompt || tracker.loops.found_loop_start;
            if start == 0 || found_loop_start || tracker.fault.is_some() {
                return Ok(());
            }
        }
        self.tracker.last_message_at.map(drop).context(
            "the end of its transcript holds no message that is within the limit of 16 MiB",
        )
    }

    fn read_from(&mut self, events: &dyn EventStream, start: u64) -> Result<()> {
        let position = events.read(start, Wanted::Everything, &mut |_, event| {
            self.tracker.add(event);
            ControlFlow::Continue(())
        })?;
        self.cursor = Some(events.cursor_at(position)?);
        Ok(())
    }

    /// `started_at` is when the run's present turn or generation began.
    pub fn activity(
        &self,
        started_at: Option<Millis>,
        signs: &LifeSigns,
    ) -> Result<Activity, EventFault> {
        let tracker = &self.tracker;
        tracker.fault.map_or(Ok(()), Err)?;
        let other_signs_at = signs.last_at.max(signs.last_call_at);
        let last_active_at = started_at.max(tracker.last_event_at).max(other_signs_at);
        if signs.command.is_some() {
            return Ok(Activity {
                command: signs.command.clone(),
                last_active_at,
                last_words: tracker.latest.last_words.clone(),
                ..Activity::default()
            });
        }
        let mut activity = Activity {
            last_active_at,
            repetition: tracker.loops.repetition(tracker.open_calls()),
            recent_calls: tracker.recent_calls.iter().cloned().collect(),
            ..tracker.latest.clone()
        };
        activity.last_progress_at = activity.last_progress_at.max(started_at);
        if activity.repetition.is_none() {
            activity.last_progress_at = activity.last_progress_at.max(other_signs_at);
        }
        activity.model_failure = signs.model_failure.clone().or(activity.model_failure);
        if !signs.is_stopped && last_active_at >= signs.process_started_at {
            // A call that a crash or an earlier turn left open is never closed.
            let earliest = started_at.max(signs.process_started_at).unwrap_or(0);
            tracker.set_doing(&mut activity, signs, earliest);
        }
        Ok(activity)
    }
}

impl Tracker {
    fn open_calls(&self) -> impl Iterator<Item = &MadeCall> {
        self.open.iter().map(|(_, call)| call)
    }

    fn add(&mut self, mut event: AgentEvent) {
        self.open.join_exit_code(&mut event);
        self.last_event_at = self.last_event_at.max(event.at);
        let at = self.last_event_at.unwrap_or(0);
        let is_progress = match event.kind {
            EventKind::Prompt(text) => self.begin_turn(&text, at),
            EventKind::Reply { id } => {
                if self.open.begin_reply(id).is_some() {
                    self.end_bare_reply();
                }
                self.latest.model_failure = None;
                false
            }
            EventKind::Text(text) => {
                self.latest.last_words = one_line(&text).or(self.latest.last_words.take());
                if self.open.iter().next().is_none() {
                    self.bare_reply = Some(text);
                }
                !self.loops.is_repeating()
            }
            EventKind::Output { text, .. } => {
                let last_line = text.lines().rev().find_map(one_line);
                self.latest.last_words = last_line.or(self.latest.last_words.take());
                true
            }
            EventKind::Call(call) => self.open_call(call, at),
            EventKind::CallResult(result) => self.answer_call(result, at),
            other => return self.add_bookkeeping(other),
        };
        self.last_message_at = self.last_event_at;
        if is_progress {
            self.latest.last_progress_at = self.last_event_at;
        }
    }

    fn add_bookkeeping(&mut self, event: EventKind) {
        let latest = &mut self.latest;
        match event {
            EventKind::Usage(usage) | EventKind::SumSoFar(ModelTotal { sum: usage, .. }) => {
                latest.model = usage.model.map(Into::into).or(latest.model.take());
                latest.context_window = usage.context_window.or(latest.context_window);
                if !usage.is_sum && usage.tokens.prompt() > 0 {
                    latest.context_tokens = Some(usage.tokens.prompt());
                }
            }
            EventKind::ModelChosen(model) => latest.model = Some(model.into()),
            EventKind::Context { model, context } => {
                latest.model = model.map(Into::into);
                latest.context_tokens = Some(context);
            }
            EventKind::ModelFailed(failure) => latest.model_failure = Some(failure),
            EventKind::Quotas(quotas) => latest.quotas = quotas,
            EventKind::Progress => latest.last_progress_at = self.last_event_at,
            EventKind::Unreadable(fault) => {
                *self = Self {
                    fault: Some(fault),
                    ..Self::default()
                };
            }
            _ => {}
        }
    }

    /// Returns whether the prompt is progress.
    fn begin_turn(&mut self, prompt: &str, at: Millis) -> bool {
        self.end_bare_reply();
        self.latest.model_failure = None;
        let is_soon = self.last_message_at >= Some(at - PROMPT_ECHO);
        if is_soon {
            let news = hash(noise::remove(prompt));
            if self.quick_prompts.contains(&news) {
                return !self.loops.is_repeating();
            }
            self.quick_prompts.push_front(news);
            self.quick_prompts.truncate(COMPARED_PROMPTS);
        } else {
            self.quick_prompts.clear();
        }
        self.has_new_prompt |= !is_soon;
        self.loops = LoopDetector::default();
        true
    }

    fn end_bare_reply(&mut self) {
        if let Some(text) = self.bare_reply.take() {
            let at = self.last_message_at.unwrap_or(0);
            let words = ResultEvent {
                text,
                ..ResultEvent::default()
            };
            self.loops.add(MadeCall::reply(at), words, at);
        }
    }

    /// Returns whether the call is progress.
    fn open_call(&mut self, event: CallEvent, at: Millis) -> bool {
        self.bare_reply = None;
        let call = MadeCall::new(&event, at);
        let stays_in_loop = self.loops.repetition([&call].into_iter()).is_some();
        let is_progress = !stays_in_loop && !self.loops.expects(&call);
        if self.recent_calls.len() == RECENT_CALLS {
            self.recent_calls.pop_front();
        }
        self.recent_calls.push_back(RecentCall {
            at,
            tool: call.tool.clone(),
            detail: call.detail.clone(),
            ended_at: None,
            is_error: false,
            exit_code: None,
        });
        self.open.open(event.id, (self.calls_read, call));
        self.calls_read += 1;
        is_progress
    }

    /// Returns whether the result is progress.
    fn answer_call(&mut self, result: ResultEvent, at: Millis) -> bool {
        let Some((number, call)) = self.open.close(&result) else {
            return true;
        };
        let calls_since = self.calls_read - number - 1;
        if let Some(recent) = self.recent_calls.iter_mut().nth_back(calls_since) {
            recent.ended_at = Some(at);
            recent.is_error = result.has_failed();
            recent.exit_code = result.exit_code;
        }
        let is_new = self.loops.add(call, result, at);
        // After a new call that follows another, no loop can reach back to the unreadable event.
        if is_new && self.answered_calls > 0 {
            self.fault = None;
        }
        self.answered_calls += 1;
        is_new
    }

    /// Nothing that began before `earliest` counts.
    fn set_doing(&self, activity: &mut Activity, signs: &LifeSigns, earliest: Millis) {
        let last_message_at = self.last_message_at.unwrap_or(0).max(earliest);
        // A store's own record of a call that is older than the last message only lacks its end.
        let calls_of_store = signs
            .open_calls
            .iter()
            .filter(|(_, at)| *at > last_message_at)
            .map(|(call, at)| MadeCall::new(call, *at));
        let open_call = self
            .open_calls()
            .cloned()
            .chain(calls_of_store)
            .find(|call| call.at >= earliest);
        let approval = signs
            .approvals
            .iter()
            .filter(|approval| approval.since.is_none_or(|since| since >= earliest))
            .find_map(|approval| approval.complete(open_call.as_ref()));
        activity.waits_for_children = open_call
            .as_ref()
            .is_some_and(|call| call.waits_for_children);
        let (doing, since) = match (approval, open_call) {
            (Some(approval), _) => approval,
            (None, Some(call)) => {
                let (name, detail) = (call.tool, call.detail);
                (Doing::Tool { name, detail }, call.at)
            }
            (None, None) => {
                let last_call_at = signs.last_call_at.unwrap_or(0);
                (Doing::Model, last_message_at.max(last_call_at))
            }
        };
        activity.doing = Some(doing);
        activity.since = Some(since);
    }
}

impl PendingApproval {
    /// Takes what the store does not know from the open call. A wait for children needs no approval.
    fn complete(&self, open_call: Option<&MadeCall>) -> Option<(Doing, Millis)> {
        let call = open_call.filter(|call| !call.waits_for_children);
        let command = self.command.clone().or_else(|| call?.detail.clone());
        let doing = Doing::Approval {
            tool: self.tool.clone().or_else(|| Some(call?.tool.clone()))?,
            command: command.unwrap_or_default(),
            expires_at: self.expires_at,
        };
        Some((doing, self.since.or(call.map(|call| call.at))?))
    }
}
