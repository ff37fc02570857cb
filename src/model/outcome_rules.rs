//! Rules about runs whose records say that all is settled, although nothing got done. They apply to
//! every runtime, after its own rules.

use super::action::Action;
use super::activity::{Incomplete, LastTurn};
use super::rule::{Case, Check, ErrorKind, Rule};
use super::{Code, DeliveryStatus, Execution, Liveness, Outcome, Role, Run};
use crate::support::clock::{DAY, Millis, SECOND};
use crate::support::text::{clip, count};

pub const RULES: &[Rule] = &[
    failing_again,
    handed_down,
    no_answer,
    spawns_refused,
    spawns_repeated,
];

/// The harm is done and nobody waits, so these findings end by themselves after this long.
pub const RECENT: Millis = DAY;
/// This many failures in a row are a series. One or two are ordinary.
pub const SERIES: usize = 3;
/// A run's answer can reach its transcript this long after the notice of its end.
const WRITE_LAG: Millis = 2 * SECOND;

pub fn last_turn<'a>(case: &Case<'a>) -> Option<&'a LastTurn> {
    case.context.activities.last_turns.get(&case.run.id)
}

/// The runs that the same parent spawned, the newest first.
fn siblings<'a>(case: &Case<'a>) -> impl Iterator<Item = (usize, &'a Run)> {
    let report = case.report;
    report
        .spawned_by(&case.run.requester)
        .iter()
        .rev()
        .map(move |&row| (row, report.run(row)))
}

/// Whether the run ended long ago, or its parent has since spawned the same work again.
fn is_history(case: &Case) -> bool {
    case.run.ended_at().is_some_and(|ended_at| {
        case.past(ended_at + RECENT)
            || siblings(case)
                .take_while(|(_, later)| later.created_at > ended_at)
                .any(|(_, later)| later.label.is_some() && later.label == case.run.label)
    })
}

/// Each run of a line of descendants met the same error, and gave the work to a child.
fn handed_down(case: &Case) -> Check {
    let Some(line) = last_turn(case).and_then(|turn| turn.handed_down.as_ref()) else {
        return Check::Healthy;
    };
    if is_history(case) {
        return Check::Healthy;
    }
    let sentence = format!(
        "Is the first of {} that handed the work down after the same error: {}",
        count(line.count as usize, "run"),
        line.error
    );
    let action = if case.run.is_finished() {
        Action::Retry
    } else {
        Action::Kill
    };
    Check::suspect(Code::FailingAgain, case.run.created_at, action, sentence)
}

/// The parent was told of a success, but got no whole answer.
fn no_answer(case: &Case) -> Check {
    let is_in_work =
        last_turn(case).is_some_and(|turn| turn.incomplete == Some(Incomplete::InWork));
    let may_be_written = is_in_work && matches!(case.run.process, Liveness::Alive { .. });
    match case.run.ended_at().zip(why_no_answer(case)) {
        Some((ended_at, _)) if may_be_written && !case.past(ended_at + WRITE_LAG) => {
            Check::Deferred(&[Code::NoAnswer])
        }
        Some((ended_at, sentence)) if !is_history(case) => {
            Check::suspect(Code::NoAnswer, ended_at, Action::Retry, sentence)
        }
        _ => Check::Healthy,
    }
}

fn why_no_answer(case: &Case) -> Option<String> {
    let run = case.run;
    if let Some(error) = run.error().filter(|_| run.completion.hides_failure) {
        return Some(format!(
            "Has no whole answer, because {error}. Its parent was told that it completed."
        ));
    }
    let incomplete = last_turn(case)?.incomplete.as_ref()?;
    let mut children = case
        .report
        .children(case.index)
        .map(|row| case.report.run(row));
    let may_still_answer = match incomplete {
        // A child that outlives the run has a verdict of its own.
        Incomplete::Waiting => {
            children.any(|child| child.is_unended() || child.last_moment() > run.last_moment())
        }
        Incomplete::NotKept => run.completion.captured_at.is_none(),
        _ => false,
    };
    (run.should_have_answer() && !may_still_answer).then(|| describe(incomplete))
}

