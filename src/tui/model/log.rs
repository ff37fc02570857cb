//! The state of the log view: the calls of one run, or the feed of several runs' calls.

use foldhash::HashSet;
use textwrap::{Options, WordSplitter};

use super::list::CursorList;
use super::prompt::FilterPrompt;
use crate::model::Id;
use crate::model::activity::{LogEntry, LogPage, RunLog, ToolCall};
use crate::support::clock::Millis;
use crate::support::text;
use crate::tui::action::Motion;

/// A feed keeps this many calls of each run.
const FEED_CALLS_OF_A_RUN: usize = 200;

pub struct LogView {
    /// A run keeps its position here while the view is open.
    pub runs: Vec<FollowedRun>,
    /// `None` for the log of one run.
    pub feed: Option<Feed>,
    /// The cursor moves to each new call.
    pub is_following: bool,
    pub search: FilterPrompt,
    pub list: CursorList<CallLine>,
    /// The calls whose arguments and result are shown.
    unfolded: HashSet<CallKey>,
    /// The width that unfolded text is wrapped to.
    width: usize,
}

pub struct Feed {
    pub name: String,
    /// The source and the node whose runs are merged. Without it, they are all runs in the list.
    pub group: Option<(usize, Id)>,
}

pub struct FollowedRun {
    pub source: usize,
    pub id: Id,
    pub name: String,
    pub log: RunLog,
    /// `None` until the first read has finished, and the cause if the last read failed.
    pub last_read: Option<Result<(), String>>,
    pub is_reading: bool,
    /// The run's last activity when its log was last read.
    pub read_up_to: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey {
    /// The position in [`LogView::runs`].
    pub run: usize,
    entry: EntryKey,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum EntryKey {
    Tool { number: u64 },
    Model { start: Millis },
}

pub struct CallLine {
    pub call: CallKey,
    pub kind: CallLineKind,
}

pub enum CallLineKind {
    Summary {
        is_unfolded: bool,
    },
    /// One wrapped line of the arguments or the result. Only the first line of each has a label.
    Text {
        label: &'static str,
        text: String,
    },
}

impl LogView {
    pub fn new(feed: Option<Feed>) -> Self {
        Self {
            runs: Vec::new(),
            feed,
            is_following: true,
            search: FilterPrompt::default(),
            list: CursorList::default(),
            unfolded: HashSet::default(),
            width: 0,
        }
    }

    pub fn position_of(&self, source: usize, id: &Id) -> Option<usize> {
        self.runs
            .iter()
            .position(|run| run.source == source && run.id == *id)
    }

    /// Returns the run's position.
    pub fn follow(&mut self, source: usize, id: Id, name: String) -> usize {
        self.position_of(source, &id).unwrap_or_else(|| {
            self.runs.push(FollowedRun {
                source,
                id,
                name,
                log: RunLog::default(),
                last_read: None,
                is_reading: false,
                read_up_to: None,
            });
            self.runs.len() - 1
        })
    }

    /// A run that comes back into the feed is read again from its start.
    pub fn forget_calls_except(&mut self, positions: &[usize]) {
        let mut has_changed = false;
        for (position, run) in self.runs.iter_mut().enumerate() {
            if !positions.contains(&position) && !run.is_reading && !run.log.calls.is_empty() {
                run.log = RunLog::default();
                run.read_up_to = None;
                has_changed = true;
            }
        }
        if has_changed {
            self.rebuild_lines();
        }
    }

    pub fn entry(&self, key: CallKey) -> Option<LogEntry<'_>> {
        let log = &self.runs[key.run].log;
        Some(match key.entry {
            EntryKey::Tool { number } => {
                let index = log.calls.binary_search_by_key(&number, |call| call.number);
                LogEntry::Tool(&log.calls[index.ok()?])
            }
            EntryKey::Model { start } => {
                LogEntry::Model(log.model_calls.iter().rfind(|call| call.start == start)?)
            }
        })
    }

    pub fn call(&self, key: CallKey) -> Option<&ToolCall> {
        match self.entry(key)? {
            LogEntry::Tool(call) => Some(call),
            LogEntry::Model(_) => None,
        }
    }

    pub fn selected_call(&self) -> Option<&ToolCall> {
        self.call(self.list.selected()?.call)
    }

    pub fn all_calls(&self) -> usize {
        self.runs
            .iter()
            .map(|run| run.log.calls.len() + run.log.model_calls.len())
            .sum()
    }

    /// How many calls match the search.
    pub fn shown_calls(&self) -> usize {
        self.list
            .lines
            .iter()
            .filter(|line| matches!(line.kind, CallLineKind::Summary { .. }))
            .count()
    }

    pub fn accept(&mut self, position: usize, page: LogPage) {
        let run = &mut self.runs[position];
        let has_changed = !run.log.calls.ends_with(&page.calls)
            || !run.log.model_calls.ends_with(&page.model_calls);
        run.log.update(page);
        run.last_read = Some(Ok(()));
        if self.feed.is_some() {
            let excess = run.log.calls.len().saturating_sub(FEED_CALLS_OF_A_RUN);
            run.log.calls.drain(..excess);
            // Model calls would be every second line, and say little about many runs.
            run.log.model_calls.clear();
        }
        if has_changed {
            self.rebuild_lines();
        }
    }

    pub fn set_width(&mut self, width: usize) {
        if width != self.width {
            self.width = width;
            self.rebuild_lines();
        }
    }

    /// Moving to the last line starts to follow, and moving away from it stops.
    pub fn step(&mut self, motion: Motion, page: usize) {
        self.list.step(motion, page);
        self.is_following = self.list.cursor + 1 >= self.list.lines.len();
    }

    pub fn toggle_following(&mut self) {
        self.is_following = !self.is_following;
        self.rebuild_lines();
    }

    pub fn is_selected_unfolded(&self) -> bool {
        self.list
            .selected()
            .is_some_and(|line| self.unfolded.contains(&line.call))
    }

    /// Unfolding a call stops following, so that the call stays in place while it is read.
    pub fn unfold_selected(&mut self, unfold: bool, page: usize) {
        let Some(call) = self.list.selected().map(|line| line.call) else {
            return;
        };
        if unfold {
            self.unfolded.insert(call);
            self.is_following = false;
        } else {
            self.unfolded.remove(&call);
        }
        self.list.select(|line| line.call == call);
        self.rebuild_lines();
        let height = self
            .list
            .lines
            .iter()
            .filter(|line| line.call == call)
            .count();
        self.list.reveal_from_cursor(height, page);
    }

    pub fn rebuild_lines(&mut self) {
        let mut lines = Vec::new();
        for (key, entry) in self.matching_calls() {
            let is_unfolded = self.unfolded.contains(&key);
            lines.push(CallLine {
                call: key,
                kind: CallLineKind::Summary { is_unfolded },
            });
            if let (true, LogEntry::Tool(call)) = (is_unfolded, entry) {
                self.add_text(&mut lines, key, "arguments", &call.arguments);
                if let Some(result) = call.result_text() {
                    self.add_text(&mut lines, key, "result", result);
                }
            }
        }
        let selected = self.list.selected().map(|line| line.call);
        let offset =
            first_line_of(&self.list.lines, selected).map_or(0, |first| self.list.cursor - first);
        let cursor = match first_line_of(&lines, selected) {
            Some(first) if !self.is_following => first + offset,
            _ => usize::MAX,
        };
        self.list.cursor = cursor.min(lines.len().saturating_sub(1));
        self.list.lines = lines;
    }

    /// Oldest first.
    fn matching_calls(&self) -> Vec<(CallKey, LogEntry<'_>)> {
        let wanted = self.search.input.value().to_lowercase();
        let mut calls = Vec::new();
        for (position, run) in self.runs.iter().enumerate() {
            let is_named = self.feed.is_some() && run.name.to_lowercase().contains(&wanted);
            for entry in LogEntry::merge(&run.log.model_calls, &run.log.calls) {
                let (key, is_match) = match entry {
                    LogEntry::Tool(call) => (
                        EntryKey::Tool {
                            number: call.number,
                        },
                        mentions(call, &wanted),
                    ),
                    LogEntry::Model(call) => (
                        EntryKey::Model { start: call.start },
                        "model".contains(&wanted),
                    ),
                };
                let key = CallKey {
                    run: position,
                    entry: key,
                };
                calls.extend((is_named || is_match).then_some((key, entry)));
            }
        }
        if self.feed.is_some() {
            calls.sort_by_key(|(_, entry)| entry.at());
        }
        calls
    }

    fn add_text(&self, lines: &mut Vec<CallLine>, call: CallKey, label: &'static str, whole: &str) {
        let options = Options::new(self.width.max(1)).word_splitter(WordSplitter::NoHyphenation);
        let safe = text::lines(whole.trim_end());
        for (number, text) in textwrap::wrap(&safe, options).into_iter().enumerate() {
            let kind = CallLineKind::Text {
                label: if number == 0 { label } else { "" },
                text: text.into_owned(),
            };
            lines.push(CallLine { call, kind });
        }
    }
}

fn first_line_of(lines: &[CallLine], call: Option<CallKey>) -> Option<usize> {
    lines.iter().position(|line| Some(line.call) == call)
}

fn mentions(call: &ToolCall, wanted: &str) -> bool {
    let texts = [
        &call.tool,
        &call.arguments,
        call.result_text().unwrap_or_default(),
    ];
    wanted.is_empty()
        || texts
            .iter()
            .any(|text| text.to_lowercase().contains(wanted))
}
