//! The rules for Codex's threads. All but one are shared with other runtimes.

use super::family::NO_SLOT;
use crate::model::Code;
use crate::model::handover_rules::{orphaned, unreported};
use crate::model::outcome_rules::last_turn;
use crate::model::plan::Action;
use crate::model::progress_rules::{looping, needs_approval, silent, stalled};
use crate::model::rule::{Case, Check, Rule};
use crate::support::text::count;

pub const RULES: &[Rule] = &[
    unreported,
    needs_approval,
    looping,
    stalled,
    orphaned,
    slots_held,
];

pub const SESSION_RULES: &[Rule] = &[needs_approval, looping, silent, slots_held];

/// A spawn was refused, because children that have finished still hold their slots.
fn slots_held(case: &Case) -> Check {
    let Some(&since) = case.context.slots_held.get(&case.run.id) else {
        return Check::Healthy;
    };
    let refused = last_turn(case).and_then(|turn| turn.refused_spawns.as_ref());
    let tries =
        refused.map(|spawns| format!(" ({} in a row)", count(spawns.count as usize, "time")));
    let sentence = format!(
        "Could not spawn a child {}: {NO_SLOT}{}. Finished children hold its slots until it closes them. Tell it to close them, or dismiss this.",
        case.ago(since),
        tries.unwrap_or_default()
    );
    Check::suspect(Code::SlotsHeld, since, Action::Dismiss, sentence)
}