fn describe(incomplete: &Incomplete) -> String {
    let sentence = match incomplete {
        Incomplete::NoAnswer => "Ended without an answer, and is recorded as a success.",
        Incomplete::MadeUp => {
            "Ended without an answer. Its result is only words that its runtime put in its place."
        }
        Incomplete::TokenLimit => "Its answer was cut off at the model's token limit.",
        Incomplete::InWork => {
            "Ended without an answer, right after a tool call. A limit on its turns does that, and so does an empty reply of its model."
        }
        Incomplete::Replaced => {
            "Answered, went on, and then did not repeat the answer. Its result has only those last words; `logs` has the answer."
        }
        Incomplete::Announcement => {
            "Ended without an answer. Its last words only say that its work goes on, or what it will do next."
        }
        Incomplete::Waiting => {
            "Ended without an answer. Its last words say that it waits, but it has no child at work, and nothing will wake it."
        }
        Incomplete::LeftCommand => {
            "Ended without an answer. It left its last command running in the background, and its last words still expect the result."
        }
        Incomplete::PointsBack => {
            "Ended without an answer. Its last words point to an earlier message, and its parent gets only the last one."
        }
        Incomplete::PromptAsAnswer => {
            "Ended without an answer. It made no call, and wrote what looks like a part of a prompt."
        }
        Incomplete::OnlyDone => {
            "Ended without an answer. It only read and searched, and then said no more than that it is done."
        }
        Incomplete::NoTask => {
            "Ended without an answer. It made no call, and only said that it is ready, so its task may not have reached it."
        }
        Incomplete::NotKept => {
            "Answered, but its runtime has kept an empty result. `logs` has the answer."
        }
        Incomplete::CallAsText => {
            "Ended without an answer. Its model wrote a tool call as text, so that call never ran."
        }
        Incomplete::NoCallWorked(error) => {
            return format!(
                "Ended as a success, but none of its tool calls worked. The last error is: {error}"
            );
        }
    };
    sentence.into()
}

impl Run {
    /// Whether the run is recorded as a success, and somebody expects its result.
    pub fn should_have_answer(&self) -> bool {
        matches!(&self.execution, Execution::Ended(ending) if ending.outcome == Outcome::Ok)
            && !self.has_failed()
            && matches!(self.role, Role::Announce | Role::Collector(_))
            && self.delivery.status != DeliveryStatus::Discarded
    }
}

/// Several children have failed in the same way, and none that began later has succeeded. They are
/// the children of one agent, or else the last runs of the whole source.
fn failing_again(case: &Case) -> Check {
    // A parent without a row is a person's shell, and that person sees each failure.
    let has_agent_as_parent =
        case.row.parent.is_some() || case.report.session_of(case.index).is_some();
    let Some(error) = case.run.error().filter(|_| has_agent_as_parent) else {
        return Check::Healthy;
    };
    let is_rare = |kind: ErrorKind| kind.rows < SERIES;
    if case.past(case.run.last_moment() + RECENT) || case.error_kind(case.index).is_none_or(is_rare)
    {
        return Check::Healthy;
    }
    let mut series = series_of_failures(case, siblings(case));
    let mut parents = case.parent_name();
    if series.len() < SERIES && case.newest_first().first() == Some(&case.index) {
        let rows = case.newest_first().iter();
        series = series_of_failures(case, rows.map(|&row| (row, case.report.run(row))));
        parents = "several parents";
    }
    let Some(first) = series.last().filter(|_| series.len() >= SERIES) else {
        return Check::Healthy;
    };
    let sentence = format!(
        "Is the last of {} of {parents} that failed alike. Its error is: {}",
        count(series.len(), "child"),
        clip(error, 200)
    );
    let since = first.created_at;
    Check::suspect(Code::FailingAgain, since, Action::Retry, sentence)
}

