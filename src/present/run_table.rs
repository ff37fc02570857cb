//! The table that `list` prints: runs under the sessions and groups that they belong to.

use super::facts::join;
use super::outline::{NodeKind, Outline, OutlineNode};
use super::state_words::StateWord;
use super::{activity, cells, groups};
use crate::model::Report;
use crate::model::totals::UsageTotal;
use crate::support::text::{align, clip, line, span};

const MAX_INDENT: usize = 8;
const NAME_COLUMNS: usize = 40;
const DOING_COLUMNS: usize = 40;
const ERROR_COLUMNS: usize = 100;

/// The lines are safe for a terminal. `is_shown` has an entry for each row of the report.
pub fn lines(outline: &Outline, is_shown: &[bool], with_usage: bool) -> Vec<String> {
    let nodes = listed_nodes(outline, is_shown);
    let runs = nodes.iter().filter(|node| node.is_run());
    let rows = runs.map(|node| run_cells(outline, node, with_usage));
    let mut aligned = align([titles(with_usage)].into_iter().chain(rows)).into_iter();
    let mut lines = Vec::from_iter(aligned.next());
    for node in nodes {
        match heading(outline, node) {
            Some(heading) if with_usage => {
                lines.push(format!("{}  {}", line(&heading), usage_words(node.total)))
            }
            Some(heading) => lines.push(line(&heading).into()),
            None => lines.extend(aligned.next()),
        }
    }
    lines
}

/// The runs that are shown, and the headings above them.
fn listed_nodes<'a>(outline: &'a Outline, is_shown: &[bool]) -> Vec<&'a OutlineNode> {
    let mut has_shown_below = vec![false; outline.nodes.len()];
    let mut listed = Vec::new();
    for (index, node) in outline.nodes.iter().enumerate().rev() {
        let is_listed = if node.is_run() {
            is_shown[node.row]
        } else {
            has_shown_below[index]
        };
        has_shown_below[node.parent] |= is_listed || has_shown_below[index];
        listed.extend(is_listed.then_some(node));
    }
    listed.reverse();
    listed
}

fn titles(with_usage: bool) -> Vec<String> {
    let mut titles = vec!["ID", "RUN", "EXECUTION", "TIME", "DOING", "LAST"];
    if with_usage {
        titles.extend(["CALLS", "TOKENS", "COST"]);
    }
    titles.extend(["COMPLETION", "INBOX", "PENDING", "VERDICT", "FINDING"]);
    titles.into_iter().map(String::from).collect()
}

fn heading(outline: &Outline, node: &OutlineNode) -> Option<String> {
    let report = &outline.report;
    match &node.kind {
        NodeKind::Run => None,
        NodeKind::Session(_) => {
            let key = &report.run(node.row).requester;
            let key = key.strip_prefix("session:").unwrap_or(key);
            Some(format!("session {}", clip(key, 100)))
        }
        NodeKind::Group(group) => {
            let mut progress = groups::progress(group.progress);
            progress.push(groups::time_left(group.estimated_end, report.at));
            let name = clip(&group.name, NAME_COLUMNS);
            let indent = indent(node.depth);
            Some(format!("{indent}group {name}: {}", join(&progress, ", ")))
        }
    }
}

fn run_cells(outline: &Outline, node: &OutlineNode, with_usage: bool) -> Vec<String> {
    let report = &*outline.report;
    let index = node.row;
    let row = &report.rows[index];
    let run = &*row.run;
    let doing = cells::doing(report, index);
    let last_active_at = activity::last_active_at(report, index);
    let mut cells = vec![
        Some(outline.short_id(index).into()),
        Some(indent(row.depth) + &clip(run.name(), NAME_COLUMNS)),
        Some(cells::execution(run).text),
        row.duration(report.at).map(span),
        doing.map(|doing| clip(&doing.text, DOING_COLUMNS).into()),
        last_active_at.map(|at| span(report.at - at)),
    ];
    if with_usage {
        let usage = node.total.usage;
        cells.extend([
            usage.tool_calls.map(|calls| calls.to_string()),
            usage.tokens().map(activity::tokens),
            activity::cost(node.total),
        ]);
    }
    let problem = join(&cells::problem(report, index), "; ");
    cells.extend([
        Some(cells::completion(run).text),
        Some(cells::inbox(report, index, report.at).text),
        Some(row.pending_descendants.to_string()),
        Some(verdict_word(report, index).into()),
        Some(clip(&problem, ERROR_COLUMNS).into()),
    ]);
    cells
        .into_iter()
        .map(|cell| cell.unwrap_or_else(|| "-".into()))
        .collect()
}

/// The verdict as the JSON has it, except that a run which failed or was cut off is not called ok.
pub fn verdict_word(report: &Report, index: usize) -> &'static str {
    match cells::verdict(report, index, report.at).word {
        word @ (StateWord::Failed | StateWord::CutOff) => word.text(),
        _ => report.rows[index].verdict.word(),
    }
}

fn indent(depth: u32) -> String {
    "  ".repeat(MAX_INDENT.min(depth as usize))
}

pub fn usage_words(total: UsageTotal) -> String {
    let Some(tokens) = total.usage.tokens() else {
        return "(usage unknown)".into();
    };
    let cost = activity::cost(total).unwrap_or_else(|| "cost unknown".into());
    format!("({} tokens, {cost})", activity::tokens(tokens))
}
