//! Rules about a result that has not reached its parent. They fit every runtime whose store lists
//! each parent as a row with its session's id, and reads from the parent's transcript what it got.
//!
//! The store says where a result stands with `delivery.status`:
//!
//! | Status | Meaning |
//! |---|---|
//! | `Pending` | The parent's next turn would read it, or the runtime may still hand it over |
//! | `InProgress` | The runtime holds it back on purpose, as until its siblings have ended |
//! | `Failed` | The runtime will never hand it over |
//! | `Delivered` | The parent's model has read it, or the notice of the run's end |
//! | `Discarded` | Nobody wants it |
//!
//! A store that knows the cause puts one sentence in `delivery.attempts.last_error`.

use super::action::Action;
use super::outcome_rules::{RECENT, last_turn};
use super::rule::{Case, Check, Diagnosis};
use super::{Code, DeliveryStatus, Execution, Liveness, Receipt, Role, Row, Run, Verdict};
use crate::support::clock::{MINUTE, Millis, SECOND};
use crate::support::text::clip;

/// A person who is still at the terminal gets this long to start the parent's next turn.
const PERSON_GRACE: Millis = 3 * MINUTE;
/// A live process gets this long to wake a parent, and to write that down.
const PROCESS_GRACE: Millis = 5 * SECOND;
/// A damaged store could name a cycle of parents.
const MOST_ANCESTORS: usize = 64;

/// The run has stopped, and its parent has not learned how. What the store knows names the cause.
pub fn unreported(case: &Case) -> Check {
    match find_unreported(case) {
        // An open incident of any kind must wait too, or it would count as resolved.
        Check::Fault(_) if has_just_lost_process(case) => Check::Deferred(Code::ALL),
        check => check,
    }
}

fn has_just_lost_process(case: &Case) -> bool {
    let lost = &case.context.just_lost_process;
    lost.contains(&case.run.id) || parent(case).is_some_and(|row| lost.contains(&row.run.id))
}

fn find_unreported(case: &Case) -> Check {
    use DeliveryStatus::{Delivered, Discarded, Failed, InProgress, NotRequired, Pending};
    let since = case.run.last_moment();
    let is_cut_off = matches!(case.run.execution, Execution::Interrupted { .. });
    let parent = parent_name(case);
    let (codes, sentence): (&[Code; 1], _) = match case.run.delivery.status {
        Delivered | Discarded | NotRequired => return Check::Healthy,
        _ if is_cut_off => (
            &[Code::Ghost],
            format!(
                "Was cut off {}, and {parent} was not told.",
                case.ago(since)
            ),
        ),
        _ if !case.row.owed => return Check::Healthy,
        Failed => (
            &[Code::ResultLost],
            format!("{}, and {parent} will never get that.", how_it_ended(case)),
        ),
        Pending => return parent_not_run(case),
        InProgress => return held_back(case),
        _ => return Check::Healthy,
    };
    if !is_parent_gone(case) && !case.past(since + PROCESS_GRACE) {
        return Check::Deferred(codes);
    }
    fault(case, codes[0], since, sentence)
}

/// The runtime holds the result back, although every sibling has stopped long ago.
fn held_back(case: &Case) -> Check {
    const DEFERRED: Check = Check::Deferred(&[Code::Unaccounted]);
    let siblings = case.children_of(&case.run.requester);
    let since = siblings.last_settled;
    if siblings.has_unended || !case.past(since + case.context.thresholds.silent_after) {
        return DEFERRED;
    }
    let sentence = format!(
        "{}. Its program still holds that back from {}, although none of its siblings is at work.",
        how_it_ended(case),
        parent_name(case)
    );
    Check::suspect(Code::Unaccounted, since, Action::Dismiss, sentence)
}

/// A session's transcript has a spawn, but the store has no such child. `has_child` is given the
/// spawn's id and its time.
pub fn spawn_without_child(case: &Case, has_child: impl Fn(&str, Millis) -> bool) -> Check {
    let mut spawns = last_turn(case)
        .into_iter()
        .flat_map(|turn| &turn.unheard_spawns);
    let lost = spawns.find(|(id, at)| !has_child(id, *at) && !case.past(at + RECENT));
    let Some(&(ref id, since)) = lost else {
        return Check::Healthy;
    };
    if !case.past(since + PERSON_GRACE) {
        return Check::Deferred(&[Code::Unaccounted]);
    }
    let sentence = format!(
        "Spawned {} {}, but its program has no record of that child, and nothing says how it ended.",
        clip(id, 60),
        case.ago(since)
    );
    Check::suspect(Code::Unaccounted, since, Action::Send, sentence)
}