/// The failures with the same error, if the case's run is the last of them. `runs` has the newest first.
fn series_of_failures<'a>(
    case: &Case,
    runs: impl Iterator<Item = (usize, &'a Run)>,
) -> Vec<&'a Run> {
    let kind = case.error_kind(case.index);
    let mut series = Vec::new();
    // A child that ran beside the failures does not show that their cause is gone.
    let mut other_end_began_at = None;
    // A restart fails all its runs alike, and has a notice of its own.
    let cut_off = case
        .report
        .restart
        .as_ref()
        .map_or(&[][..], |restart| &restart.rows);
    let has_ended_by_itself = |(row, run): &(usize, &Run)| {
        run.is_finished() && !run.is_killed() && cut_off.binary_search(row).is_err()
    };
    for (row, run) in runs.filter(has_ended_by_itself) {
        if Some(run.last_moment()) <= other_end_began_at {
            if row == case.index {
                return Vec::new();
            }
        } else if case.error_kind(row) != kind {
            other_end_began_at.get_or_insert(run.created_at);
        } else if series.is_empty() && row != case.index {
            return Vec::new();
        } else if !case.past(run.last_moment() + RECENT) || run.requester == case.run.requester {
            series.push(run);
        }
    }
    series
}

/// A spawn that is refused leaves no run, so only the parent's transcript shows it.
fn spawns_refused(case: &Case) -> Check {
    let Some(refused) = last_turn(case).and_then(|turn| turn.refused_spawns.as_ref()) else {
        return Check::Healthy;
    };
    let (is_live, has_no_child) = (case.run.is_live(), case.row.pending_descendants == 0);
    let waits_for_nobody = refused.has_yielded && has_no_child && !is_live;
    // In the middle of a turn, the parent may only be waiting for a free slot.
    let is_series = refused.count as usize >= SERIES && (has_no_child || !is_live);
    if !case.run.is_session() || !(is_series || waits_for_nobody) || case.past(refused.at + RECENT)
    {
        return Check::Healthy;
    }
    let sentence = format!(
        "Could not spawn, {} in a row{}. The error is: {}",
        count(refused.count as usize, "time"),
        if waits_for_nobody {
            ", and now waits for nobody"
        } else {
            ""
        },
        refused.error
    );
    Check::suspect(Code::FailingAgain, refused.at, Action::Send, sentence)
}

