//! The table that `list` prints: runs under the sessions and groups that they belong to.

use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::state_words::StateWord;
use super::{activity, cells};
use crate::model::groups::RunGroup;
use crate::model::totals::{UsageTotal, UsageTotals};
use crate::model::{Execution, Report};
use crate::support::text::{clip, line, span};

const MAX_INDENT: usize = 8;
const NAME_COLUMNS: usize = 40;
const DOING_COLUMNS: usize = 24;
const ERROR_COLUMNS: usize = 100;

enum TableLine {
    Heading(String),
    Cells(Vec<String>),
}

struct RunTable<'a> {
    report: &'a Report,
    is_shown: &'a [bool],
    totals: Option<&'a UsageTotals>,
    groups: Vec<RunGroup>,
    /// The position in `groups` of each row that is in one.
    group_of: HashMap<usize, usize>,
    lines: Vec<TableLine>,
}

/// The lines are safe for a terminal. With `totals`, they have the columns for usage.
pub fn lines(report: &Report, is_shown: &[bool], totals: Option<&UsageTotals>) -> Vec<String> {
    let groups = report.groups();
    let mut group_of = HashMap::default();
    for (position, group) in groups.iter().enumerate() {
        group_of.extend(group.members.iter().map(|&member| (member, position)));
    }
    let mut table = RunTable {
        report,
        is_shown,
        totals,
        groups,
        group_of,
        lines: Vec::new(),
    };
    table.add_titles();
    for roots in sessions(report) {
        table.add_session(roots);
    }
    if let Some(totals) = totals {
        let total = format!("total{}", usage_words(totals.source));
        table.lines.push(TableLine::Heading(total));
    }
    align(table.lines)
}

/// The runs of each top-level session. A session with unsettled runs comes last, because the end
/// of the output is what stays on the screen.
fn sessions(report: &Report) -> Vec<Vec<usize>> {
    let mut by_key = HashMap::<&str, Vec<usize>>::default();
    for (index, row) in report.runs().iter().enumerate() {
        if row.parent.is_none() {
            by_key.entry(&row.run.requester).or_default().push(index);
        }
    }
    let mut sessions: Vec<Vec<usize>> = by_key.into_values().collect();
    sessions.sort_by_cached_key(|roots| {
        let rank = |&root: &usize| {
            (
                !report.rows[root].settled,
                report.run(root).created_at,
                root,
            )
        };
        roots.iter().map(rank).max()
    });
    sessions
}

