//! Where the time of some runs went, and which of it decided when they ended.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::activity::{CallResult, Doing, LogPage, Usage};
use super::{Id, Report};
use crate::support::clock::Millis;

/// A shorter pause between two spans is the runtime's own work, and not a wait.
const MIN_WAIT: Millis = 100;
/// A parent that goes on sooner after its child's end has had an ordinary delivery.
const MIN_LATE_WAIT: Millis = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SpanKind {
    Model,
    Tool,
    Queued,
    /// The run waits for its children, or for a person.
    Waiting,
}

/// The span's name and its detail are agents' text, and not yet safe for a terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeSpan {
    pub kind: SpanKind,
    /// The tool or the model, or else the word for its kind.
    pub name: Box<str>,
    pub detail: Option<Box<str>>,
    pub start: Millis,
    pub end: Millis,
    pub has_failed: bool,
    /// What a model call used.
    pub usage: Usage,
    /// If the span had been shorter, the whole would have ended sooner.
    pub critical: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TracedRun {
    pub id: Id,
    /// The run's row in the report that the trace was made from.
    pub index: usize,
    /// The position of its parent in the trace.
    pub parent: Option<usize>,
    pub depth: usize,
    pub start: Millis,
    pub end: Millis,
    /// The spans are sorted by their start.
    pub spans: Vec<TimeSpan>,
    /// Why the run's spans are incomplete.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// What is still going ends at this time.
    pub at: Millis,
    /// Depth first, so each parent comes before its children.
    pub runs: Vec<TracedRun>,
    /// The time on the critical path for each kind and tool, the longest first.
    pub critical_path: Vec<PathPart>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PathPart {
    pub kind: SpanKind,
    /// The tool, or else the word for the kind.
    pub name: Box<str>,
    #[serde(rename = "ms")]
    pub time: Millis,
}

impl TimeSpan {
    fn new(kind: SpanKind, start: Millis, end: Millis) -> Self {
        Self {
            kind,
            name: <&str>::from(kind).into(),
            detail: None,
            start,
            end: end.max(start),
            has_failed: false,
            usage: Usage::default(),
            critical: false,
        }
    }
}

impl Trace {
    /// Traces these rows and all under them. `log_of` gives a row's whole log.
    pub fn new(
        report: &Report,
        roots: &[usize],
        at: Millis,
        mut log_of: impl FnMut(usize) -> Result<LogPage, String>,
    ) -> Self {
        let mut runs = Vec::<TracedRun>::new();
        let mut unvisited: Vec<_> = roots.iter().rev().map(|&row| (row, None)).collect();
        while let Some((index, parent)) = unvisited.pop() {
            let children = report.children(index).rev();
            unvisited.extend(children.map(|child| (child, Some(runs.len()))));
            runs.push(TracedRun {
                parent,
                depth: parent.map_or(0, |parent: usize| runs[parent].depth + 1),
                ..trace_run(report, index, at, log_of(index))
            });
        }
        let mut children = BTreeMap::<Option<usize>, Vec<usize>>::new();
        for (position, run) in runs.iter().enumerate() {
            children.entry(run.parent).or_default().push(position);
        }
        let mut trace = Self {
            at,
            runs,
            critical_path: Vec::new(),
        };
        trace.add_waits(&children);
        trace.mark_critical_path(&children);
        trace
    }

    pub fn start(&self) -> Millis {
        self.runs.iter().map(|run| run.start).min().unwrap_or(0)
    }

    pub fn end(&self) -> Millis {
        self.runs.iter().map(|run| run.end).max().unwrap_or(0)
    }

    /// A parent that does nothing while one of its children is open waits for that child.
    fn add_waits(&mut self, children: &BTreeMap<Option<usize>, Vec<usize>>) {
        for (parent, children) in children {
            let Some(parent) = *parent else {
                continue;
            };
            // A child's time counts from its creation, so these come in the order of their starts.
            let open: Vec<_> = children
                .iter()
                .map(|&child| (self.runs[child].start, self.runs[child].end))
                .collect();
            let mut open = open.into_iter().peekable();
            let run = &mut self.runs[parent];
            let mut busy_until = run.start;
            let mut children_until = Millis::MIN;
            let mut waits = Vec::new();
            let times = run.spans.iter().map(|span| (span.start, span.end));
            for (start, end) in times.chain([(run.end, run.end)]) {
                while let Some((_, child_end)) = open.next_if(|&(opened, _)| opened < start) {
                    children_until = children_until.max(child_end);
                }
                if start - busy_until >= MIN_WAIT && children_until > busy_until {
                    waits.push(TimeSpan::new(SpanKind::Waiting, busy_until, start));
                }
                busy_until = busy_until.max(end);
            }
            run.spans.extend(waits);
            run.spans.sort_by_key(|span| span.start);
        }
    }

    /// Walks back from the end. At each moment, the work that ended last is what held things up.
    fn mark_critical_path(&mut self, children: &BTreeMap<Option<usize>, Vec<usize>>) {
        let mut tree_ends: Vec<Millis> = self.runs.iter().map(|run| run.end).collect();
        for (position, run) in self.runs.iter().enumerate().rev() {
            if let Some(parent) = run.parent {
                tree_ends[parent] = tree_ends[parent].max(tree_ends[position]);
            }
        }
        let mut late_waits = Vec::new();
        let mut unwalked = vec![(None, self.end())];
        while let Some((run, mut now)) = unwalked.pop() {
            let own_spans = run.map_or(&[][..], |run: usize| &self.runs[run].spans);
            let mut pieces: Vec<(Millis, Piece)> = own_spans
                .iter()
                .enumerate()
                .filter(|(_, span)| span.kind != SpanKind::Waiting)
                .map(|(position, span)| (span.end, Piece::Own(position)))
                .collect();
            let below = children.get(&run).into_iter().flatten();
            pieces.extend(below.map(|&child| (tree_ends[child], Piece::Child(Reverse(child)))));
            pieces.sort_by_key(|&piece| Reverse(piece));
            let mut is_after_child = false;
            for (end, piece) in pieces {
                let (start, covered_until) = match (piece, run) {
                    (Piece::Child(Reverse(child)), _)
                        if end <= now && self.runs[child].start < now =>
                    {
                        unwalked.push((Some(child), end));
                        (self.runs[child].start, end)
                    }
                    (Piece::Own(position), Some(run)) => {
                        // Only the call that spawned a child may reach past that child's start.
                        let span = &mut self.runs[run].spans[position];
                        if span.start > now || (end > now && !is_after_child) {
                            continue;
                        }
                        span.critical = true;
                        let (kind, name, start) = (span.kind, span.name.clone(), span.start);
                        self.count(kind, &name, end.min(now) - start);
                        (start, end.min(now))
                    }
                    _ => continue,
                };
                late_waits.extend(run.zip(self.count_wait(run, covered_until, now)));
                is_after_child = matches!(piece, Piece::Child(_));
                now = start;
            }
        }
        for (run, wait) in late_waits {
            let spans = &mut self.runs[run].spans;
            spans.insert(spans.partition_point(|span| span.start <= wait.start), wait);
        }
        self.critical_path.sort_by_key(|part| Reverse(part.time));
    }

    /// Counts a time that no work explains, such as the delivery of a result, if the run waited then.
    /// If only the end of a wait is such a time, that end is cut off and returned as a span of its own.
    fn count_wait(&mut self, run: Option<usize>, from: Millis, until: Millis) -> Option<TimeSpan> {
        let spans = &mut self.runs[run.filter(|_| until - from >= MIN_WAIT)?].spans;
        let started = spans.partition_point(|span| span.start < until);
        let wait = spans[..started].last_mut()?;
        if wait.kind != SpanKind::Waiting || wait.end <= from {
            return None;
        }
        let time = wait.end.min(until) - wait.start.max(from);
        wait.critical |= wait.start >= from;
        let mut late_part = None;
        if !wait.critical && wait.end <= until && time >= MIN_LATE_WAIT {
            late_part = Some(TimeSpan {
                critical: true,
                ..TimeSpan::new(SpanKind::Waiting, from, wait.end)
            });
            wait.end = from;
        }
        self.count(SpanKind::Waiting, "", time);
        late_part
    }

    fn count(&mut self, kind: SpanKind, tool: &str, time: Millis) {
        let name = match kind {
            SpanKind::Tool => tool,
            _ => kind.into(),
        };
        let mut parts = self.critical_path.iter_mut();
        match parts.find(|part| part.kind == kind && *part.name == *name) {
            Some(part) => part.time += time,
            None => {
                let name = name.into();
                self.critical_path.push(PathPart { kind, name, time });
            }
        }
    }
}

/// Of two pieces that end together, a run's own later span is looked at first, and then the older child.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Child(Reverse<usize>),
    Own(usize),
}

