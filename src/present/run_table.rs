//! The table that `list` prints: runs under the sessions and groups that they belong to.

use super::facts::join;
use super::outline::{NodeKind, Outline, OutlineNode};
use super::state_words::StateWord;
use super::{activity, cells, groups, words};
use crate::model::Report;
use crate::model::totals::UsageTotal;
use crate::support::text::{align, clip, line, span};

const MAX_INDENT: usize = 8;
const NAME_WIDTH: usize = 40;
const KEY_WIDTH: usize = 100;
const DOING_WIDTH: usize = 40;
const FINDING_WIDTH: usize = 100;

#[derive(Clone, Copy)]
struct OptionalColumns {
    project: bool,
    usage: bool,
}

/// The lines are safe for a terminal. `is_shown` has an entry for each row of the report.
pub fn lines(outline: &Outline, is_shown: &[bool], with_usage: bool) -> Vec<String> {
    let nodes = listed_nodes(outline, is_shown);
    let mut all_runs = outline.report.rows.iter().map(|row| &row.run);
    let columns = OptionalColumns {
        project: all_runs.any(|run| run.project().is_some()),
        usage: with_usage,
    };
    let runs = nodes.iter().filter(|node| node.has_own_row());
    let rows = runs.map(|node| run_cells(outline, node, columns));
    let mut aligned = align([titles(columns)].into_iter().chain(rows)).into_iter();
    let title_line = aligned.next().unwrap_or_default();
    let mut lines = vec![title_line];
    for node in nodes {
        match heading(outline, node) {
            Some(heading) if with_usage => lines.push(format!(
                "{}  {}",
                line(&heading),
                usage_words(outline.total_of(node))
            )),
            Some(heading) => lines.push(line(&heading).into()),
            None => lines.extend(aligned.next()),
        }
    }
    lines
}

/// The runs that are shown, and the sessions and groups above them.
fn listed_nodes<'a>(outline: &'a Outline, is_shown: &[bool]) -> Vec<&'a OutlineNode> {
    let mut has_shown_below = vec![false; outline.nodes.len()];
    let mut listed = Vec::new();
    for (index, node) in outline.nodes.iter().enumerate().rev() {
        let is_listed = (node.has_own_row() && is_shown[node.row])
            || (!node.is_run() && has_shown_below[index]);
        has_shown_below[node.parent] |= is_listed || has_shown_below[index];
        listed.extend(is_listed.then_some(node));
    }
    listed.reverse();
    listed
}

fn titles(columns: OptionalColumns) -> Vec<String> {
    let mut titles = vec!["ID", "RUN"];
    titles.extend(columns.project.then_some("PROJECT"));
    titles.extend(["EXECUTION", "TIME", "DOING", "LAST"]);
    if columns.usage {
        titles.extend(["CALLS", "TOKENS", "COST"]);
    }
    titles.extend(["COMPLETION", "INBOX", "PENDING", "VERDICT", "FINDING"]);
    titles.into_iter().map(String::from).collect()
}

fn heading(outline: &Outline, node: &OutlineNode) -> Option<String> {
    let report = &outline.report;
    match &node.kind {
        NodeKind::Run | NodeKind::Session => None,
        NodeKind::OutsideParent => {
            let key = &report.run(node.row).requester;
            let key = key.strip_prefix("session:").unwrap_or(key);
            Some(format!("session {}", clip(key, KEY_WIDTH)))
        }
        NodeKind::Group(group) => {
            let mut progress = groups::progress(group.progress);
            progress.push(groups::time_left(group.estimated_end, report.at));
            let name = clip(&group.name, NAME_WIDTH);
            let indent = indent(node.depth);
            Some(format!("{indent}group {name}: {}", join(&progress, ", ")))
        }
    }
}

fn run_cells(outline: &Outline, node: &OutlineNode, columns: OptionalColumns) -> Vec<String> {
    let report = &*outline.report;
    let index = node.row;
    let row = &report.rows[index];
    let run = &*row.run;
    let doing = cells::doing(report, index);
    let last_active_at = activity::last_active_at(report, index);
    let name = clip(run.name(), NAME_WIDTH);
    let mut cells = vec![
        // If a session's name is its id, that is printed once.
        (!run.is_session() || *run.id != *name).then(|| outline.short_id(index).into()),
        Some(if run.is_session() {
            format!("session {name}")
        } else {
            indent(row.depth + 1) + &name
        }),
    ];
    cells.extend(columns.project.then(|| words::project(run)));
    cells.extend([
        Some(cells::execution(run).text),
        row.duration(report.at).map(words::exact),
        doing.map(|doing| clip(&doing.text, DOING_WIDTH).into()),
        last_active_at.map(|at| span(report.at - at)),
    ]);
    if columns.usage {
        let total = outline.total_of(node);
        let usage = total.usage;
        cells.extend([
            usage
                .tool_calls
                .map(|calls| format!("{calls}{}", activity::more_mark(usage))),
            activity::token_sum(usage),
            activity::cost(total),
        ]);
    }
    let finding = join(&cells::problem(report, index), "; ");
    cells.extend([
        Some(cells::completion(run).text),
        Some(cells::inbox(report, index, report.at).text),
        Some(row.pending_descendants.to_string()),
        Some(verdict_word(report, index).into()),
        Some(clip(&finding, FINDING_WIDTH).into()),
    ]);
    cells
        .into_iter()
        .map(|cell| cell.unwrap_or_else(|| "-".into()))
        .collect()
}

/// The verdict as the JSON has it, except that a run which failed, was cut off or is abandoned says so.
pub fn verdict_word(report: &Report, index: usize) -> &'static str {
    match cells::verdict(report, index, report.at).word {
        word @ (StateWord::Failed | StateWord::CutOff | StateWord::Abandoned) => word.text(),
        _ => report.rows[index].verdict.word(),
    }
}

fn indent(depth: u32) -> String {
    "  ".repeat(MAX_INDENT.min(depth as usize))
}

pub fn usage_words(total: UsageTotal) -> String {
    let Some(tokens) = activity::token_sum(total.usage) else {
        return "(usage unknown)".into();
    };
    let cost = activity::cost(total).unwrap_or_else(|| "cost unknown".into());
    format!("({tokens} tokens, {cost})")
}