impl RunTable<'_> {
    fn add_titles(&mut self) {
        let mut titles = vec!["ID", "RUN", "EXECUTION", "TIME", "DOING", "LAST"];
        if self.totals.is_some() {
            titles.extend(["CALLS", "TOKENS", "COST"]);
        }
        titles.extend(["COMPLETION", "INBOX", "PENDING", "VERDICT", "FINDING"]);
        let titles = titles.into_iter().map(String::from).collect();
        self.lines.push(TableLine::Cells(titles));
    }

    fn add_session(&mut self, roots: Vec<usize>) {
        let report = self.report;
        let key = &report.run(roots[0]).requester;
        // The key of an engine's outside parent already has this word.
        let word = if key.starts_with("session:") {
            ""
        } else {
            "session "
        };
        let heading = format!("{word}{}{}", clip(key, 100), self.usage_of(&roots));
        let mut heading = Some(TableLine::Heading(heading));
        let mut announced = vec![false; self.groups.len()];
        let mut stack = self.in_reverse_order(roots);
        while let Some(index) = stack.pop() {
            stack.extend(self.in_reverse_order(report.children(index).collect()));
            if !self.is_shown[index] {
                continue;
            }
            self.lines.extend(heading.take());
            if let Some(&group) = self.group_of.get(&index)
                && !std::mem::replace(&mut announced[group], true)
            {
                self.add_group_heading(group, index);
            }
            self.lines.push(TableLine::Cells(self.cells(index)));
        }
    }

    /// Siblings are listed with the settled ones first, then by age. The groups follow them.
    fn in_reverse_order(&self, mut siblings: Vec<usize>) -> Vec<usize> {
        siblings.sort_by_key(|&index| {
            let row = &self.report.rows[index];
            (self.group_of.get(&index), !row.settled, row.run.created_at)
        });
        siblings.reverse();
        siblings
    }

    fn add_group_heading(&mut self, group: usize, first_member: usize) {
        let group = &self.groups[group];
        let counts = activity::group_progress(group.progress).into_iter();
        let counts: Vec<String> = counts.map(|(count, _)| count).collect();
        self.lines.push(TableLine::Heading(format!(
            "  {}group {}: {}{}",
            indent(self.report.rows[first_member].depth),
            clip(&group.id, NAME_COLUMNS),
            counts.join(", "),
            self.usage_of(&group.members),
        )));
    }

    fn usage_of(&self, siblings: &[usize]) -> String {
        let total = self.totals.map(|totals| totals.siblings(siblings));
        total.map(usage_words).unwrap_or_default()
    }

    fn cells(&self, index: usize) -> Vec<String> {
        let report = self.report;
        let row = &report.rows[index];
        let run = &*row.run;
        let now = row.cut_off_at.unwrap_or(report.at);
        let is_running = matches!(run.execution, Execution::Running { .. });
        let doing = match activity::doing(report, index) {
            Some((doing, _)) => Some(clip(&doing, DOING_COLUMNS).into()),
            None if is_running && report.why_activity_is_unknown(index).is_some() => {
                Some("unknown".into())
            }
            None => None,
        };
        let idle = activity::last_active_at(report, index).map(|at| span(report.at - at));
        let mut cells = vec![
            Some(run.id.chars().take(8).collect()),
            Some(indent(row.depth) + &clip(run.name(), NAME_COLUMNS)),
            Some(cells::execution(run).text),
            run.duration(now).map(span),
            doing,
            idle,
        ];
        if let Some(totals) = self.totals {
            let total = totals.run(index);
            cells.extend([
                total.usage.tool_calls.map(|calls| calls.to_string()),
                total.usage.tokens().map(activity::tokens),
                activity::cost(total),
            ]);
        }
        cells.extend([
            Some(cells::completion(run).text),
            Some(cells::inbox(report, index, report.at).text),
            Some(row.pending_descendants.to_string()),
            Some(verdict_word(report, index).into()),
            Some(problem(report, index)),
        ]);
        let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
        cells.into_iter().map(or_dash).collect()
    }
}

/// The verdict as the JSON has it, except that a run which failed or was cut off is not called ok.
pub fn verdict_word(report: &Report, index: usize) -> &'static str {
    match cells::verdict(report, index, report.at).word {
        word @ (StateWord::Failed | StateWord::CutOff) => word.text(),
        _ => report.rows[index].verdict.word(),
    }
}

/// The code of the run's finding, and its error if it failed.
fn problem(report: &Report, index: usize) -> String {
    let code = report.rows[index].code.map(|code| code.name().into());
    let error = report.run(index).error();
    let error = error.map(|error| clip(error, ERROR_COLUMNS));
    let parts: Vec<_> = code.into_iter().chain(error).collect();
    parts.join("; ")
}

fn indent(depth: u32) -> String {
    "  ".repeat(MAX_INDENT.min(depth as usize))
}

fn usage_words(total: UsageTotal) -> String {
    let Some(tokens) = total.usage.tokens() else {
        return "  (usage unknown)".into();
    };
    let cost = activity::cost(total).unwrap_or_else(|| "cost unknown".into());
    format!("  ({} tokens, {cost})", activity::tokens(tokens))
}

/// The columns line up across the headings, which a tab writer would not do.
fn align(mut lines: Vec<TableLine>) -> Vec<String> {
    let mut widths = Vec::new();
    for table_line in &mut lines {
        if let TableLine::Cells(cells) = table_line {
            widths.resize(cells.len(), 0);
            for (cell, width) in cells.iter_mut().zip(&mut widths) {
                *cell = line(cell).into();
                *width = cell.width().max(*width);
            }
        }
    }
    let text = |table_line| match table_line {
        TableLine::Heading(heading) => line(&heading).into(),
        TableLine::Cells(cells) => {
            let pad = |(cell, width): (&String, &usize)| {
                format!("{cell}{}", " ".repeat(width + 2 - cell.width()))
            };
            let padded: String = cells.iter().zip(&widths).map(pad).collect();
            padded.trim_end().to_owned()
        }
    };
    lines.into_iter().map(text).collect()
}