fn trace_run(
    report: &Report,
    index: usize,
    now: Millis,
    log: Result<LogPage, String>,
) -> TracedRun {
    let run = report.run(index);
    let stopped_at = report.rows[index].cut_off_at.or(run.ended_at());
    let is_going = run.is_unended() && (run.started_at().is_none() || run.is_live());
    let end = match stopped_at {
        Some(at) => at,
        None if is_going && !run.is_idle() => now,
        None => run.last_moment(),
    };
    let created_at = run.first_created_at();
    let mut spans = Vec::new();
    let notes = match log {
        Ok(log) => {
            spans = spans_of_log(&log, end);
            if let Some(started_at) = run.first_started_at().filter(|_| log.is_command) {
                spans.push(TimeSpan {
                    name: "command".into(),
                    has_failed: run.has_failed(),
                    ..TimeSpan::new(SpanKind::Tool, started_at, end)
                });
            }
            log.notes
        }
        Err(why) => vec![why],
    };
    let doing = report
        .activity(index)
        .and_then(|activity| activity.doing.as_ref());
    if let Some(Doing::Approval { tool, .. }) = doing
        && let Some(open) = spans
            .iter_mut()
            .find(|span| span.end == end && span.name == *tool)
    {
        (open.kind, open.name) = (SpanKind::Waiting, "approval".into());
    }
    let queued_until = run.first_started_at().unwrap_or(end);
    if !run.is_session() && queued_until - created_at >= MIN_WAIT {
        spans.push(TimeSpan::new(SpanKind::Queued, created_at, queued_until));
    }
    spans.sort_by_key(|span| span.start);
    TracedRun {
        id: run.id.clone(),
        index,
        parent: None,
        depth: 0,
        start: spans
            .first()
            .map_or(created_at, |first| first.start.min(created_at)),
        end: spans.iter().map(|span| span.end).fold(end, Millis::max),
        spans,
        notes,
    }
}