/// The run has finished, and nothing starts the turn in which its parent would read the result.
fn parent_not_run(case: &Case) -> Check {
    const DEFERRED: Check = Check::Deferred(&[Code::ParentNotRun]);
    let Some(parent) = parent(case) else {
        return DEFERRED;
    };
    let since = case.run.last_moment();
    let is_gone = parent.liveness == Liveness::Gone;
    if !is_gone && !is_past_grace(case, &parent.run, since) {
        return DEFERRED;
    }
    let name = parent_name(case);
    let is_written = case.context.receipts.get(&case.run.run_id) == Some(&Receipt::Unanswered);
    let state = match (is_written, is_gone) {
        (true, _) => format!("That is in the history of {name}, whose model has not answered it"),
        (false, true) => format!("That waits for {name}, which is not running"),
        (false, false) => format!("That waits for {name}, which is idle and is not woken"),
    };
    let sentence = format!("{}. {state}.", how_it_ended(case));
    fault(case, Code::ParentNotRun, since, sentence)
}

/// The run works on, and nobody will read its result. A parent that only ended its turn meant the
/// run to go on, so that run is flagged once its result is lost.
pub fn orphaned(case: &Case) -> Check {
    let is_working = case.run.is_live() && case.row.liveness != Liveness::Gone;
    let Some(parent) = parent(case).filter(|_| is_working) else {
        return Check::Healthy;
    };
    let since = parent.run.last_moment();
    let was_stopped =
        parent.run.is_killed() || matches!(parent.run.execution, Execution::Interrupted { .. });
    // A stop can take a moment to reach the children of a sub-agent.
    let stays_stopped = || !parent.run.is_session() && case.past(since + PROCESS_GRACE);
    let name = parent_name(case);
    let (code, sentence) = if case.run.delivery.status == DeliveryStatus::Delivered {
        let sentence = format!("Works on, although {name} was told that it has ended.");
        (Code::StillWorking, sentence)
    } else if was_stopped && has_just_lost_process(case) {
        return Check::Deferred(&[Code::Orphaned]);
    } else if was_stopped && (parent.liveness == Liveness::Gone || stays_stopped()) {
        let sentence = format!(
            "Works on, although {name} was stopped {}, and is not running.",
            case.ago(since)
        );
        (Code::Orphaned, sentence)
    } else {
        return Check::Healthy;
    };
    Check::suspect(code, since, Action::Kill, sentence)
}

/// Whether a parent that has a process has left a result from the time `since` unread for too long.
fn is_past_grace(case: &Case, parent: &Run, since: Millis) -> bool {
    let grace = match (&parent.execution, &parent.role) {
        (Execution::Running { .. } | Execution::Unknown, _) => return false,
        // The host tries several times to wake the parent.
        _ if case.run.is_nested() => PERSON_GRACE,
        (_, Role::Session { is_interactive }) if *is_interactive => PERSON_GRACE,
        _ => PROCESS_GRACE,
    };
    case.past(since.max(parent.last_moment()) + grace)
}

fn parent<'a>(case: &Case<'a>) -> Option<&'a Row> {
    let session = || case.report.index_of(&case.run.requester);
    let index = case.row.parent.or_else(session)?;
    Some(&case.report.rows[index])
}

fn is_parent_gone(case: &Case) -> bool {
    parent(case).is_some_and(|parent| parent.liveness == Liveness::Gone)
}

/// A session's label can be taken from a prompt, which a finding must not hold.
fn parent_name(case: &Case) -> &'static str {
    match case.parent() {
        Some(_) => "its parent",
        None => "its session",
    }
}

fn how_it_ended(case: &Case) -> String {
    let verb = if case.run.has_failed() {
        "Failed"
    } else {
        "Finished"
    };
    format!("{verb} {}", case.ago(case.run.last_moment()))
}

/// Adds the cause that the store knows, and the ancestors that wait for nobody else.
fn fault(case: &Case, code: Code, since: Millis, mut sentence: String) -> Check {
    if let Some(cause) = &case.run.attempts().last_error {
        sentence += &format!(" {}.", clip(cause.trim_end_matches('.'), 200));
    }
    let diagnosis = Diagnosis::new(code, Verdict::Stranded, since, Action::Redeliver, sentence);
    Check::Fault(diagnosis.affecting(ancestors_that_wait_for_nobody(case), Code::BlockedAncestor))
}

fn ancestors_that_wait_for_nobody(case: &Case) -> Vec<usize> {
    let report = case.report;
    let parent_of = |&index: &usize| report.index_of(&report.run(index).requester);
    let mut waiting = Vec::new();
    for ancestor in std::iter::successors(parent_of(&case.index), parent_of).take(MOST_ANCESTORS) {
        if !report.run(ancestor).is_live() {
            continue;
        }
        let is_idle = |child| waiting.contains(&child) || !report.run(child).is_live();
        let is_waiting = report
            .activity(ancestor)
            .is_some_and(|activity| activity.waits_for_children);
        if !is_waiting || !report.descendants(ancestor, |_| true).all(is_idle) {
            break;
        }
        waiting.push(ancestor);
    }
    waiting
}

#[cfg(test)]
mod tests;
