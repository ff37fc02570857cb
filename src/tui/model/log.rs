//! The state of the log view: one run's tool calls, one line for each.

use foldhash::HashSet;
use textwrap::{Options, WordSplitter};

use super::list::CursorList;
use super::prompt::FilterPrompt;
use crate::model::Id;
use crate::model::activity::{CallResult, LogPage, RunLog, ToolCall};
use crate::support::text;
use crate::tui::action::Motion;

pub struct LogView {
    pub source: usize,
    pub id: Id,
    pub log: RunLog,
    /// `None` until the first read has finished. It holds the cause if the last read failed.
    pub last_read: Option<Result<(), String>>,
    pub is_reading: bool,
    /// The cursor moves to each new call.
    pub is_following: bool,
    pub search: FilterPrompt,
    pub list: CursorList<CallLine>,
    /// The numbers of the calls whose arguments and result are shown.
    unfolded: HashSet<u64>,
    /// The width that unfolded text is wrapped to.
    width: usize,
}

pub struct CallLine {
    /// The number of the call that the line belongs to.
    pub call: u64,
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
    pub fn new(source: usize, id: Id) -> Self {
        Self {
            source,
            id,
            log: RunLog::default(),
            last_read: None,
            is_reading: false,
            is_following: true,
            search: FilterPrompt::default(),
            list: CursorList::default(),
            unfolded: HashSet::default(),
            width: 0,
        }
    }

    pub fn call(&self, number: u64) -> Option<&ToolCall> {
        let index = self
            .log
            .calls
            .binary_search_by_key(&number, |call| call.number)
            .ok()?;
        Some(&self.log.calls[index])
    }

    pub fn selected_call(&self) -> Option<&ToolCall> {
        self.call(self.list.selected()?.call)
    }

    /// How many calls match the search.
    pub fn shown_calls(&self) -> usize {
        self.list
            .lines
            .iter()
            .filter(|line| matches!(line.kind, CallLineKind::Summary { .. }))
            .count()
    }

    pub fn accept(&mut self, page: LogPage) {
        let has_changed = !self.log.calls.ends_with(&page.calls);
        self.log.update(page);
        self.last_read = Some(Ok(()));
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
        let wanted = self.search.input.value().to_lowercase();
        let mut lines = Vec::new();
        for call in self.log.calls.iter().filter(|call| mentions(call, &wanted)) {
            let is_unfolded = self.unfolded.contains(&call.number);
            lines.push(CallLine {
                call: call.number,
                kind: CallLineKind::Summary { is_unfolded },
            });
            if is_unfolded {
                lines.extend(self.wrap(call, "arguments", &call.arguments));
                if let Some(result) = result_of(call) {
                    lines.extend(self.wrap(call, "result", result));
                }
            }
        }
        let selected = self.list.selected().map(|line| line.call);
        let first_line_of =
            |lines: &[CallLine]| lines.iter().position(|line| Some(line.call) == selected);
        let offset = first_line_of(&self.list.lines).map_or(0, |first| self.list.cursor - first);
        let cursor = match first_line_of(&lines) {
            Some(first) if !self.is_following => first + offset,
            _ => usize::MAX,
        };
        self.list.cursor = cursor.min(lines.len().saturating_sub(1));
        self.list.lines = lines;
    }

    fn wrap(&self, call: &ToolCall, mut label: &'static str, whole: &str) -> Vec<CallLine> {
        let options = Options::new(self.width.max(1)).word_splitter(WordSplitter::NoHyphenation);
        let safe = text::lines(whole.trim_end());
        let line = |text: std::borrow::Cow<str>| CallLine {
            call: call.number,
            kind: CallLineKind::Text {
                label: std::mem::take(&mut label),
                text: text.into_owned(),
            },
        };
        textwrap::wrap(&safe, options)
            .into_iter()
            .map(line)
            .collect()
    }
}

pub fn result_of(call: &ToolCall) -> Option<&str> {
    match &call.result {
        CallResult::Answered { text, .. } => Some(text),
        CallResult::Open | CallResult::Interrupted => None,
    }
}

fn mentions(call: &ToolCall, wanted: &str) -> bool {
    let texts = [
        &call.tool,
        &call.arguments,
        result_of(call).unwrap_or_default(),
    ];
    wanted.is_empty()
        || texts
            .iter()
            .any(|text| text.to_lowercase().contains(wanted))
}