/// What is still open ends with the run, at `end`.
fn spans_of_log(log: &LogPage, end: Millis) -> Vec<TimeSpan> {
    let mut spans: Vec<TimeSpan> = log
        .model_calls
        .iter()
        .map(|call| {
            let span = TimeSpan::new(SpanKind::Model, call.start, call.end.unwrap_or(end));
            TimeSpan {
                name: call.model.clone().unwrap_or(span.name.clone()),
                has_failed: call.error.is_some(),
                detail: call.error.clone(),
                usage: call.usage,
                ..span
            }
        })
        .collect();
    let model_starts: Vec<Millis> = spans.iter().map(|span| span.start).collect();
    for call in log.calls.iter().filter(|call| !call.is_printed_output()) {
        let Some(start) = call.at else {
            continue;
        };
        let (answered_at, has_failed) = match call.result {
            CallResult::Answered { at, is_error, .. } => (at.or(call.at), is_error),
            CallResult::Open => (None, false),
            CallResult::Interrupted => (None, true),
        };
        let next_model_call = model_starts.get(model_starts.partition_point(|&at| at <= start));
        let until = answered_at.or(next_model_call.copied()).unwrap_or(end);
        let kind = if call.waits_for_children {
            SpanKind::Waiting
        } else {
            SpanKind::Tool
        };
        spans.push(TimeSpan {
            name: call.tool.as_str().into(),
            detail: call.detail.clone(),
            has_failed,
            ..TimeSpan::new(kind, start, until)
        });
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::activity::{ModelCall, ToolCall};
    use crate::model::{Ending, Execution, Outcome, Run};
    use crate::support::clock::SECOND;
    use crate::testing::*;

    fn at(seconds: Millis) -> Millis {
        NOW + (seconds - 1000) * SECOND
    }

    fn ran(run: Run, created: Millis, started: Millis, ended: Millis) -> Run {
        Run {
            created_at: at(created),
            execution: Execution::Ended(Ending {
                started_at: Some(at(started)),
                ended_at: at(ended),
                outcome: Outcome::Ok,
            }),
            ..run
        }
    }

    /// Each step has a tool or `model`, its start and its end.
    fn log(steps: &[(&str, Millis, Millis)]) -> LogPage {
        let mut log = LogPage::default();
        for &(name, start, end) in steps {
            if name == "model" {
                log.model_calls.push(ModelCall {
                    start: at(start),
                    end: Some(at(end)),
                    ..ModelCall::default()
                });
                continue;
            }
            log.calls.push(ToolCall {
                at: Some(at(start)),
                tool: name.into(),
                result: CallResult::Answered {
                    at: Some(at(end)),
                    text: String::new(),
                    is_error: false,
                    exit_code: None,
                },
                ..ToolCall::default()
            });
        }
        log
    }

    #[test]
    fn the_critical_path_goes_through_the_child_that_ended_last_and_sums_to_the_whole() {
        let runs = [
            ran(announce("lead"), 0, 0, 80),
            ran(announce("quick").under("lead"), 3, 3, 20),
            ran(announce("slow").under("lead"), 3, 23, 72),
        ];
        let logs = [
            log(&[
                ("model", 0, 2),
                ("spawn", 2, 4),
                ("model", 4, 5),
                ("model", 75, 80),
            ]),
            log(&[("exec", 3, 20)]),
            log(&[
                ("model", 23, 24),
                ("read", 24, 25),
                ("exec", 24, 70),
                ("model", 70, 72),
            ]),
        ];
        let trace = Trace::new(&report(up(), runs), &[0], NOW, |row| Ok(logs[row].clone()));
        let marks = |run: usize| -> String {
            let spans = trace.runs[run].spans.iter();
            let mark = |span: &TimeSpan| if span.critical { "*" } else { "" };
            Vec::from_iter(spans.map(|span| format!("{}{}", span.name, mark(span)))).join(" ")
        };
        assert_eq!(marks(0), "model* spawn* model waiting model*");
        assert_eq!(marks(1), "exec");
        assert_eq!(marks(2), "queued* model* read exec* model*");
        let parts = trace.critical_path.iter();
        let parts: Vec<_> = parts
            .map(|part| (&*part.name, part.time / SECOND))
            .collect();
        let expected = [
            ("exec", 46),
            ("queued", 20),
            ("model", 10),
            ("waiting", 3),
            ("spawn", 1),
        ];
        assert_eq!(parts, expected);
        assert_eq!(trace.end() - trace.start(), 80 * SECOND);
    }

    #[test]
    fn a_run_whose_log_cannot_be_read_has_no_made_up_span() {
        let report = report(up(), [ran(announce("a"), 0, 0, 9)]);
        let trace = Trace::new(&report, &[0], NOW, |_| Err("damaged".into()));
        assert_eq!(
            (trace.runs[0].spans.len(), trace.runs[0].notes.len()),
            (0, 1)
        );
    }
}