/// The run or session spawns the same work again and again, and gets the same answer.
fn spawns_repeated(case: &Case) -> Check {
    if !case.run.is_live() && !case.run.is_yielded() && !case.run.is_idle() {
        return Check::Healthy;
    }
    let (report, thresholds) = (case.report, case.context.thresholds);
    let mut children = report.children(case.index).rev().map(|row| report.run(row));
    let Some(last) = children.find(|child| child.is_finished()) else {
        return Check::Healthy;
    };
    let turn = case.context.activities.last_turns.get(&last.id);
    let repeats = turn.and_then(|turn| turn.repeats);
    let Some(repeats) = repeats.filter(|repeats| repeats.count >= thresholds.looping_calls) else {
        return Check::Healthy;
    };
    if case.past(last.last_moment() + thresholds.silent_after) {
        return Check::Healthy;
    }
    let sentence = format!(
        "Has spawned the same work {} times in a row, and got the same answer each time. The last child was {}.",
        repeats.count,
        clip(last.public_name(), 60)
    );
    Check::suspect(Code::Looping, repeats.since, Action::Kill, sentence)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Context;
    use crate::support::clock::{HOUR, MINUTE};
    use crate::testing::*;

    /// A child of `lead` that ended this many minutes ago, with this error or else well.
    fn child(minutes: Millis, error: Option<&str>) -> Run {
        let mut run = announce(&format!("try-{minutes}"))
            .under("lead")
            .settled(minutes * MINUTE);
        if let (Execution::Ended(ending), Some(error)) = (&mut run.execution, error) {
            ending.outcome = Outcome::Error(Some(error.into()));
        }
        run
    }

    fn codes(context: Context, children: Vec<Run>) -> Vec<Code> {
        let report = report(context, children.into_iter().chain([announce("lead")]));
        report.findings.iter().map(|finding| finding.code).collect()
    }

    #[test]
    fn three_children_that_fail_alike_are_one_finding_until_a_later_one_succeeds() {
        let failing = || {
            vec![
                child(9, Some("no quota (id r-1), used 2139")),
                child(6, Some("no quota (id r-2), used 2140")),
                child(3, Some("no quota (id r-3), used 987")),
            ]
        };
        assert_eq!(codes(up(), failing()), [Code::FailingAgain]);
        assert_eq!(codes(up(), [failing(), vec![child(1, None)]].concat()), []);
        assert_eq!(
            codes(up(), [failing(), vec![child(1, Some("other"))]].concat()),
            []
        );
        assert_eq!(codes(up(), failing()[1..].to_vec()), []);
        let statuses = [(9, "HTTP 400"), (6, "HTTP 429"), (3, "HTTP 500")];
        let different = statuses.map(|(minutes, error)| child(minutes, Some(error)));
        assert_eq!(codes(up(), different.into()), []);
        let side_by_side = failing().into_iter().map(|run| Run {
            created_at: NOW - HOUR,
            ..run
        });
        let sibling = Run {
            created_at: NOW - HOUR + 1,
            ..child(1, None)
        };
        let batch = side_by_side.chain([sibling]).collect();
        assert_eq!(codes(up(), batch), [Code::FailingAgain]);
    }

    #[test]
    fn a_finding_does_not_name_a_parent_by_its_task() {
        let lead = Run {
            label: Some("Plan the move".into()),
            is_label_from_task: true,
            ..announce("lead")
        };
        let children = [3, 2, 1].map(|minutes| child(minutes, Some("no disk")));
        let report = report(up(), children.into_iter().chain([lead]));
        assert!(report.findings[0].summary.contains("children of lead"));
    }

    #[test]
    fn the_last_three_runs_of_a_source_are_a_series_whoever_spawned_them() {
        let codes_with = |middle: Option<&str>| {
            let children = [
                (9, Some("no such model")),
                (6, middle),
                (3, Some("no such model")),
            ];
            let runs = children.into_iter().flat_map(|(minutes, error)| {
                let lead = format!("lead-{minutes}");
                [announce(&lead), child(minutes, error).under(&lead)]
            });
            Vec::from_iter(
                report(up(), runs)
                    .findings
                    .iter()
                    .map(|finding| finding.code),
            )
        };
        assert_eq!(codes_with(Some("no such model")), [Code::FailingAgain]);
        assert_eq!(codes_with(None), []);
        assert_eq!(codes_with(Some("other")), []);
    }

    #[test]
    fn a_success_without_an_answer_is_flagged_until_it_is_done_again_or_old() {
        let with_no_answer = |run: &Run| {
            let turn = LastTurn {
                incomplete: Some(Incomplete::NoAnswer),
                ..LastTurn::default()
            };
            let mut context = up();
            context.activities.last_turns =
                Arc::new([(run.id.clone(), turn)].into_iter().collect());
            context
        };
        let (wordless, old) = (child(9, None), child(25 * 60, None));
        assert_eq!(
            codes(with_no_answer(&wordless), vec![wordless.clone()]),
            [Code::NoAnswer]
        );
        assert_eq!(codes(with_no_answer(&old), vec![old]), []);
        let again = Run {
            label: wordless.label.clone(),
            ..child(1, None)
        };
        assert_eq!(codes(with_no_answer(&wordless), vec![wordless, again]), []);
    }
}
