//! The facts about one group.

use super::facts::{Facts, Tone};
use super::groups::{progress, time_left};
use super::outline::{GroupSummary, Outline};
use super::{activity, cells, words};
use crate::support::clock::Millis;
use crate::support::text::count;

/// A group can have thousands of members, and no pane is higher than this.
const MAX_MEMBERS: usize = 200;

/// A group's progress, its cost and its members.
pub fn facts(outline: &Outline, node: usize, group: &GroupSummary, now: Millis) -> Facts {
    let report = &*outline.report;
    let name = Tone::Strong.of(words::excerpt(&group.name, 80));
    let mut facts = Facts::titled([Tone::Quiet.of("group"), name]);
    let total = format!("{}:", count(group.progress.total, "run"));
    let mut counts = vec![total.into()];
    counts.extend(progress(group.progress));
    counts.push(time_left(group.estimated_end, now));
    facts.line("Progress", counts);
    facts.each(
        "Usage",
        activity::usage(outline.total_of(&outline.nodes[node])),
    );
    facts.text("Parent", &*report.run(outline.nodes[node].row).requester);
    let below = outline.below(node).iter();
    for member in below.filter(|below| below.parent == node).take(MAX_MEMBERS) {
        let run = report.run(member.row);
        let name = Tone::from(member.verdict).of(format!("{:<24}", words::name(run)));
        let mut phrases = vec![name, cells::execution(run).into()];
        phrases.extend(cells::doing(report, member.row));
        phrases.extend(cells::problem(report, member.row));
        facts.line("Runs", phrases);
    }
    facts
}
